"""Carries a call from a worker to the main process, which answers as if it had come directly.

The main process listens on a socket with no file and no port, which any program on the host can
reach. So it takes only a certificate of the server's own authority there, and only together with
the secret that it gave its workers. The worker adds the certificate that its caller showed.
"""

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import grpc
from google.protobuf.descriptor import MethodDescriptor

from veilmatch_core.errors import Unauthenticated
from veilmatch_service import certificates
from veilmatch_service.calls import Context
from veilmatch_service.link import open_channel
from veilmatch_service.serving import Listener, Method, Service

_OURS = "veilmatch-"  # Of the caller's metadata, only keys that start so are passed on.
_CALLER, _SECRET = "relayed-caller-bin", "relay-secret-bin"  # So no caller can give these.
_CERTIFICATE = "x509_pem_cert"


@dataclass(frozen=True)
class Endpoint:
    """Where the main process listens in this run, and the secret that only its workers know."""

    address: str = field(default_factory=lambda: f"unix-abstract:veilmatch-{secrets.token_hex(16)}")
    secret: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)


class _RelayedContext:
    """A call's context, with the certificate of the worker's caller in place of the worker's."""

    def __init__(self, context: Context, secret: bytes) -> None:
        self._context, self._secret = context, secret

    def auth_context(self) -> Mapping[str, list[Any]]:
        given = dict[str, Any](self._context.invocation_metadata())
        if not secrets.compare_digest(given.get(_SECRET, b""), self._secret):
            raise Unauthenticated("only this server's own workers may relay a call")
        return {_CERTIFICATE: [given[_CALLER]]}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


def listen(
    folder: Path, endpoint: Endpoint, service: Service, servicer: object, max_calls: int
) -> Listener:
    """Starts the main process's end."""

    def relayed(method: Method) -> Method:
        return lambda request, context: method(
            request, cast(Context, _RelayedContext(context, endpoint.secret))
        )

    for_workers = replace(service, callers=[certificates.identity_of(folder).role])
    listener = Listener(folder, endpoint.address, for_workers, max_calls)
    listener.start({name: relayed(m) for name, m in service.guarded_methods(servicer).items()})
    return listener


class Relay:
    """A worker's end."""

    def __init__(
        self, folder: Path, endpoint: Endpoint, stub_type: Callable[[grpc.Channel], object]
    ) -> None:
        self._channel = open_channel(
            folder, certificates.identity_of(folder).role, endpoint.address
        )
        self._stub, self._secret = stub_type(self._channel), endpoint.secret

    def method(self, described: MethodDescriptor) -> Method:
        """Returns what passes one kind of call on, and its reply or its error back."""
        send = getattr(self._stub, described.name)

        def reply(request: Any, context: Context) -> Any:
            with _passing_on(send.future, request, context, self._secret) as call:
                return call.result()

        def replies(request: Any, context: Context) -> Iterator[Any]:
            with _passing_on(send, request, context, self._secret) as call:
                yield from call

        return replies if described.server_streaming else reply


@contextmanager
def _passing_on(
    send: Callable[..., Any], request: Any, context: Context, secret: bytes
) -> Iterator[Any]:
    """Gives the call to the main process, which is cancelled as soon as the caller's own ends."""
    [certificate] = context.auth_context()[_CERTIFICATE]
    metadata = [
        (key, value) for key, value in context.invocation_metadata() if key.startswith(_OURS)
    ]
    call = send(request, metadata=[*metadata, (_CALLER, certificate), (_SECRET, secret)])
    if not context.add_callback(call.cancel):
        call.cancel()
    try:
        yield call
    except (grpc.RpcError, grpc.FutureCancelledError):
        context.set_trailing_metadata(call.trailing_metadata() or ())
        context.abort(call.code(), call.details())
