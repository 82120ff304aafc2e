"""The routes that read what is held on subjects: their records, and the audit log."""

import dataclasses
from typing import Annotated

from fastapi import APIRouter, Query, Request

from veilmatch.client import Client
from veilmatch.gateway import schemas
from veilmatch.gateway.handles import Handles
from veilmatch.gateway.tokens import Token
from veilmatch.records import LARGEST_PAGE, LockPage, SubjectExport, SubjectPage, SubjectRecord
from veilmatch.results import AuditEvent

_Time = Annotated[str | None, Query(description="In ISO 8601. Without a zone, it is in UTC.")]


def routes(client: Client, handles: Handles) -> APIRouter:
    """Returns the routes for records, exports, the preview of retention and the audit log."""
    router = APIRouter(tags=["Subjects"])

    @router.get("/subjects/page")
    def page_subjects(
        request: Request,
        gallery: str,
        cursor: str | None = None,
        locked: bool | None = None,
        limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = 1000,
    ) -> SubjectPage:
        """Lists subject ids in a fixed order. A page's `cursor` gives the next. Role: enrol."""
        name = request.state.token.permit(gallery, "enrol")
        return handles.use(name, lambda held: held.subject_page(cursor, limit=limit, locked=locked))

    @router.get("/locks")
    def page_locks(
        request: Request,
        gallery: str,
        cursor: str | None = None,
        limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = 1000,
    ) -> LockPage:
        """Lists who is locked. An `until` of null means until they are unlocked. Role: enrol."""
        name = request.state.token.permit(gallery, "enrol")
        return handles.use(name, lambda held: held.lock_page(cursor, limit=limit))

    @router.get("/subject")
    def show_subject(request: Request, gallery: str, subject: str) -> SubjectRecord:
        """Shows the subject's templates, last match and lock state. Role: enrol or audit."""
        name = request.state.token.permit(gallery, "enrol", "audit")
        return handles.use(name, lambda held: held.subject(subject))

    @router.get("/subject/export")
    def export_subject(request: Request, gallery: str, subject: str) -> SubjectExport:
        """Gives all that the gallery holds on a person, enrolled or not. Role: audit."""
        name = request.state.token.permit(gallery, "audit")
        return handles.use(name, lambda held: held.export_subject(subject))

    @router.get("/retention")
    def preview_retention(
        request: Request, gallery: str, retain_days: float
    ) -> schemas.RetentionPreview:
        """Says how many subjects this `retain_days` would erase at once. Role: administer."""
        name = request.state.token.permit(gallery, "administer")
        overdue = handles.use(name, lambda held: held.preview_retention(retain_days))
        return schemas.RetentionPreview(subjects=overdue)

    @router.get("/audit")
    def read_audit(
        request: Request,
        gallery: str,
        subject: str | None = None,
        action: str | None = None,
        token: str | None = None,
        since: _Time = None,
        until: _Time = None,
        cursor: Annotated[str | None, Query(description="That of the last event seen.")] = None,
        limit: Annotated[int, Query(ge=1, le=100_000)] = 100,
    ) -> list[AuditEvent]:
        """Lists the gallery's newest audit events, or those of one subject.

        Role: audit. Only a token that may also enrol is shown the ids of enrolled subjects.
        """
        holder: Token = request.state.token
        name = holder.permit(gallery, "audit")
        events = client.audit(
            gallery=name,
            subject=subject,
            action=action,
            token=token,
            since=since,
            until=until,
            cursor=cursor,
            limit=limit,
        )
        return events if holder.may(name, "enrol") else list(map(_without_ids, events))

    return router


def _without_ids(event: AuditEvent) -> AuditEvent:
    return dataclasses.replace(event, subject_id=None, hit_ids=(None,) * len(event.hits))
