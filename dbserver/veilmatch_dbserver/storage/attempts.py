"""Counts the failed verifications of each subject id that was asked for, enrolled or not.

There are two counts: failures in a row, which can be cleared, and failures in a day, which cannot.
A subject's day begins with its first failure.
"""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    BigInteger,
    ClauseElement,
    ColumnElement,
    Connection,
    Row,
    bindparam,
    case,
    delete,
    literal,
    select,
    update,
)

from veilmatch_dbserver.settings import Settings
from veilmatch_dbserver.storage import many_rows
from veilmatch_dbserver.storage.prepared import Prepared
from veilmatch_dbserver.storage.schema import attempts, upsert_into

FAILURES_A_DAY = 100
DAY_NS = 86_400 * 10**9
UNTIL_UNLOCKED = 2**63 - 1

_in_a_row, _today = attempts.c.failures, attempts.c.day_failures
_THIS = attempts.c.id == bindparam("key")
_NEW_DAY = (attempts.c.day_failures == 0) | (attempts.c.day_began_ns <= bindparam("yesterday"))
_CLEAR = update(attempts).where(_THIS).values(failures=0)
_IN_A_ROW_LESS_ONE, _TODAY_LESS_ONE = (case((n > 0, n - 1), else_=0) for n in (_in_a_row, _today))
_CLEAR_WITH_OWN_CHARGE = _CLEAR.values(day_failures=_TODAY_LESS_ONE)
_matched = Prepared(_CLEAR_WITH_OWN_CHARGE)
_REFUND = _CLEAR_WITH_OWN_CHARGE.values(failures=_IN_A_ROW_LESS_ONE, last_ns=attempts.c.previous_ns)

# A last failure in the future shows that the clock was set back, by at least that much.
_NOW = bindparam("now", type_=attempts.c.last_ns.type)
_SET_BACK = case((attempts.c.last_ns > _NOW, attempts.c.last_ns - _NOW), else_=0)
_SHIFTED = attempts.c.day_began_ns - _SET_BACK
_DAY_BEGAN = case((_SHIFTED > _NOW, _NOW), else_=_SHIFTED)
_REWIND = (
    update(attempts)
    .where(_THIS, (attempts.c.last_ns > _NOW) | (attempts.c.day_began_ns > _NOW))
    .values(last_ns=attempts.c.last_ns - _SET_BACK, day_began_ns=_DAY_BEGAN)
)


def key_of(gallery_id: int, pseudonym: bytes) -> bytes:
    return gallery_id.to_bytes(8) + pseudonym


def pseudonym_in(key: bytes) -> bytes:
    return key[8:]


@Prepared
def _charge(dialect: str) -> ClauseElement:
    waited = (_in_a_row < bindparam("lock")) & (attempts.c.last_ns <= bindparam("before"))
    allowed = ((_in_a_row < bindparam("free")) | waited) & (_NEW_DAY | (_today < FAILURES_A_DAY))
    statement = upsert_into(attempts, dialect).values(
        id=bindparam("key"), failures=1, last_ns=_NOW, day_failures=1, day_began_ns=_NOW
    )
    counted = {
        "failures": _in_a_row + 1,
        "last_ns": statement.excluded.last_ns,
        "previous_ns": attempts.c.last_ns,
        "day_failures": case((_NEW_DAY, 1), else_=_today + 1),
        "day_began_ns": case((_NEW_DAY, statement.excluded.last_ns), else_=_DAY_BEGAN),
    }
    return statement.on_conflict_do_update(
        index_elements=["id"], set_=counted, where=allowed
    ).returning(_in_a_row)


def charge(connection: Connection, key: bytes, settings: Settings) -> bool:
    """Counts a failure in advance, in one statement, and says whether the attempt is allowed."""
    now = time.time_ns()
    values = {
        "key": key,
        "free": settings.max_failures,
        "lock": settings.lock_after,
        "now": now,
        "before": now - int(settings.retry_delay * 1e9),
        "yesterday": now - DAY_NS,
    }
    return bool(_charge(connection, **values))


def matched(connection: Connection, key: bytes) -> None:
    """Clears the failures in a row, and takes only this attempt's own charge off the day's."""
    _matched(connection, key=key)


def refund(connection: Connection, key: bytes) -> None:
    """Takes back the charge of an attempt that gave no decision, and the delay that it began."""
    connection.execute(_REFUND, {"key": key})


def rewind(connection: Connection, key: bytes) -> None:
    """Moves times that lie in the future to the present, so that no limit outlasts its period."""
    connection.execute(_REWIND, {"key": key, "now": time.time_ns()})


def state(connection: Connection, key: bytes) -> Row[Any] | None:
    return connection.execute(select(attempts).where(_THIS), {"key": key}).first()


def end_of_lock(settings: Settings) -> ColumnElement[int]:
    """Returns, as SQL on a row, the time from which `charge` allows an attempt."""
    if not settings.max_failures:
        return literal(0, BigInteger)
    delay = literal(int(settings.retry_delay * 1e9), BigInteger)
    of_delay = case((_in_a_row >= settings.max_failures, attempts.c.last_ns + delay), else_=0)
    of_day = case((_today >= FAILURES_A_DAY, attempts.c.day_began_ns + DAY_NS), else_=0)
    return case(
        (_in_a_row >= settings.lock_after, literal(UNTIL_UNLOCKED, BigInteger)),
        (of_day > of_delay, of_day),
        else_=of_delay,
    )


def locked_until(connection: Connection, key: bytes, settings: Settings) -> int:
    """Returns when the subject's lock ends or ended: a time, UNTIL_UNLOCKED, or 0."""
    return connection.scalar(select(end_of_lock(settings)).where(_THIS), {"key": key}) or 0


def each_locked_until(
    connection: Connection, keys: Sequence[bytes], settings: Settings
) -> dict[bytes, int]:
    """Returns `locked_until` for each of these keys that has a row."""
    statement = select(attempts.c.id, end_of_lock(settings)).where(attempts.c.id.in_(keys))
    return dict(connection.execute(statement).all())


def clear(connection: Connection, *keys: bytes) -> None:
    """Clears the failures in a row. The day's stay, also through erasure and enrolment."""
    if keys:
        many_rows.among(connection, "UPDATE attempts SET failures = 0 WHERE id IN ({many})", keys)


def drop_spent(connection: Connection) -> None:
    """Deletes the rows that count nothing any more."""
    statement = delete(attempts).where(_in_a_row == 0, _NEW_DAY)
    connection.execute(statement, {"yesterday": time.time_ns() - DAY_NS})


def clear_gallery(connection: Connection, gallery_id: int) -> None:
    low, high = (key_of(number, b"") for number in (gallery_id, gallery_id + 1))
    connection.execute(delete(attempts).where(attempts.c.id >= low, attempts.c.id < high))
