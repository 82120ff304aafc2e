"""How recent calls ended, so that a copy of a call gets the same answer and has no effect.

A call's row is *open* until it has an outcome. Every write here is one statement that acts only on
an open row of the same request. So of several copies, on any servers, exactly one closes the row.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, Connection, Row, bindparam, case, delete, func, select, update

from veilmatch_dbserver.storage.prepared import Prepared
from veilmatch_dbserver.storage.schema import outcomes, upsert_into

KEPT_SECONDS = 86_400
_DROPPED_AT_ONCE = 5000

_THIS = outcomes.c.id == bindparam("call")
_FIND = select(outcomes).where(_THIS)
_RELEASE = (
    update(outcomes)
    .where(_THIS, outcomes.c.holders > 0)
    .values(holders=outcomes.c.holders - 1)
    .returning(outcomes.c.holders)
)

# An operation calls this with its result, in the transaction that has the effect and before it
# writes to the ledger. It raises if another copy of the call has ended first.
Settle = Callable[[Connection, Any], None]


def unrecorded(connection: Connection, result: object) -> None:
    """Settles nothing, for an operation that no call asked for."""


class Copy(NamedTuple):
    """One arrival of a call, as three keyed hashes."""

    call: bytes  # Of the client and the call's id.
    asked: bytes  # Of what the request asks, which all copies share.
    sent: bytes  # Of the request's very bytes.


class Written(NamedTuple):
    """What a call's row holds after a write."""

    holders: int  # The copies that share the call's attempt.
    event_id: int | None  # The audit event of an earlier copy's failure.


@Prepared
def _write(dialect: str) -> ClauseElement:
    written = ("outcome", "only_for", "expires_ns")
    statement = upsert_into(outcomes, dialect).values(
        id=bindparam("call"),
        request=bindparam("asked"),
        holders=bindparam("joining"),
        **{name: bindparam(name) for name in written},
    )
    new = statement.excluded
    is_open = outcomes.c.outcome.is_(None) | (outcomes.c.only_for != bindparam("sent"))
    holders = case((bindparam("spent") == 1, 0), else_=outcomes.c.holders + new.holders)
    return statement.on_conflict_do_update(
        index_elements=["id"],
        set_={"holders": holders, **{name: new[name] for name in written}},
        where=(outcomes.c.request == new.request) & is_open,
    ).returning(outcomes.c.holders, outcomes.c.event_id)


def write(
    connection: Connection,
    copy: Copy,
    outcome: bytes | None = None,
    *,
    only_this_copy: bool = False,
    joining: bool = False,
    spent: bool = False,
    seconds: int = KEPT_SECONDS,
) -> Written | None:
    """Writes the call's row and returns it, or returns None if the row is not open to this copy.

    With `only_this_copy`, the row stays open to a request with other bytes. `joining` adds a holder
    of the call's attempt, and `spent` says that the attempt gave its decision.
    """
    values = {
        **copy._asdict(),
        "outcome": outcome,
        "only_for": copy.sent if only_this_copy else None,
        "joining": int(joining),
        "spent": int(spent),
        "expires_ns": time.time_ns() + seconds * 10**9,
    }
    rows = _write(connection, **values)
    return Written(*rows[0]) if rows else None


def closed_to(connection: Connection, copy: Copy) -> Row[Any] | None:
    """Returns the call's row if it has an outcome for this copy, or is another request's."""
    row = connection.execute(_FIND, {"call": copy.call}).first()
    if row is None or row.request != copy.asked:
        return row
    return row if row.outcome is not None and row.only_for in (None, copy.sent) else None


def release(connection: Connection, copy: Copy) -> bool:
    """Takes one holder off an attempt that is not spent, and says whether that was the last."""
    return connection.scalars(_RELEASE, {"call": copy.call}).all() == [0]


def note_event(connection: Connection, copy: Copy, event_id: int) -> None:
    """Notes the audit event of a failure, which a later copy of the call replaces with its own."""
    connection.execute(update(outcomes).where(_THIS).values(event_id=event_id), {"call": copy.call})


def pin_key(connection: Connection, copy: Copy, key_id: str) -> str:
    """Returns the key that a rotation is to destroy: the one that its first copy named."""
    statement = update(outcomes).values(old_key_id=func.coalesce(outcomes.c.old_key_id, key_id))
    pinned = statement.where(_THIS).returning(outcomes.c.old_key_id)
    return str(connection.scalars(pinned, {"call": copy.call}).one())


def drop_some_expired(connection: Connection) -> None:
    """Deletes a few thousand of the rows whose time is up."""
    expired = select(outcomes.c.id).where(outcomes.c.expires_ns < time.time_ns())
    connection.execute(delete(outcomes).where(outcomes.c.id.in_(expired.limit(_DROPPED_AT_ONCE))))
