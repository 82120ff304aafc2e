"""What the SDK's calls return."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from veilmatch_core.errors import VeilmatchError


@dataclass(frozen=True)
class Trace:
    """What each party spent on a call, and how many bytes it received."""

    client_seconds: float  # Checking, and sealing or encrypting, without embedding a photo.
    network_seconds: float  # Between the client and the database server.
    database_seconds: float
    authentication_seconds: float  # With the network between the two servers.
    bytes_to_database: int
    bytes_to_authentication: int
    bytes_from_authentication: int
    rounds: int  # Between the two servers.
    # The database server reports that the authentication server saw no score and no decision.
    scores_hidden: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Verification:
    """The answer to a verification. It is true only on a match."""

    match: bool
    trace: Trace = field(repr=False, compare=False)
    # A JWT, if it is a match and an audience was given.
    token: str | None = field(default=None, repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.match


class Identification(list[str]):
    """Subject ids above the threshold, best first, each once."""

    error: VeilmatchError | None = None  # In a batch search, why this face was not searched for.

    def __init__(self, subjects: Iterable[str], trace: Trace) -> None:
        super().__init__(subjects)
        self.trace = trace


class TemplateId(str):
    """The id of a template that was just enrolled."""

    trace: Trace
    erased: bool  # The enrolment repeated one whose template has been erased, and stored nothing.
    replaced: "Erasure | None"  # The templates that `replace` erased, if there were any.

    def with_details(self, trace: Trace, erased: bool, replaced: "Erasure | None") -> Self:
        self.trace, self.erased, self.replaced = trace, erased, replaced
        return self


@dataclass(frozen=True)
class ImportReport:
    enrolled: int
    skipped: int  # Already in the gallery, as after an interrupted import.
    rejected: dict[int, VeilmatchError]  # Photos without a usable face, by index.
    # The subjects of the rows that were left out because of an erasure, sorted, each once.
    erased: list[str] = field(default_factory=list)
    # The rows that a unique import left out, by index, each with the subjects who have its face.
    duplicates: dict[int, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Erasure:
    templates: int
    purged: bool  # If not, they match no more, and the server removes them when it can.


@dataclass(frozen=True)
class GalleryInfo:
    """A gallery's settings, the thresholds that follow from them, and its size."""

    name: str
    scheme: str
    dim: int
    model: str | None
    security: int
    hide_scores: bool
    unique: bool
    retain_days: float | None
    calibrated: bool
    threshold: float | None  # None where the calibration and `fmr` set it.
    identify_threshold: float | None
    # The cosines at which it decides now, after the calibration and every floor. The second is None
    # without search, and where it follows from a size that is not shown.
    threshold_in_effect: float
    identify_threshold_in_effect: float | None
    # The lowest that a call could bring those two to, while the gallery holds templates.
    threshold_floor: float
    identify_threshold_floor: float | None
    fmr: float | None
    fpir: float | None
    max_failures: int | None
    retry_delay: float
    lock_after: int
    # None in a list of galleries, and for a client that may not list subjects.
    subjects: int | None
    templates: int | None
    stored_bytes: int | None


@dataclass(frozen=True)
class ClientInfo:
    name: str
    state: str  # "active", "suspended" or "revoked".
    grants: list[tuple[str, str | None]]  # A role, and its gallery or None for all.
    calls_per_second: float | None
    misses_per_hour: float | None
    certificate_expires: datetime


@dataclass(frozen=True)
class ExportedKey:
    id: str
    security: int
    seal_bytes: bytes = field(repr=False)  # As SEAL 4 saves a CKKS public key, uncompressed.


@dataclass(frozen=True)
class Rotation:
    old_key_id: str
    new_key_id: str


@dataclass(frozen=True)
class AuditEvent:
    time: datetime
    client: str
    action: str
    gallery: str
    subject: str  # A keyed pseudonym. For a search, that of the best hit.
    outcome: str
    token: str  # The gateway token that the client made the call for, or "".
    hits: tuple[str, ...]  # The pseudonyms of all that a search returned, best first.
    # The ids behind those pseudonyms: None unless enrolled now, and the client may list subjects.
    subject_id: str | None
    hit_ids: tuple[str | None, ...]
    cursor: str  # Given to `audit`, it continues with the events that follow this one.


@dataclass(frozen=True)
class ShardInfo:
    name: str
    ready: bool
    templates: int
    bytes: int


@dataclass(frozen=True)
class Status:
    """The deployment's health. It is true only when both servers and the database are ready."""

    ready: bool
    problems: list[str]
    warnings: list[str]
    version: str
    key_id: str
    security: int
    rotating: bool
    shards: list[ShardInfo]
    grants: list[tuple[str, str | None]]  # This client's own, as in ClientInfo.

    def __bool__(self) -> bool:
        return self.ready
