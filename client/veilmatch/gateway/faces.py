"""The routes that carry a face: enrol, verify and identify."""

import asyncio
import contextvars
import dataclasses
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from fastapi import APIRouter, Request

from veilmatch.connection import given_origin, next_origin
from veilmatch.gallery import Gallery
from veilmatch.gateway import batches, bodies, challenges, schemas
from veilmatch.gateway.bodies import FORM, JSON
from veilmatch.gateway.guard import MAX_REQUESTS
from veilmatch.gateway.handles import Handles
from veilmatch.gateway.liveness import Attempt, Liveness
from veilmatch.gateway.repeats import Repeats
from veilmatch.gateway.tokens import Token
from veilmatch.results import Identification, TemplateId, Verification
from veilmatch.samples import Embeddings, Sealed
from veilmatch_core.names import checked_name
from veilmatch_service.challenges import Action
from veilmatch_service.rates import Rates

R = TypeVar("R", TemplateId, Verification, Identification)
_Face = Embeddings | Sealed


class _Pipeline:
    """Runs what the three calls share: the role, the liveness hook, the photo, and the trace."""

    def __init__(self, handles: Handles, repeats: Repeats, liveness: Liveness | None) -> None:
        self._handles, self._repeats, self._liveness = handles, repeats, liveness
        self._threads = ThreadPoolExecutor(MAX_REQUESTS, "face")

    async def run(
        self,
        request: Request,
        action: Action,
        body: schemas.FaceRequest,
        call: Callable[[Gallery, _Face], R],
    ) -> tuple[R, schemas.RequestTrace | None]:
        token: Token = request.state.token
        name = token.permit(body.gallery, action)
        subject = checked_name(body.subject) if isinstance(body, schemas.SubjectRequest) else None
        liveness_seconds = 0.0
        if self._liveness:
            started, sample = time.perf_counter(), (body.photo, body.embedding, body.evidence)
            await self._liveness.require(Attempt(action, name, subject, token.name, *sample))
            liveness_seconds = time.perf_counter() - started

        def work(gallery: Gallery) -> tuple[R, float]:
            self._repeats.name_face(request, body)
            face, seconds = self._embedded(gallery, body)
            return call(gallery, face), seconds

        result, photo_seconds = await asyncio.get_running_loop().run_in_executor(
            self._threads, contextvars.copy_context().run, self._handles.use, name, work
        )
        if not token.may(name, "enrol"):  # Its sizes count a subject's or a gallery's templates.
            return result, None
        return result, schemas.RequestTrace(
            **vars(result.trace),
            bytes_to_gateway=request.state.size,
            liveness_seconds=liveness_seconds,
            photo_seconds=photo_seconds,
        )

    def _embedded(self, gallery: Gallery, body: schemas.FaceRequest) -> tuple[_Face, float]:
        if body.answer is not None:
            return Sealed(body.answer), 0
        if body.photo is None:
            return Embeddings(np.array(body.embedding), body.model), 0
        started = time.perf_counter()
        [face] = gallery.checked(body.photo)
        return face, time.perf_counter() - started


def routes(
    handles: Handles, rates: Rates, repeats: Repeats, liveness: Liveness | None
) -> APIRouter:
    router, pipeline = APIRouter(tags=["Faces"]), _Pipeline(handles, repeats, liveness)

    @router.post(
        "/verify",
        response_model_exclude_unset=True,
        openapi_extra=bodies.described(schemas.VerifyRequest, JSON, FORM),
    )
    async def verify(request: Request) -> schemas.Verified:
        """Says whether the face is this subject's. Read `match`: a non-match is a 200 too.

        Role: verify. To a token that may not also enrol, an unknown subject is a non-match.
        """
        body = await bodies.read(request, schemas.VerifyRequest, JSON, FORM)
        conceal = not request.state.token.may(checked_name(body.gallery, "gallery name"), "enrol")

        def compare(gallery: Gallery, face: _Face) -> Verification:
            return gallery.verify(
                body.subject,
                face,
                conceal_unknown=conceal,
                audience=body.audience,
                nonce=body.nonce,
            )

        verification, trace = await pipeline.run(request, "verify", body, compare)
        signed = {} if body.audience is None else {"token": verification.token}
        return schemas.Verified(match=verification.match, trace=trace, **signed)

    @router.post("/identify", openapi_extra=bodies.described(schemas.IdentifyRequest, JSON, FORM))
    async def identify(request: Request) -> schemas.Identified:
        """Lists the subjects that the face matches, best first.

        Role: identify. Searches that find nobody count against the token's hourly limit.
        """
        body = await bodies.read(request, schemas.IdentifyRequest, JSON, FORM)
        return await identify_one(request, body)

    async def identify_one(request: Request, body: schemas.IdentifyRequest) -> schemas.Identified:
        token: Token = request.state.token

        def search(gallery: Gallery, face: _Face) -> Identification:
            call_id = next_origin().call_id
            return rates.searches(token, 1, lambda: [gallery.identify(face, body.top)], call_id)[0]

        found, trace = await pipeline.run(request, "identify", body, search)
        return schemas.Identified(subjects=found, trace=trace)

    @router.post(
        "/enrol", status_code=201, openapi_extra=bodies.described(schemas.EnrolRequest, JSON, FORM)
    )
    async def enrol(request: Request) -> schemas.Enrolled:
        """Adds a template of the subject. Each further call adds another.

        Role: enrol, and also erase for `replace` without `must_match`. A face that `unique` or
        `must_match` refuses is a 409.
        """
        body = await bodies.read(request, schemas.EnrolRequest, JSON, FORM)
        token: Token = request.state.token
        if body.replace and not body.must_match:
            token.permit(body.gallery, "erase")

        def store(gallery: Gallery, face: _Face) -> TemplateId:
            options = body.model_dump(include={"template_id", "unique", "must_match", "replace"})
            name_nobody = not token.may(gallery.name, "identify")
            given_origin.set(dataclasses.replace(next_origin(), name_nobody=name_nobody))
            return gallery.enrol(body.subject, face, **options)

        stored, trace = await pipeline.run(request, "enrol", body, store)
        return schemas.Enrolled(
            template_id=stored, erased=stored.erased, replaced=stored.replaced, trace=trace
        )

    router.include_router(batches.routes(handles, rates, identify_one))
    router.include_router(challenges.routes(handles))
    return router
