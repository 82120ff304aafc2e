"""Checks the host, the origin and the token of every request, before any body is read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veilmatch.gateway.connections import Connection
from veilmatch.gateway.failures import ForeignRequest, failure, reply_to
from veilmatch.gateway.tokens import BadToken, Token, Tokens
from veilmatch_core.errors import Overloaded, VeilmatchError
from veilmatch_service.observability import log_fault
from veilmatch_service.rates import Rates

MAX_REQUESTS = 64
JWKS_PATH = "/.well-known/jwks.json"
HEALTH_PATH = "/health"

_PUBLIC = ("/", "/docs", "/openapi.json", JWKS_PATH, HEALTH_PATH)  # And /static/ needs no token.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = Headers(
    {
        "Content-Security-Policy": _POLICY,
        "Cache-Control": "no-store",
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Permissions-Policy": "camera=(self)",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
).raw


class Guard:
    """Puts the request's token in `request.state.token`, and answers for every error."""

    def __init__(self, app: ASGIApp, tokens: Tokens, rates: Rates, names: Iterable[str]) -> None:
        self._app, self._tokens = app, tokens
        self._names = {"localhost", *(name.lower() for name in names)}
        self._rates = rates
        self._running: Counter[str] = Counter()  # Requests in progress, by their token's name.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection: Connection = scope["state"]["connection"]
        until_reply = ExitStack()

        async def secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                until_reply.close()  # A caller who does not read its reply holds no place.
                connection.wait()
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        headers, token, public = Headers(scope=scope), None, False
        try:
            self._check_host(headers.get("host", ""))
            public = scope["path"] in _PUBLIC or scope["path"].startswith("/static/")
            if not public:
                _check_origin(headers)
                token = scope["state"]["token"] = self._admit(headers)
                until_reply.enter_context(self._place_for(token))
                connection.work_for(token.name)
            return await self._app(scope, receive, secured)
        except ClientDisconnect:
            return None
        except VeilmatchError as error:
            administrator = token is not None and token.may(None)
            reply = reply_to(error, administrator=administrator, public=public)
        except Exception as error:
            log_fault(error, "request")
            reply = failure(500, "VeilmatchError", "the gateway failed; its log says where")
        finally:
            until_reply.close()
        return await reply(scope, receive, secured)

    def _check_host(self, host: str) -> None:
        """Refuses an unknown host name. Any address is taken, since DNS rebinding needs a name."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in self._names:
                ip_address(name)
        except ValueError:
            raise ForeignRequest(
                f"this gateway is not known as {host!r:.100}; start it with --name for that host"
            ) from None

    def _admit(self, headers: Headers) -> Token:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise BadToken("send a token in the header `Authorization: Bearer TOKEN`")
        token = self._tokens.recognise(secret.strip())
        self._rates.count_call(token)
        return token

    @contextmanager
    def _place_for(self, token: Token) -> Iterator[None]:
        """Counts a request in progress, or raises Overloaded.

        One token may take every place. Another still gets an equal share, on top of those.
        """
        share = MAX_REQUESTS / len({token.name, *self._running})
        if self._running.total() >= MAX_REQUESTS and self._running[token.name] >= share:
            raise Overloaded(f"the gateway is at its limit of {MAX_REQUESTS} requests at once")
        self._running[token.name] += 1
        try:
            yield
        finally:
            self._running -= Counter([token.name])  # Which drops a count of zero.


def _check_origin(headers: Headers) -> None:
    host = headers["host"]
    own = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
    if not own or headers.get("sec-fetch-site") not in (None, "same-origin", "none"):
        raise ForeignRequest("another site's page may not call the gateway; call from its server")
