"""Times long work by the clock, and by the processor time of every party."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import psutil

from veilmatch.local import LocalDeployment
from veilmatch_bench.timing.clock import Trial, require_right, unchecked
from veilmatch_bench.timing.results import Job, Results

T = TypeVar("T")

_SHARE_OF_THE_PLANS_SECONDS = (
    1 / 3
)  # Processor time comes in ticks of 10 ms, so quick work repeats.


@dataclass
class Stopwatch:
    """Records jobs on one gallery. A command's time counts as the client's."""

    results: Results
    deployment: LocalDeployment
    system: str
    templates: int
    other_parties: Mapping[str, int] = field(default_factory=dict)  # With their process ids.

    def once(self, work: str, count: int, unit: str, trial: Trial[T]) -> None:
        """Times one run, which handles `count` of the unit."""
        self._record(work, count, unit, lambda _: trial, least_seconds=0)

    def repeatedly(
        self, work: str, count: int, unit: str, trial: Trial[T] | Callable[[int], Trial[T]]
    ) -> None:
        """Times the mean of some runs. A function prepares each by its number, off the clock."""
        least_seconds = _SHARE_OF_THE_PLANS_SECONDS * self.results.plan.seconds
        prepare = trial if callable(trial) else lambda _: trial
        self._record(work, count, unit, prepare, least_seconds)

    def _record(
        self,
        work: str,
        count: int,
        unit: str,
        trial: Callable[[int], Trial[T]],
        least_seconds: float,
    ) -> None:
        runs, seconds, used = 0, 0.0, defaultdict[str, float](float)
        while not runs or seconds < least_seconds:
            call, is_right = trial(runs)
            before = self._processor_seconds()
            taken, answer = unchecked(call)
            for party, after in self._processor_seconds().items():
                used[party] += after - before[party]
            require_right(is_right(answer))
            runs, seconds = runs + 1, seconds + taken
        shares = {party: total / runs for party, total in used.items()}
        self.results.jobs.append(
            Job(work, self.system, self.templates, count, unit, runs, seconds / runs, shares)
        )

    def _processor_seconds(self) -> dict[str, float]:
        """Returns each party's user and system time so far, with that of its ended children."""
        servers = {name: process.pid for name, process in self.deployment.processes.items()}
        parties = {"client": None, **self.other_parties, **servers}
        return {party: sum(psutil.Process(pid).cpu_times()[:4]) for party, pid in parties.items()}
