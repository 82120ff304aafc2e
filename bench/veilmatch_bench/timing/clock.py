"""Times a call, and refuses to report a time for a wrong answer."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from veilmatch_bench.timing.plan import Plan
from veilmatch_core.errors import VeilmatchError

T = TypeVar("T")
Trial = tuple[Callable[[], T], Callable[[T], bool]]  # The call, and whether its answer is right.

_LEAST_RUNS = 3


class WrongAnswer(VeilmatchError):
    """A timed answer differs from the clear one."""


@dataclass(frozen=True)
class Timing:
    median_ms: float
    deviation_ms: float
    runs: int

    @classmethod
    def of(cls, seconds: Iterable[float]) -> "Timing":
        values = [1000 * value for value in seconds]
        return cls(statistics.median(values), statistics.pstdev(values), len(values))


def unchecked(call: Callable[[], T]) -> tuple[float, T]:
    """Returns the seconds that the call took, and its answer, which the caller must check."""
    started = time.perf_counter()
    answer = call()
    return time.perf_counter() - started, answer


def require_right(is_right: bool) -> None:
    if not is_right:
        raise WrongAnswer("a timed answer differs from the clear one")


def checked(trial: Trial[T]) -> tuple[float, T]:
    call, is_right = trial
    seconds, answer = unchecked(call)
    require_right(is_right(answer))
    return seconds, answer


def timed(
    plan: Plan, trial: Callable[[int], Trial[T]], warm_ups: int = 2
) -> tuple[Timing, list[T]]:
    """`trial(i)` prepares run i, outside the clock."""
    for i in range(warm_ups):
        checked(trial(i))
    runs: list[tuple[float, T]] = []
    while len(runs) < _LEAST_RUNS or (
        len(runs) < plan.runs and sum(s for s, _ in runs) < plan.seconds
    ):
        runs.append(checked(trial(warm_ups + len(runs))))
    return Timing.of(seconds for seconds, _ in runs), [answer for _, answer in runs]
