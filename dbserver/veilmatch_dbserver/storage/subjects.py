"""One row for each enrolled subject: their last match, and their last use in service time.

A *use* is a match or an enrolment. The row has the same key as the subject's attempts, and comes
and goes with their templates. Writers lock several rows in the order of their keys.
"""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, select, update

from veilmatch_dbserver.settings import Settings
from veilmatch_dbserver.storage import attempts, many_rows, service_time
from veilmatch_dbserver.storage.attempts import key_of, pseudonym_in
from veilmatch_dbserver.storage.prepared import Prepared
from veilmatch_dbserver.storage.schema import attempts as attempts_table
from veilmatch_dbserver.storage.schema import subjects, templates

_SERVICE_TIME = service_time.AT_MOST.scalar_subquery()
_THIS = subjects.c.id == bindparam("key")
_matched = Prepared(
    update(subjects).where(_THIS).values(matched_ns=bindparam("now"), used_ns=_SERVICE_TIME)
)
_IN_GALLERY = subjects.c.gallery_id == bindparam("gallery")
_UNUSED = _IN_GALLERY & (subjects.c.used_ns <= bindparam("since"))
_EARLIEST_USE = select(func.min(subjects.c.used_ns)).where(_IN_GALLERY)
_HELD = select(templates.c.id).filter_by(
    gallery_id=bindparam("gallery"), subject=bindparam("subject")
)
_DROP = delete(subjects).where(_THIS, ~_HELD.exists())
_WITH_ATTEMPTS = attempts_table.join(subjects, attempts_table.c.id == subjects.c.id)


def note_enrolments(connection: Connection, gallery_id: int, pseudonyms: Iterable[bytes]) -> None:
    """Records that these subjects were enrolled just now, for the first time or again."""
    now = service_time.at_most(connection)
    rows = [(key_of(gallery_id, each), gallery_id, now) for each in sorted(set(pseudonyms))]
    again = "ON CONFLICT (id) DO UPDATE SET used_ns = excluded.used_ns"
    many_rows.insert(connection, subjects, ("id", "gallery_id", "used_ns"), rows, again)


def note_matches(connection: Connection, keys: Collection[bytes]) -> None:
    """Records a match of the subjects with these keys. One who was erased meanwhile gets no row."""
    for key in sorted(keys):
        _matched(connection, key=key, now=time.time_ns())


def drop_emptied(connection: Connection, gallery_id: int, pseudonyms: Iterable[bytes]) -> None:
    """Deletes the rows of those of these subjects who have no template left."""
    rows = [
        {"key": key_of(gallery_id, each), "gallery": gallery_id, "subject": each}
        for each in sorted(set(pseudonyms))
    ]
    connection.execute(_DROP, rows)


def page(
    connection: Connection,
    gallery_id: int,
    settings: Settings,
    locked: bool | None,
    after: bytes,
    limit: int,
) -> list[bytes]:
    """Returns the pseudonyms that follow `after`, of all subjects or of those in one lock state."""
    low, high = key_of(gallery_id, after), key_of(gallery_id + 1, b"")
    statement = select(subjects.c.id).where(subjects.c.id > low, subjects.c.id < high)
    if locked is not None:
        is_locked = select(attempts_table.c.id).where(
            attempts_table.c.id == subjects.c.id, attempts.end_of_lock(settings) > time.time_ns()
        )
        statement = statement.where(is_locked.exists() if locked else ~is_locked.exists())
    keys = connection.scalars(statement.order_by(subjects.c.id).limit(limit))
    return list(map(pseudonym_in, keys))


def galleries_with_failures(connection: Connection) -> set[int]:
    """Returns the ids of the only galleries in which a subject can be locked."""
    counted = (attempts_table.c.failures > 0) | (attempts_table.c.day_failures > 0)
    statement = select(subjects.c.gallery_id).select_from(_WITH_ATTEMPTS).where(counted)
    return set(connection.scalars(statement.distinct()))


class LockCounts(NamedTuple):
    for_a_time: int
    until_unlocked: int


def count_locked(connection: Connection, gallery_id: int, settings: Settings) -> LockCounts:
    """Counts the gallery's subjects who are locked now, by what ends their lock."""
    key, end = attempts_table.c.id, attempts.end_of_lock(settings)
    statement = select(
        func.count().filter(end < attempts.UNTIL_UNLOCKED),
        func.count().filter(end == attempts.UNTIL_UNLOCKED),
    ).where(key > key_of(gallery_id, b""), key < key_of(gallery_id + 1, b""), end > time.time_ns())
    return LockCounts(*connection.execute(statement.select_from(_WITH_ATTEMPTS)).one())


def times_of(connection: Connection, key: bytes) -> tuple[int | None, int] | None:
    """Returns the time of a subject's last match and the service time of their last use."""
    statement = select(subjects.c.matched_ns, subjects.c.used_ns).where(_THIS)
    row = connection.execute(statement, {"key": key}).first()
    return None if row is None else (row.matched_ns, row.used_ns)


def earliest_use(connection: Connection, gallery_id: int) -> int | None:
    """Returns the service time since which some subject is unused, or None in an empty gallery."""
    earliest: int | None = connection.scalar(_EARLIEST_USE, {"gallery": gallery_id})
    return earliest


def count_unused(connection: Connection, gallery_id: int, since_ns: int) -> int:
    """Returns how many subjects have had no use since this service time."""
    values = {"gallery": gallery_id, "since": since_ns}
    return connection.execute(select(func.count()).where(_UNUSED), values).scalar_one()


def lock_unused(
    connection: Connection, gallery_id: int, since_ns: int, limit: int
) -> Sequence[bytes]:
    """Returns some pseudonyms without a use since this service time, and keeps it so until commit.

    A subject whose match is being recorded is passed over.
    """
    statement = select(subjects.c.id).where(_UNUSED).order_by(subjects.c.used_ns).limit(limit)
    values = {"gallery": gallery_id, "since": since_ns}
    keys = connection.scalars(statement.with_for_update(skip_locked=True), values)
    return list(map(pseudonym_in, keys))


def count_from_now(connection: Connection) -> None:
    """Starts every subject's period of retention anew, as after a restore, which loses matches."""
    connection.execute(update(subjects).values(used_ns=service_time.at_most(connection)))


def rename(connection: Connection, new_keys: Mapping[bytes, bytes]) -> None:
    """Moves rows from each of these keys to its new one."""
    rows = [{"key": old, "id": new} for old, new in new_keys.items()]
    connection.execute(update(subjects).where(_THIS), rows)
