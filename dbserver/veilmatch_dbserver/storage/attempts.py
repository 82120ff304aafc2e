"""Failed verifications in a row, for each subject that was asked for."""

import time
from functools import cache

from sqlalchemy import Connection, Executable, bindparam, delete, select, update
from sqlalchemy.dialects import postgresql, sqlite

from veilmatch_dbserver.storage.schema import attempts

_THIS = attempts.c.id == bindparam("key")
_CLEAR = delete(attempts).where(_THIS)


def key_of(gallery_id: int, pseudonym: bytes) -> bytes:
    return gallery_id.to_bytes(8) + pseudonym


@cache
def _charge(dialect: str) -> Executable:
    failures = attempts.c.failures
    allowed = (failures < bindparam("free")) | (
        (failures < bindparam("lock")) & (attempts.c.last_ns <= bindparam("before"))
    )
    insert = sqlite.insert if dialect == "sqlite" else postgresql.insert
    statement = insert(attempts).values(id=bindparam("key"), failures=1, last_ns=bindparam("now"))
    counted = {"failures": failures + 1, "last_ns": statement.excluded.last_ns}
    return statement.on_conflict_do_update(
        index_elements=["id"], set_=counted, where=allowed
    ).returning(failures)


def charge(connection: Connection, key: bytes, free: int, lock_after: int, delay: float) -> bool:
    """Counts a failure in advance, in one statement, if an attempt is allowed now."""
    now = time.time_ns()
    values = {
        "key": key,
        "free": free,
        "lock": lock_after,
        "now": now,
        "before": now - int(delay * 1e9),
    }
    return bool(connection.execute(_charge(connection.dialect.name), values).all())


def refund(connection: Connection, key: bytes) -> None:
    statement = update(attempts).where(_THIS, attempts.c.failures > 0)
    connection.execute(statement.values(failures=attempts.c.failures - 1), {"key": key})


def state(connection: Connection, key: bytes) -> tuple[int, int]:
    """The count, and when the last attempt began."""
    row = connection.execute(select(attempts).where(_THIS), {"key": key}).first()
    return (row.failures, row.last_ns) if row else (0, 0)


def clear(connection: Connection, *keys: bytes) -> None:
    if keys:
        connection.execute(_CLEAR, [{"key": key} for key in keys])


def clear_gallery(connection: Connection, gallery_id: int) -> None:
    low, high = (key_of(number, b"") for number in (gallery_id, gallery_id + 1))
    connection.execute(delete(attempts).where(attempts.c.id >= low, attempts.c.id < high))
