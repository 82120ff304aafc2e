"""What is held on a subject, and who is behind the pseudonyms of audit events."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row

from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.storage import (
    attempts,
    audit,
    service_time,
    subjects,
    templates,
    tombstones,
)
from veilmatch_dbserver.storage.database import Database
from veilmatch_proto.v1 import database_pb2 as pb

_NAMED_AT_ONCE = 2000
_EVENTS_AT_ONCE = 25  # Each can name a thousand hits.


def record_of(
    connection: Connection, gallery: Gallery, pseudonym: bytes
) -> pb.SubjectRecord | None:
    """Returns what a gallery holds under this pseudonym, or None if it holds nothing.

    Without templates, that can be failed verifications and the mark of an erasure.
    """
    key, now = attempts.key_of(gallery.id, pseudonym), time.time_ns()
    times, failures = subjects.times_of(connection, key), attempts.state(connection, key)
    erased = tombstones.has_subject(connection, gallery.id, pseudonym)
    if not (times or failures or erased):
        return None
    record = pb.SubjectRecord(gallery=gallery.name, erased_before=erased)
    for token, enrolled_ns in templates.enrolments_of(connection, gallery.id, pseudonym):
        record.templates.add(id=token.hex(), enrolled_ns=enrolled_ns)
    if times:
        matched_ns, used_ns = times
        record.last_match_ns = matched_ns or 0
        if gallery.settings.retain_days:
            left = used_ns + gallery.settings.retain_ns - service_time.at_most(connection)
            record.retained_until_ns = now + max(left, 0)
    if failures:
        record.failures_in_a_row = failures.failures
        if now < failures.day_began_ns + attempts.DAY_NS:
            record.failures_today = failures.day_failures
        end = attempts.locked_until(connection, key, gallery.settings)
        record.locked = end > now
        record.locked_until_ns = end if now < end < attempts.UNTIL_UNLOCKED else 0
    return record


def ends_of_locks(connection: Connection, gallery: Gallery, locked: Sequence[bytes]) -> list[int]:
    """Returns when the lock on each of these pseudonyms ends, or 0 if only an unlock ends it."""
    keys = [attempts.key_of(gallery.id, pseudonym) for pseudonym in locked]
    ends = attempts.each_locked_until(connection, keys, gallery.settings)
    return [ends[key] if ends[key] < attempts.UNTIL_UNLOCKED else 0 for key in keys]


def events(
    database: Database, wanted: audit.Filter, limit: int, named: Mapping[str, Gallery]
) -> Iterator[list[pb.AuditEvent]]:
    """Yields the newest events that fit, a few at a time.

    The events of the galleries in `named` get the ids of the subjects who are enrolled there now.
    """
    while limit:
        with database.reading() as connection:
            if not (rows := audit.newest(connection, wanted, limit)):
                return
            ids = _ids_in(connection, rows, named)
        limit, wanted = limit - len(rows), wanted._replace(before_id=rows[-1].id)
        for start in range(0, len(rows), _EVENTS_AT_ONCE):
            yield [_event(row, ids[row.gallery]) for row in rows[start : start + _EVENTS_AT_ONCE]]


def events_about(
    database: Database, pseudonym: bytes, gallery: str | None
) -> Iterator[list[pb.AuditEvent]]:
    """Yields all events of one subject, without the pseudonyms of other people in them."""
    own = pseudonym.hex()
    fields = {"subject": own} if gallery is None else {"subject": own, "gallery": gallery}
    for part in events(database, audit.Filter(fields), 2**63 - 1, {}):
        for event in part:
            event.subject = own if event.subject == own else ""
            event.hits[:] = [own] if own in event.hits else []
        yield part


def _pseudonyms_in(row: Row[Any]) -> set[str]:
    return {*row.subject.split(), *row.hits.split()}


def _ids_in(
    connection: Connection, rows: Sequence[Row[Any]], named: Mapping[str, Gallery]
) -> defaultdict[str, dict[str, str]]:
    """Returns, for each gallery's name, the id behind each pseudonym that these events hold."""
    wanted, ids = defaultdict[str, set[str]](set), defaultdict[str, dict[str, str]](dict)
    for row in rows:
        if row.gallery in named:
            wanted[row.gallery] |= _pseudonyms_in(row)
    for name, texts in wanted.items():
        pseudonyms = list(map(bytes.fromhex, texts))
        for start in range(0, len(pseudonyms), _NAMED_AT_ONCE):
            some = pseudonyms[start : start + _NAMED_AT_ONCE]
            found = templates.names_of(connection, named[name].id, some)
            ids[name].update((pseudonym.hex(), subject) for pseudonym, subject in found.items())
    return ids


def _event(row: Row[Any], ids: Mapping[str, str]) -> pb.AuditEvent:
    known = {pseudonym: ids[pseudonym] for pseudonym in _pseudonyms_in(row) if pseudonym in ids}
    return pb.AuditEvent(**{**row._mapping, "hits": row.hits.split(), "subject_ids": known})
