"""What a run found."""

import dataclasses
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from veilmatch import Trace
from veilmatch.encryption import EncryptionName
from veilmatch_bench.timing.clock import Timing
from veilmatch_bench.timing.plan import Plan

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Breakdown:
    """Each party's share of a call's time, and the bytes on the two links."""

    client: float
    network: float
    database: float
    authentication: float
    client_bytes: int
    server_bytes: int

    @classmethod
    def of(cls, traces: Sequence[Trace]) -> Self:
        parties = ("client", "network", "database", "authentication")
        seconds = [
            statistics.median(getattr(t, f"{party}_seconds") for t in traces) for party in parties
        ]
        client, network, database, authentication = (value / sum(seconds) for value in seconds)
        between = statistics.median_low(
            t.bytes_to_authentication + t.bytes_from_authentication for t in traces
        )
        return cls(client, network, database, authentication, traces[0].bytes_to_database, between)


@dataclass(frozen=True)
class Measurement:
    work: str  # Such as "verification" or "search".
    system: str  # A scheme of veilmatch's, or a baseline.
    security: int
    timing: Timing
    scores: str | None = None  # "hidden" or "visible".
    templates: int = 1
    breakdown: Breakdown | None = None
    encryption: EncryptionName | None = None  # None for a baseline.


@dataclass(frozen=True)
class Job:
    """Work that a user waits for, with each process's share. Times are for one run."""

    work: str
    system: str
    templates: int  # In the gallery.
    count: int  # One run handles this many of the unit.
    unit: str  # Such as "template" or "probe".
    runs: int
    seconds: float
    processor_seconds: dict[str, float]  # By party.


@dataclass(frozen=True)
class Size:
    system: str
    security: int
    key_bytes: int
    template_bytes: int
    sample_bytes: int | None = None  # What the client sends for one template.
    encryption: EncryptionName | None = None


@dataclass(frozen=True)
class Figure:
    """A rate, a memory size or a single duration."""

    what: str
    value: float
    unit: str


@dataclass
class Results:
    plan: Plan
    machine: str
    measurements: list[Measurement] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    sizes: list[Size] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    yardstick_seconds: list[float] = field(default_factory=list)  # From all through the run.

    @property
    def yardstick(self) -> Timing:
        return Timing.of(self.yardstick_seconds)

    def of(self, *works: str) -> list[Measurement]:
        return [m for m in self.measurements if m.work in works]

    def to_json(self) -> dict[str, Any]:
        document = {"format": FORMAT_VERSION, **dataclasses.asdict(self)}
        del document["yardstick_seconds"]
        document["plan"]["photos"] = self.plan.photos and str(self.plan.photos)
        document["yardstick"] = vars(self.yardstick)
        for row in document["measurements"]:
            row.update(row.pop("timing"))
            row["yardsticks"] = row["median_ms"] / self.yardstick.median_ms
        return document
