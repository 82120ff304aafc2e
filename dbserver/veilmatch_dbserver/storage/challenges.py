"""The challenges of the last two minutes. One without a row here cannot be answered.

Backups leave this table out, so a restore revives none.
"""

import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, insert, select, update

from veilmatch_dbserver.storage.schema import challenges
from veilmatch_service.challenges import LIFETIME_SECONDS

MOST_KEPT = 250_000  # Past this the oldest go early, so that a flood shuts nobody out.
_LIFETIME_NS = LIFETIME_SECONDS * 10**9


class Purpose(NamedTuple):
    """What a challenge is for."""

    gallery_id: int
    action: str
    subject: str  # A pseudonym in hex, or empty for a search.


def add(connection: Connection, challenge_id: bytes, purpose: Purpose, key_id: str) -> None:
    """Stores a new challenge, and makes room for it."""
    values = {"hash": challenge_id, "key_id": key_id, "issued_ns": time.time_ns()}
    statement = insert(challenges).returning(challenges.c.id)
    number = connection.execute(statement, values | purpose._asdict()).scalar_one()
    connection.execute(delete(challenges).where(challenges.c.id <= number - MOST_KEPT))


def use_up(connection: Connection, challenge_id: bytes, copy: bytes) -> Row[Any] | None:
    """Gives the challenge to this copy of a call, or returns None if it is gone or another's.

    It is one statement, so of several calls, on any servers, exactly one gets the row.
    """
    earliest, latest = _live_period()
    statement = update(challenges).where(
        challenges.c.hash == challenge_id,
        challenges.c.issued_ns.between(earliest, latest),
        challenges.c.used_by.is_(None) | (challenges.c.used_by == copy),
    )
    return connection.execute(statement.values(used_by=copy).returning(challenges)).one_or_none()


def is_used(connection: Connection, challenge_id: bytes) -> bool:
    """Says whether a call is known to have used the challenge up."""
    used_by = select(challenges.c.used_by).where(challenges.c.hash == challenge_id)
    return connection.scalar(used_by) is not None


def drop_expired(connection: Connection) -> None:
    """Deletes the challenges that can no longer be answered."""
    (earliest, latest), issued = _live_period(), challenges.c.issued_ns
    connection.execute(delete(challenges).where((issued < earliest) | (issued > latest)))


def _live_period() -> tuple[int, int]:
    """Returns when a live challenge can have been issued. Another server's clock may be ahead."""
    now = time.time_ns()
    return now - _LIFETIME_NS, now + _LIFETIME_NS
