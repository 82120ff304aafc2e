"""What surrounds every call that a server takes: the caller's role, errors, metrics."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import grpc
from prometheus_client import Counter, Histogram

from veilmatch_core.errors import PermissionDenied, Unauthenticated, VeilmatchError
from veilmatch_service import certificates, statuses
from veilmatch_service.folders import Role
from veilmatch_service.observability import CALL_SECONDS, CALLS, log, log_fault

Context = grpc.ServicerContext
_Method = Callable[[Any, Context], Any]


def caller_of(context: Context) -> certificates.Identity:
    """TLS checked the certificate when the connection opened, which may be long ago."""
    [pem] = context.auth_context()["x509_pem_cert"]
    identity = certificates.identity_in(pem)
    if identity.expires < time.time():
        raise Unauthenticated("the certificate has expired; renew it with `veilmatch renew`")
    return identity


@contextmanager
def _guard(name: str, context: Context, roles: Collection[Role]) -> Iterator[None]:
    started, outcome = time.perf_counter(), "ok"
    try:
        if (role := caller_of(context).role) not in roles:
            raise PermissionDenied(f"this server does not answer a certificate of role {role}")
        yield
    except grpc.RpcError:  # The caller broke off its stream.
        outcome = "cancelled"
        context.abort(grpc.StatusCode.CANCELLED, "the call was cancelled")
    except Exception as raised:
        if isinstance(raised, VeilmatchError):
            error = raised
        else:
            log_fault(raised, during=name)
            error = VeilmatchError(f"the server failed with {type(raised).__name__}; see its log")
        outcome = type(error).__name__
        log.warning("call failed", method=name, error=outcome)  # Its text may name a subject.
        context.set_trailing_metadata(statuses.trailers_for(error))
        context.abort(statuses.code_for(error), str(error)[:1000])
    finally:
        calls, seconds = _metrics_of(name, outcome)
        calls.inc()
        seconds.observe(time.perf_counter() - started)


@cache
def _metrics_of(method: str, outcome: str) -> tuple[Counter, Histogram]:
    return CALLS.labels(method, outcome), CALL_SECONDS.labels(method)


def guarded(name: str, method: _Method, roles: Collection[Role], streams: bool) -> _Method:
    def reply(request: Any, context: Context) -> Any:
        with _guard(name, context, roles):
            return method(request, context)

    def replies(request: Any, context: Context) -> Iterator[Any]:
        with _guard(name, context, roles):
            yield from method(request, context)

    return replies if streams else reply
