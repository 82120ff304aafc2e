"""From errors to HTTP replies."""

import math
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from starlette.responses import JSONResponse

from veilmatch.gateway.tokens import BadToken
from veilmatch_core import errors
from veilmatch_service.observability import log


class ForeignRequest(errors.PermissionDenied):
    """The request names another host, or comes from another site's page."""


class UnsupportedMediaType(errors.InvalidArgument):
    """The body is neither JSON nor a multipart form."""


# The first that fits. What is left, such as a refusal of the gateway's certificate, is a 502.
_STATUSES = (
    (BadToken, 401),
    (errors.PermissionDenied, 403),
    (errors.NotFound, 404),
    (errors.AlreadyExists, 409),
    (errors.NoMatch, 409),
    (errors.LimitExceeded, 413),
    (UnsupportedMediaType, 415),
    (errors.InvalidArgument, 422),
    (errors.RateLimited, 429),
    (errors.ConfigError, 500),
    (errors.DeadlineExceeded, 504),
    (errors.Unavailable, 503),
)


def status_of(error: type[errors.VeilmatchError]) -> int:
    """Returns the HTTP status of the reply to this kind of error."""
    return next((status for kind, status in _STATUSES if issubclass(error, kind)), 502)


def failure(status: int, error: str, message: str, **details: object) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": error, "message": message, **details}, status, headers)


def reply_to(
    error: errors.VeilmatchError, *, administrator: bool, public: bool = False
) -> JSONResponse:
    """A fault on our side can name files and addresses, so others are told only its kind.

    On a `public` route, any refusal is of the gateway's own certificate, and would name it.
    """
    status = status_of(type(error))
    name, message = type(error).__name__, str(error)
    if status >= 500 or public:
        log.error("failed", kind=name, cause=message)
        message = message if administrator else "nothing was decided; the gateway's log says why"
    details = {"subjects": error.subjects} if isinstance(error, errors.DuplicateFace) else {}
    reply = failure(status, name, message, **details)
    if error.retry_after is not None:
        reply.headers["Retry-After"] = str(math.ceil(error.retry_after))
    return reply


def invalid(faults: Iterable[Mapping[str, Any]]) -> errors.InvalidArgument:
    """Says where a request is wrong and why, and quotes none of its values."""
    return errors.InvalidArgument(
        "; ".join(
            f"{'.'.join(map(str, fault['loc'])) or 'the body':.80}: {fault['msg']}"
            for fault in islice(faults, 5)
        )
    )
