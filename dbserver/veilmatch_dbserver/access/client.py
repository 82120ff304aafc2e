"""A registered client and what it may do."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

from sqlalchemy import Row

from veilmatch_core.errors import PermissionDenied
from veilmatch_service.rates import Allowance


class Right(StrEnum):
    ADMINISTER = "administer"  # Includes the other three.
    ENROL = "enrol"
    VERIFY = "verify"
    IDENTIFY = "identify"


class State(StrEnum):
    ACTIVE = "active"
    SUSPENDED = "suspended"
    REVOKED = "revoked"


class Grant(NamedTuple):
    right: Right
    gallery: str | None  # None stands for every gallery, and for the deployment itself.


@dataclass(frozen=True)
class Client:
    id: str
    name: str
    grants: tuple[Grant, ...]
    calls_per_second: float
    misses_per_hour: float
    certificate_expires: int
    state: State = State.ACTIVE

    @classmethod
    def from_row(cls, row: Row[Any]) -> Self:
        grants = tuple(Grant(Right(right), gallery) for right, gallery in json.loads(row.grants))
        limits = (row.calls_per_second, row.misses_per_hour)
        return cls(row.id, row.name, grants, *limits, row.certificate_expires, State(row.state))

    def to_row(self) -> dict[str, Any]:
        return {
            **vars(self),
            "grants": json.dumps(self.grants),
            "state": self.state.value,
            "strikes": "[]",
        }

    @property
    def allowance(self) -> Allowance:
        limits = (self.calls_per_second, self.misses_per_hour)
        return Allowance(self.id, f"client {self.name!r}", *limits)

    def may(self, gallery: str | None, *rights: Right) -> bool:
        """Whether it has any one of these rights."""
        return any(
            grant.right in (*rights, Right.ADMINISTER) and grant.gallery in (None, gallery)
            for grant in self.grants
        )

    def require(self, gallery: str | None, *rights: Right) -> None:
        if not self.may(gallery, *rights):
            where = "every gallery" if gallery is None else f"gallery {gallery!r}"
            raise PermissionDenied(
                f"client {self.name!r} needs the role {' or '.join(rights)} for {where}"
            )
