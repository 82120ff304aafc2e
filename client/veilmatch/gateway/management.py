"""The routes that manage galleries and subjects.

Ids travel in the query and never in the path, where clients and proxies rewrite `/` and `..`.
"""

import dataclasses
import json
import unicodedata
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from veilmatch.client import Client
from veilmatch.gallery import Gallery
from veilmatch.gateway import bodies, schemas
from veilmatch.gateway.bodies import JSON
from veilmatch.gateway.handles import Handles
from veilmatch.results import Erasure, GalleryInfo
from veilmatch_core.calibration import Calibration
from veilmatch_core.errors import InvalidArgument
from veilmatch_service.roles import ClientRole


def _keywords(body: schemas.Settings) -> dict[str, Any]:
    keywords = body.model_dump(exclude_unset=True)
    if body.calibration is not None:
        keywords["calibration"] = Calibration.from_json(json.dumps(body.calibration))
    return keywords


def gallery_routes(client: Client, handles: Handles) -> APIRouter:
    router = APIRouter(tags=["Galleries"])

    @router.get("/galleries")
    def list_galleries(request: Request) -> list[GalleryInfo]:
        """Lists the galleries on which the token has a role, without their sizes."""
        return [
            info for info in client.galleries() if request.state.token.may(info.name, *ClientRole)
        ]

    @router.post(
        "/galleries", status_code=201, openapi_extra=bodies.described(schemas.NewGallery, JSON)
    )
    async def create_gallery(request: Request) -> GalleryInfo:
        """Creates a gallery. Role: administer."""
        body = await bodies.read(request, schemas.NewGallery, JSON)
        request.state.token.permit(body.name, "administer")
        return await run_in_threadpool(lambda: client.create_gallery(**_keywords(body)).info())

    @router.get("/gallery")
    def show_gallery(request: Request, gallery: str) -> GalleryInfo:
        """Describes a gallery to any role. Only a token that may enrol is shown the size."""
        name = request.state.token.permit(gallery, *ClientRole)
        info = handles.use(name, Gallery.info)
        if request.state.token.may(name, "enrol"):
            return info
        if info.calibrated:  # The search's threshold then follows from the size.
            info = dataclasses.replace(
                info, identify_threshold_in_effect=None, identify_threshold_floor=None
            )
        return dataclasses.replace(info, subjects=None, templates=None, stored_bytes=None)

    @router.patch("/gallery", openapi_extra=bodies.described(schemas.Update, JSON))
    async def update_gallery(request: Request, gallery: str) -> GalleryInfo:
        """Changes thresholds and limits. Role: administer."""
        name = request.state.token.permit(gallery, "administer")
        changes = _keywords(await bodies.read(request, schemas.Update, JSON))
        return await run_in_threadpool(handles.use, name, lambda held: held.update(**changes))

    @router.delete("/gallery", status_code=204)
    def delete_gallery(request: Request, gallery: str) -> None:
        """Erases the gallery with all its subjects. Role: administer."""
        _require_only(request, "gallery")
        client.delete_gallery(request.state.token.permit(gallery, "administer"))

    return router


def subject_routes(client: Client, handles: Handles) -> APIRouter:
    router = APIRouter(tags=["Subjects"])

    @router.get("/subjects")
    def list_subjects(
        request: Request,
        gallery: str,
        contains: Annotated[str, Query(description="Part of the id, in any letter case.")] = "",
        locked: bool | None = None,
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=1, le=1_000_000)] = 1000,
    ) -> schemas.Subjects:
        """Lists subject ids, sorted, with the one that equals `contains` first. Role: enrol."""
        name = request.state.token.permit(gallery, "enrol")
        ids = _containing(contains, handles.use(name, lambda held: held.subjects(locked=locked)))
        return schemas.Subjects(subjects=ids[offset : offset + limit], total=len(ids))

    @router.delete("/subject")
    def erase_subject(
        request: Request, gallery: str, subject: str, template_id: str | None = None
    ) -> Erasure:
        """Erases the subject, or one template of theirs. Role: erase."""
        _require_only(request, "gallery", "subject", "template_id")
        name = request.state.token.permit(gallery, "erase")
        template_id = request.query_params.get("template_id")  # An empty one must not mean all.
        return handles.use(name, lambda held: held.erase(subject, template_id))

    @router.post("/unlock", status_code=204)
    def unlock_subject(request: Request, gallery: str, subject: str) -> None:
        """Forgets the subject's failed verifications. Role: administer."""
        name = request.state.token.permit(gallery, "administer")
        handles.use(name, lambda held: held.unlock(subject))

    return router


def _containing(text: str, ids: list[str]) -> list[str]:
    """Returns the ids that hold the text: that very id, then its other cases, then the rest."""
    exact = unicodedata.normalize("NFC", text)
    folded = exact.casefold()
    found = (subject for subject in ids if folded in subject.casefold())
    return sorted(found, key=lambda subject: (subject != exact, subject.casefold() != folded))


def _require_only(request: Request, *parameters: str) -> None:
    """A mistyped or repeated parameter must not widen or redirect an erasure."""
    query = request.query_params
    if query.keys() - parameters or len(query) != len(query.multi_items()):
        raise InvalidArgument(f"this call takes only {', '.join(parameters)}, each once")
