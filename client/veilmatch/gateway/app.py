"""Puts the routes, the console and the guard together."""

import mimetypes
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from veilmatch.client import Client
from veilmatch.folder import IMPORT_KEY
from veilmatch.gateway import description, faces, health, management, records, schemas, signing
from veilmatch.gateway.failures import failure, invalid
from veilmatch.gateway.guard import Guard
from veilmatch.gateway.handles import Handles
from veilmatch.gateway.liveness import Liveness
from veilmatch.gateway.repeats import Repeats
from veilmatch.gateway.tokens import Tokens
from veilmatch_service import folders
from veilmatch_service.rates import Rates

_STATIC = Path(__file__).with_name("static")
# Windows takes these from its registry, where a script can be plain text, which no browser runs.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class _Gateway(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return description.completed(super().openapi())


def create_app(
    client: Client,
    tokens: Tokens,
    *,
    names: Iterable[str] = (),
    liveness: Liveness | None = None,
    model: str | None = None,
) -> FastAPI:
    """Returns the gateway. It answers to the host `names`; `model` is its face model's pin."""
    app = _Gateway(
        title="veilmatch gateway",
        description="Face verification on encrypted templates.",
        version=version("veilmatch"),
        docs_url=None,  # FastAPI's own pages load from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # It would export ids.
        generate_unique_id_function=lambda route: route.name,
        responses={"default": {"model": schemas.Failure, "description": "No decision was made."}},
    )
    handles, rates = Handles(client), Rates()
    repeats = Repeats(folders.read(client._connection.folder, IMPORT_KEY))
    app.add_middleware(Guard, tokens=tokens, rates=rates, names=names)
    for router in (
        faces.routes(handles, rates, repeats, liveness),
        management.gallery_routes(client, handles),
        management.subject_routes(client, handles),
        signing.routes(client),
        records.routes(client, handles),
        health.routes(client, liveness is not None, model),
    ):
        app.include_router(router, prefix="/v1", dependencies=[Depends(repeats.name_calls)])
    app.include_router(signing.public_routes(client))
    app.include_router(health.public_routes(client))
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.add_route("/", lambda _: FileResponse(_STATIC / "index.html"))
    app.add_route("/docs", lambda _: FileResponse(_STATIC / "docs.html"))
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.exception_handler(RequestValidationError)
    async def bad_query(_: Request, error: RequestValidationError) -> Response:
        return failure(422, "InvalidArgument", str(invalid(error.errors())))

    @app.exception_handler(HTTPException)
    async def no_route(_: Request, error: HTTPException) -> Response:
        return failure(error.status_code, "NoSuchRoute", "there is no such call; /docs lists them")

    return app
