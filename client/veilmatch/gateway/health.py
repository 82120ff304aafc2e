"""The routes that say who is calling, and whether the servers are ready."""

import asyncio
import time
from collections.abc import Iterable

from fastapi import APIRouter, Request, Response

from veilmatch.client import Client
from veilmatch.gateway import schemas
from veilmatch.gateway.guard import HEALTH_PATH
from veilmatch.gateway.tokens import Token
from veilmatch_core.errors import RateLimited, VeilmatchError
from veilmatch_service.roles import ClientRole, Grant

_ANSWER_KEPT_SECONDS = 1
_PATIENCE_SECONDS = 5  # The database server waits 3 s for a silent authentication server.


class _SharedCheck:
    """Asks the database server at most once a second, and once at a time, for any crowd."""

    def __init__(self, client: Client) -> None:
        self._client, self._stale_from, self._was_ready = client, 0.0, False
        self._latest: asyncio.Task[bool] | None = None

    async def is_ready(self) -> bool:
        if self._latest is None or (self._latest.done() and time.monotonic() >= self._stale_from):
            self._latest = asyncio.create_task(self._ask())
        check = self._latest
        await asyncio.wait([check], timeout=_PATIENCE_SECONDS)
        return check.done() and check.result()

    async def _ask(self) -> bool:
        try:
            self._was_ready = (await asyncio.to_thread(self._client.status)).ready
        except RateLimited:
            pass  # The gateway is busy, and a load balancer must not take that for an outage.
        except VeilmatchError:
            self._was_ready = False
        finally:
            self._stale_from = time.monotonic() + _ANSWER_KEPT_SECONDS
        return self._was_ready


def public_routes(client: Client) -> APIRouter:
    """Returns the route that needs no token."""
    router, check = APIRouter(tags=["Gateway"]), _SharedCheck(client)
    not_ready = {"model": schemas.Health, "description": "`ready` is false."}

    @router.get(HEALTH_PATH, openapi_extra={"security": []}, responses={503: not_ready})
    async def check_health(response: Response) -> schemas.Health:
        """Answers 200 only when both servers are ready. It needs no token, and gives no reason."""
        ready = await check.is_ready()
        response.status_code = 200 if ready else 503
        return schemas.Health(ready=ready)

    return router


def routes(client: Client, liveness: bool, model: str | None) -> APIRouter:
    """Returns the routes for a token's holder. `liveness` and `model` describe this gateway."""
    router = APIRouter(tags=["Gateway"])
    not_ready = {
        "model": schemas.Readiness | schemas.Failure,
        "description": "`ready` is false, or the database server is `Unavailable`.",
    }

    @router.get("/session")
    async def show_session(request: Request) -> schemas.Session:
        """Describes the token and the gateway, and asks no server."""
        token: Token = request.state.token
        return schemas.Session(
            token=token.name,
            grants=token.grants,
            expires=token.expires,
            liveness=liveness,
            model=model,
        )

    @router.get("/status", responses={503: not_ready})
    def show_status(request: Request, response: Response) -> schemas.Readiness:
        """Answers 200 only when both servers are ready."""
        token: Token = request.state.token
        status, told = client.status(), token.may(None)  # Reasons name hosts, clients and subjects.
        response.status_code = 200 if status else 503
        return schemas.Readiness(
            ready=status.ready,
            problems=status.problems if told else [],
            warnings=status.warnings if told else [],
            grants=_held_by_both(token.grants, list(map(Grant.parse, status.grants))),
        )

    return router


def _held_by_both(ours: Iterable[Grant], theirs: list[Grant]) -> list[Grant]:
    """Returns the narrower role on the narrower gallery, for each pair of grants that overlap."""
    shared = []
    for one in ours:
        for other in theirs:
            roles = {one.role, other.role} - {ClientRole.ADMINISTER} or {ClientRole.ADMINISTER}
            galleries = {one.gallery, other.gallery} - {None} or {None}
            if len(roles) == len(galleries) == 1:
                shared.append(Grant(roles.pop(), galleries.pop()))
    return list(dict.fromkeys(shared))
