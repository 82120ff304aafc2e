"""The calls that read what is held on subjects: their records, and the audit log."""

import re
from collections.abc import Iterator

from veilmatch_core.errors import InvalidArgument
from veilmatch_core.names import checked_name
from veilmatch_dbserver.operations import records, retention
from veilmatch_dbserver.operations.verification import unknown_subject
from veilmatch_dbserver.service.base import Calls
from veilmatch_dbserver.storage import audit, subjects, templates
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service.calls import Context
from veilmatch_service.roles import ClientRole

MAX_PAGE = 10_000


class RecordCalls(Calls):
    def GetSubject(self, request: pb.SubjectRef, context: Context) -> pb.SubjectRecord:
        with self.gate.audited(context, "show subject", request) as call:
            gallery = call.gallery(request.gallery, ClientRole.ENROL, ClientRole.AUDIT)
            subject = call.subject(request.subject)
            with self.store.database.snapshot() as connection:
                record = records.record_of(connection, gallery, self.store.pseudonyms.of(subject))
            if record is None or not record.templates:
                raise unknown_subject(gallery, subject)
        return record

    def PageSubjects(self, request: pb.SubjectPageRequest, context: Context) -> pb.SubjectPage:
        with self.gate.audited(context, "list subjects", request) as call:
            gallery, limit = call.gallery(request.gallery, ClientRole.ENROL), request.limit
            if not 0 < limit <= MAX_PAGE:
                raise InvalidArgument(f"a page holds 1 to {MAX_PAGE:,} subjects, not {limit:,}")
            if not re.fullmatch("([0-9a-f]{32})?", request.cursor):
                raise InvalidArgument("the cursor is not that of a page of subjects")
            locked = request.locked if request.HasField("locked") else None
            after = bytes.fromhex(request.cursor)
            with self.store.database.snapshot() as connection:
                found = subjects.page(
                    connection, gallery.id, gallery.settings, locked, after, limit + 1
                )
                names = templates.names_of(connection, gallery.id, found)
                ends = records.ends_of_locks(connection, gallery, found[:limit] if locked else [])
        return pb.SubjectPage(
            subjects=[names[pseudonym] for pseudonym in found[:limit]],
            cursor=found[limit - 1].hex() if found[limit:] else "",
            locked_until_ns=ends,
        )

    def ExportSubject(self, request: pb.SubjectRef, context: Context) -> Iterator[pb.SubjectExport]:
        with self.gate.audited(context, "export subject", request) as call:
            if request.HasField("gallery"):
                galleries = [call.gallery(request.gallery, ClientRole.AUDIT)]
            else:
                call.client.require(None, ClientRole.AUDIT)
                galleries = [gallery for _, gallery in sorted(call.catalog.galleries.items())]
            pseudonym = self.store.pseudonyms.of(call.subject(request.subject))
            for gallery in galleries:
                with self.store.database.snapshot() as connection:
                    record = records.record_of(connection, gallery, pseudonym)
                if record is not None:
                    yield pb.SubjectExport(records=[record])
            only = call.event.gallery or None
            for events in records.events_about(self.store.database, pseudonym, only):
                yield pb.SubjectExport(events=events)

    def PreviewRetention(self, request: pb.RetentionQuery, context: Context) -> pb.RetentionPreview:
        gallery = self.gate.enter(context).gallery(request.gallery, ClientRole.ADMINISTER)
        settings = gallery.settings.changed(retain_days=request.retain_days)
        with self.store.database.reading() as connection:
            overdue = retention.count_overdue(connection, gallery.id, settings)
        return pb.RetentionPreview(subjects=overdue)

    def ReadAudit(self, request: pb.AuditFilter, context: Context) -> Iterator[pb.AuditEvents]:
        given = {field.name: value for field, value in request.ListFields()}
        fields = {n: checked_name(value, n) for n, value in given.items() if isinstance(value, str)}
        call = self.gate.enter(context)
        call.client.require(fields.get("gallery"), ClientRole.AUDIT)
        if "subject" in fields:
            fields["subject"] = self.store.pseudonyms.of(fields["subject"]).hex()
        wanted = audit.Filter(fields, *map(given.get, ("since_ns", "until_ns", "before_id")))
        named = {
            name: gallery
            for name, gallery in call.catalog.galleries.items()
            if call.client.may(name, ClientRole.ENROL)
        }
        for events in records.events(self.store.database, wanted, request.limit, named):
            yield pb.AuditEvents(events=events)
