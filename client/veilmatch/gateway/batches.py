"""The routes that make many searches: one for each of several faces, and that for duplicates."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field, ValidationError

from veilmatch.connection import given_origin, next_origin
from veilmatch.duplicates import DuplicatesStep
from veilmatch.gateway import bodies, schemas
from veilmatch.gateway.bodies import JSON
from veilmatch.gateway.failures import invalid
from veilmatch.gateway.handles import Handles
from veilmatch.gateway.liveness import NotLive
from veilmatch.gateway.tokens import Token
from veilmatch.photos import InvalidPhoto
from veilmatch_core.errors import (
    InvalidAnswer,
    InvalidArgument,
    InvalidEmbedding,
    RateLimited,
    WrongModel,
)
from veilmatch_service.rates import Rates

MAX_FACES = 100
_OF_ONE_FACE = (InvalidAnswer, InvalidEmbedding, InvalidPhoto, WrongModel, NotLive, RateLimited)

Search = Callable[[Request, schemas.IdentifyRequest], Awaitable[schemas.Identified]]


class IdentifyManyRequest(schemas.Strict):
    gallery: schemas.Name
    faces: list[dict[str, Any]] = Field(
        max_length=MAX_FACES,
        description="Each has `photo`, `embedding` or `answer`, and perhaps `model` or `evidence`.",
    )
    top: int = Field(5, description="At most this many subjects for each face.")


class Answer(BaseModel):
    subjects: list[str] | None = Field(
        default=None, description="Best first. Null if there is an error."
    )
    error: str | None = Field(default=None, description="Why this face was not searched for.")
    message: str | None = None
    retry_after: float | None = Field(
        default=None, description="Seconds, if a limit refused this face."
    )


class Answers(BaseModel):
    results: list[Answer] = Field(description="One for each face, in their order.")


def routes(handles: Handles, rates: Rates, search: Search) -> APIRouter:
    """Returns both routes. `search` answers for one face, as the route `identify` does."""
    router = APIRouter()

    async def answer(request: Request, batch: IdentifyManyRequest, number: int) -> Answer:
        try:
            whole = batch.faces[number] | {"gallery": batch.gallery, "top": batch.top}
            one = schemas.IdentifyRequest.model_validate(whole)
        except ValidationError as error:
            return _refusal(invalid(error.errors(include_input=False, include_url=False)))
        except InvalidArgument as error:
            return _refusal(error)
        try:
            if number:  # The request itself has counted for the first.
                rates.count_call(request.state.token)
            return Answer(subjects=(await search(request, one)).subjects)
        except _OF_ONE_FACE as error:
            return _refusal(error)

    @router.post("/identify-many", openapi_extra=bodies.described(IdentifyManyRequest, JSON))
    async def identify_many(request: Request) -> Answers:
        """Searches for each face. One that is unusable or refused gets an error of its own.

        Role: identify. Each face counts against the token's limits, as a call to `identify` does.
        """
        batch = await bodies.read(request, IdentifyManyRequest, JSON)
        request.state.token.permit(batch.gallery, "identify")
        origin, results = next_origin(), []
        for number in range(len(batch.faces)):
            if await request.is_disconnected():
                break
            given_origin.set(origin.part(number))
            results.append(await answer(request, batch, number))
        return Answers(results=results)

    @router.get("/duplicates")
    def find_duplicates(
        request: Request,
        gallery: str,
        since: Annotated[datetime | None, Query(description="For the first step only.")] = None,
        cursor: Annotated[str | None, Query(description="From the step before.")] = None,
    ) -> DuplicatesStep:
        """Takes one step of a search for subjects whose stored templates match each other.

        Role: identify. Call again with the reply's `cursor` until `finished` is true.
        """
        token: Token = request.state.token
        name = token.permit(gallery, "identify")
        return handles.use(name, lambda held: held.duplicates_step(since=since, cursor=cursor))

    return router


def _refusal(error: InvalidArgument | NotLive | RateLimited) -> Answer:
    return Answer(error=type(error).__name__, message=str(error), retry_after=error.retry_after)
