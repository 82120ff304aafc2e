"""Errors to gRPC statuses and back."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from veilmatch_core import errors

TRAILER = "veilmatch-error"

_CONNECTING = re.compile(r"failed to connect to all addresses; last error: \w+: \S+: (.*)")
# In TLS 1.3 a server judges the client's certificate after the client's handshake has ended, and
# gRPC's then hangs up without an alert. A break during the handshake is reported in other words.
_HUNG_UP = ("Socket closed", "recvmsg", "sendmsg")

_CODES: dict[type[Exception], grpc.StatusCode] = {
    errors.InvalidArgument: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.AlreadyExists: grpc.StatusCode.ALREADY_EXISTS,
    errors.WrongKey: grpc.StatusCode.FAILED_PRECONDITION,
    errors.ConfigError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.PermissionDenied: grpc.StatusCode.PERMISSION_DENIED,
    errors.RateLimited: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.DeadlineExceeded: grpc.StatusCode.DEADLINE_EXCEEDED,
    errors.DamagedPage: grpc.StatusCode.DATA_LOSS,
    errors.VeilmatchError: grpc.StatusCode.INTERNAL,
}
_BY_NAME = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, errors.VeilmatchError)
}


def code_for(error: errors.VeilmatchError) -> grpc.StatusCode:
    return next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)


def reported(failure: grpc.RpcError) -> errors.VeilmatchError | None:
    """The error that the server's own code raised, if it got that far."""
    for key, value in failure.trailing_metadata() or ():  # type: ignore[misc]
        if key == TRAILER:  # type: ignore[has-type]
            return _BY_NAME.get(value, errors.VeilmatchError)(failure.details())  # type: ignore[has-type]
    return None


def from_transport(failure: grpc.RpcError, server: str) -> errors.VeilmatchError:
    code, details = failure.code(), failure.details() or ""
    if code is grpc.StatusCode.DEADLINE_EXCEEDED:
        return errors.DeadlineExceeded(f"{server} did not answer in time")
    if code is grpc.StatusCode.RESOURCE_EXHAUSTED:
        if "larger than max" in details:
            return errors.LimitExceeded(f"the message is too large for {server}: {details}")
        return errors.Overloaded(f"{server} is at its limit of calls; try again shortly")
    if "CERTIFICATE_VERIFY_FAILED" in details or "Peer name" in details:
        return errors.Unauthenticated(
            f"{server} has a certificate that this folder does not trust: it has expired, or is "
            "another server's or another deployment's"
        )
    connecting = _CONNECTING.match(details)
    if connecting and connecting[1].startswith(_HUNG_UP):
        return errors.Unauthenticated(
            f"{server} hung up on this folder's certificate: it is from another deployment, or of "
            "a role that this server does not answer"
        )
    if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
        cause = connecting[1] if connecting else details
        return errors.Unavailable(f"{server} cannot be reached; is it running? ({cause})")
    return errors.ProtocolError(f"{server} answered {code.name}: {details}")


@contextmanager
def from_other_server() -> Iterator[None]:
    """A malformed ciphertext from the other server is not the client's fault."""
    try:
        yield
    except errors.MalformedCiphertext as error:
        raise errors.ProtocolError(f"the other server sent a bad message: {error}") from None
