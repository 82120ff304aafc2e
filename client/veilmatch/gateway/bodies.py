"""Reads a request's body: bounded before it is read, and only ever in memory."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from veilmatch.gateway.failures import UnsupportedMediaType, invalid
from veilmatch_core.errors import InvalidArgument, LimitExceeded

M = TypeVar("M", bound=BaseModel)

JSON, FORM = "application/json", "multipart/form-data"
MAX_BYTES = {JSON: 4 << 20, FORM: 32 << 20}
UPLOAD_SECONDS = 120


class _InMemoryParser(MultiPartParser):
    spool_max_size = MAX_BYTES[FORM] + 1  # Starlette moves a larger upload to a temporary file.


def described(model: type[BaseModel], *media_types: str) -> dict[str, Any]:
    """A route's `openapi_extra`, for a body that `read` parses."""
    content: dict[str, Any] = {kind: {"schema": model.model_json_schema()} for kind in media_types}
    for kind, entry in content.items():
        schema = entry["schema"]
        if photo := schema["properties"].get("photo"):
            encoded = {"format": "binary"} if kind == FORM else {"contentEncoding": "base64"}
            schema["properties"]["photo"] = {"type": "string", **encoded}
            schema["properties"]["photo"]["description"] = photo["description"]
        if kind == FORM:
            for name in ("embedding", "answer", "model"):
                del schema["properties"][name]
            schema["required"].append("photo")
    return {"requestBody": {"required": True, "content": content}}


async def read(request: Request, model: type[M], *media_types: str) -> M:
    """The body's size is left in `request.state.size`."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind not in media_types:
        raise UnsupportedMediaType(
            f"the Content-Type must be {' or '.join(media_types)}, not {kind!r:.60}"
        )
    chunks = _bounded(request, kind)
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            if kind == JSON:
                return model.model_validate_json(b"".join([chunk async for chunk in chunks]))
            return model.model_validate(await _form(request, chunks), strict=False)
    except ValidationError as error:
        raise invalid(error.errors(include_input=False, include_url=False)) from None
    except MultiPartException as error:
        raise InvalidArgument(f"the form cannot be read: {error.message}") from None
    except TimeoutError:
        raise InvalidArgument(f"the body did not arrive within {UPLOAD_SECONDS} s") from None


async def _bounded(request: Request, kind: str) -> AsyncGenerator[bytes, None]:
    def check(size: int) -> None:
        if size > MAX_BYTES[kind]:
            raise LimitExceeded(
                f"a body has at most {MAX_BYTES[JSON] >> 20} MiB as JSON and "
                f"{MAX_BYTES[FORM] >> 20} MiB as a multipart form; send a smaller one"
            )

    check(int(request.headers.get("content-length", 0)))
    request.state.size = 0
    async for chunk in request.stream():
        request.state.size += len(chunk)
        check(request.state.size)
        yield chunk


async def _form(request: Request, chunks: AsyncGenerator[bytes, None]) -> dict[str, str | bytes]:
    form = await _InMemoryParser(request.headers, chunks, max_files=1, max_fields=8).parse()
    try:
        if len(form) != len(form.multi_items()):
            raise InvalidArgument("the form gives one field twice")
        if isinstance(form.get("photo"), str):
            raise InvalidArgument("photo must be a file, as in `curl -F photo=@ada.jpg`")
        return {name: v if isinstance(v, str) else await v.read() for name, v in form.items()}
    finally:
        await form.close()
