"""What keeps other sites away from the login: the origin check, the headers and the cookies."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

MAX_BODY_BYTES = 64 * 1024
HEADERS = {
    # The page runs only its own code, and can send nothing to another address.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; connect-src 'self'; "
        "style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Permissions-Policy": "camera=(self)",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: FastAPI, origin: str) -> None:
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)

    @app.middleware("http")
    async def check(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        # Against cross-site request forgery: no GET changes anything, and browsers name the
        # page's origin in every other request.
        if request.method not in ("GET", "HEAD") and request.headers.get("Origin") != origin:
            return JSONResponse({"detail": f"Open this page at {origin}."}, 403)
        response = await go_on(request)
        response.headers.update(HEADERS)
        is_asset = request.url.path.startswith("/assets/")  # Their names change with their content.
        response.headers["Cache-Control"] = "max-age=31536000" if is_asset else "no-store"
        return response


class Cookie:
    """A cookie that scripts cannot read, and other sites cannot send or, under HTTPS, set."""

    def __init__(self, name: str, seconds: int, origin: str) -> None:
        self._secure = origin.startswith("https:")
        self._name, self._seconds = f"__Host-{name}" if self._secure else name, seconds

    def get(self, request: Request) -> str:
        return request.cookies.get(self._name, "")

    def set(self, response: Response, value: str) -> None:
        """An empty value deletes the cookie."""
        seconds = self._seconds if value else 0
        response.set_cookie(
            self._name, value, seconds, secure=self._secure, httponly=True, samesite="strict"
        )
