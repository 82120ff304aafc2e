"""Carries a call from a worker to the main process, which answers as if it had come directly.

The main process listens on a socket with no file and no port, and takes only a certificate of the
server's own authority there. The worker adds the certificate that its caller showed.
"""

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import grpc
from google.protobuf.descriptor import MethodDescriptor

from veilmatch_service import certificates
from veilmatch_service.calls import Context
from veilmatch_service.link import open_channel
from veilmatch_service.serving import Listener, Method, Service

_OURS = "veilmatch-"  # Of the caller's metadata, only keys that start so are passed on.
_CALLER = "relayed-caller-bin"  # It does not, so no caller can give it.
_CERTIFICATE = "x509_pem_cert"


def new_address() -> str:
    return f"unix-abstract:veilmatch-{secrets.token_hex(16)}"


class _RelayedContext:
    """A call's context, with the certificate of the worker's caller in place of the worker's."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def auth_context(self) -> Mapping[str, list[Any]]:
        shown = [value for key, value in self._context.invocation_metadata() if key == _CALLER]
        return {_CERTIFICATE: shown}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


def listen(
    folder: Path, address: str, service: Service, servicer: object, max_calls: int
) -> Listener:
    """Starts the main process's end."""

    def relayed(method: Method) -> Method:
        return lambda request, context: method(request, cast(Context, _RelayedContext(context)))

    for_workers = replace(service, callers=[certificates.identity_of(folder).role])
    listener = Listener(folder, address, for_workers, max_calls)
    listener.start({name: relayed(m) for name, m in service.guarded_methods(servicer).items()})
    return listener


class Relay:
    """A worker's end."""

    def __init__(
        self, folder: Path, address: str, stub_type: Callable[[grpc.Channel], object]
    ) -> None:
        self._channel = open_channel(folder, certificates.identity_of(folder).role, address)
        self._stub = stub_type(self._channel)

    def method(self, described: MethodDescriptor) -> Method:
        """Returns what passes one kind of call on, and its reply or its error back."""
        send = getattr(self._stub, described.name)

        def reply(request: Any, context: Context) -> Any:
            with _passing_on(send.future, request, context) as call:
                return call.result()

        def replies(request: Any, context: Context) -> Iterator[Any]:
            with _passing_on(send, request, context) as call:
                yield from call

        return replies if described.server_streaming else reply


@contextmanager
def _passing_on(send: Callable[..., Any], request: Any, context: Context) -> Iterator[Any]:
    """Gives the call to the main process, which is cancelled as soon as the caller's own ends."""
    [certificate] = context.auth_context()[_CERTIFICATE]
    metadata = [
        (key, value) for key, value in context.invocation_metadata() if key.startswith(_OURS)
    ]
    call = send(request, metadata=[*metadata, (_CALLER, certificate)])
    if not context.add_callback(call.cancel):
        call.cancel()
    try:
        yield call
    except (grpc.RpcError, grpc.FutureCancelledError):
        context.set_trailing_metadata(call.trailing_metadata() or ())
        context.abort(call.code(), call.details())
