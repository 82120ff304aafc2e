"""Subject records and audit events, between the SDK's values and the protocol's messages."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np

from veilmatch import settings
from veilmatch.connection import Connection, next_origin
from veilmatch.results import AuditEvent
from veilmatch_core.errors import InvalidArgument
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service.origins import Origin

Time = datetime | date | str

LARGEST_PAGE = 10_000
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class SubjectRecord:
    """What one gallery holds on a subject, apart from ciphertexts. Times are in UTC."""

    gallery: str
    subject: str
    templates: list[str]  # Their ids, oldest first.
    template_times: dict[str, datetime]  # When each was enrolled, by its id.
    enrolled_at: datetime | None  # That of the oldest. None only in an export, without templates.
    last_match_at: datetime | None  # In a verification or a search.
    locked: bool  # A verification would raise SubjectLocked now.
    locked_until: datetime | None  # None if not locked, or if locked until `unlock`.
    failures_in_a_row: int
    failures_today: int
    retained_until: datetime | None  # When `retain_days` erases them, if nothing is used by then.
    erased_before: bool  # An erasure of theirs, or of one template, has left its mark.


@dataclass(frozen=True)
class SubjectPage:
    """Some subject ids, and the cursor that gives the next ones. It is None on the last page."""

    subjects: list[str]
    cursor: str | None


@dataclass(frozen=True)
class Lock:
    """A subject whose verification would raise SubjectLocked now."""

    subject: str
    until: datetime | None  # None if only `unlock` ends it.


@dataclass(frozen=True)
class LockPage:
    """Some locks, and the cursor that gives the next ones. It is None on the last page."""

    locks: list[Lock]
    cursor: str | None


@dataclass(frozen=True)
class SubjectExport:
    """All that is held on a person: a record for each gallery, and their events, newest first."""

    subject: str
    records: list[SubjectRecord]
    events: list[AuditEvent]


def _time(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def _time_if_set(nanoseconds: int) -> datetime | None:
    return _time(nanoseconds) if nanoseconds else None


def nanoseconds_of(name: str, when: Time | None) -> int | None:
    """Returns a time as the protocol takes it. A time without a zone, or a date, is in UTC."""
    if when is None:
        return None
    try:
        moment = datetime.fromisoformat(when.isoformat() if isinstance(when, date) else when)
    except (TypeError, ValueError):
        raise InvalidArgument(
            f"{name} is a time such as 2027-01-31 or 2027-01-31T09:00+01:00, not {when!r:.60}"
        ) from None
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return min(max(since_epoch // timedelta(microseconds=1) * 1000, 0), 2**63 - 1)


def event_id_in(cursor: str | None) -> int | None:
    """Returns the id of the audit event that this cursor came from."""
    if cursor is None:
        return None
    if not (isinstance(cursor, str) and re.fullmatch("[0-9]{1,18}", cursor)):
        raise InvalidArgument("the cursor is not that of an audit event")
    return int(cursor)


def event_from(event: pb.AuditEvent) -> AuditEvent:
    """Returns what the SDK shows of an audit event's message."""
    return AuditEvent(
        time=_time(event.time_ns),
        client=event.client,
        action=event.action,
        gallery=event.gallery,
        subject=event.subject,
        outcome=event.outcome,
        token=event.token,
        hits=tuple(event.hits),
        subject_id=event.subject_ids.get(event.subject),
        hit_ids=tuple(map(event.subject_ids.get, event.hits)),
        cursor=str(event.id),
    )


def record_from(subject: str, record: pb.SubjectRecord) -> SubjectRecord:
    """Returns what the SDK shows of a subject's record."""
    times = {template.id: _time(template.enrolled_ns) for template in record.templates}
    return SubjectRecord(
        gallery=record.gallery,
        subject=subject,
        templates=list(times),
        template_times=times,
        enrolled_at=min(times.values(), default=None),
        last_match_at=_time_if_set(record.last_match_ns),
        locked=record.locked,
        locked_until=_time_if_set(record.locked_until_ns),
        failures_in_a_row=record.failures_in_a_row,
        failures_today=record.failures_today,
        retained_until=_time_if_set(record.retained_until_ns),
        erased_before=record.erased_before,
    )


def page(
    connection: Connection,
    gallery: pb.GalleryRef,
    cursor: str | None,
    limit: int,
    locked: bool | None,
    origin: Origin | None = None,
) -> SubjectPage:
    """Fetches the page of a gallery's subjects that follows the cursor."""
    reply = _fetch_page(connection, gallery, cursor, limit, locked, origin)
    return SubjectPage(list(reply.subjects), reply.cursor or None)


def lock_page(
    connection: Connection, gallery: pb.GalleryRef, cursor: str | None, limit: int
) -> LockPage:
    """Fetches the page of a gallery's locks that follows the cursor."""
    reply = _fetch_page(connection, gallery, cursor, limit, locked=True)
    ends = map(_time_if_set, reply.locked_until_ns)
    return LockPage(list(map(Lock, reply.subjects, ends)), reply.cursor or None)


def _fetch_page(
    connection: Connection,
    gallery: pb.GalleryRef,
    cursor: str | None,
    limit: int,
    locked: bool | None,
    origin: Origin | None = None,
) -> pb.SubjectPage:
    if not isinstance(locked, bool | np.bool_ | None):
        raise InvalidArgument(f"locked must be True, False or None, not {locked!r:.40}")
    if not (cursor is None or (isinstance(cursor, str) and cursor.isascii())):
        raise InvalidArgument("the cursor is not that of a page of subjects")
    request = pb.SubjectPageRequest(
        gallery=gallery,
        cursor=cursor or "",
        limit=settings.whole_number("limit", limit),
        locked=None if locked is None else bool(locked),
    )
    return connection.call(lambda stub: stub.PageSubjects, request, long=True, origin=origin)


def in_lock_state(connection: Connection, gallery: pb.GalleryRef, locked: bool) -> list[str]:
    """Fetches the ids of all subjects who are locked, or of all who are not, sorted."""
    origin = next_origin()
    pages = [page(connection, gallery, None, LARGEST_PAGE, locked, origin)]
    while cursor := pages[-1].cursor:
        pages.append(
            page(connection, gallery, cursor, LARGEST_PAGE, locked, origin.part(len(pages)))
        )
    return sorted(subject for each in pages for subject in each.subjects)


def export(connection: Connection, gallery: pb.GalleryRef | None, subject: str) -> SubjectExport:
    """Fetches all that one gallery, or with None the whole deployment, holds on a subject."""
    request = pb.SubjectRef(gallery=gallery, subject=subject)
    parts = connection.collect(lambda stub: stub.ExportSubject, request)
    return SubjectExport(
        subject,
        [record_from(subject, record) for part in parts for record in part.records],
        [event_from(event) for part in parts for event in part.events],
    )
