"""The route that issues a challenge. Its answer comes as the face of an ordinary request."""

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from veilmatch.gateway import bodies, schemas
from veilmatch.gateway.bodies import JSON
from veilmatch.gateway.handles import Handles
from veilmatch.gateway.tokens import Token
from veilmatch_service.challenges import LIFETIME_SECONDS, Action


class ChallengeRequest(schemas.Strict):
    gallery: schemas.Name
    action: Action
    subject: schemas.Name | None = Field(
        None, description="For enrol and verify.", examples=["ada"]
    )


class Challenged(BaseModel):
    challenge: str = Field(description="Give it to the device as it is.")
    expires_in: int = Field(description="Its answer must arrive within this many seconds.")


def routes(handles: Handles) -> APIRouter:
    """Returns the route that issues challenges."""
    router = APIRouter(tags=["Faces"])

    @router.post("/challenge", openapi_extra=bodies.described(ChallengeRequest, JSON))
    async def challenge(request: Request) -> Challenged:
        """Lets a device seal a face for one request, which then carries it as `answer`.

        Role: that of the action.
        """
        body = await bodies.read(request, ChallengeRequest, JSON)
        token: Token = request.state.token
        name = token.permit(body.gallery, body.action)
        text = await run_in_threadpool(
            handles.use, name, lambda gallery: gallery.challenge(body.action, body.subject)
        )
        return Challenged(challenge=text, expires_in=LIFETIME_SECONDS)

    return router
