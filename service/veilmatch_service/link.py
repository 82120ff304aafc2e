"""A connection to a server over mutual TLS that outlives its restarts, threads and forks.

A gRPC channel reaches one process, so towards a server with workers a link keeps one to each.
"""

import itertools
import os
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import grpc
from google.protobuf.empty_pb2 import Empty

from veilmatch_core.errors import Unauthenticated, Unavailable, VeilmatchError
from veilmatch_proto.v1.workers_pb2_grpc import WorkersStub
from veilmatch_service import certificates, folders, statuses
from veilmatch_service.folders import Role

Stub = TypeVar("Stub")
T = TypeVar("T")

MAX_CLIENT_REQUEST_BYTES = 16 << 20
MAX_REPLY_BYTES = 64 << 20
KEEPALIVE_MS = 30_000
_DIAGNOSIS_SECONDS = 2
_CALLS_BEFORE_SURVEY = 16  # So a command, or a client that is mostly idle, seldom pays for one.
SECONDS_BETWEEN_SURVEYS = 5
_LONGEST_SURVEY_SECONDS = 1  # The next one goes on where it stopped.
_TITLES = {Role.AUTHSERVER: "the authentication server", Role.DBSERVER: "the database server"}
_OPTIONS = {
    "grpc.max_receive_message_length": MAX_REPLY_BYTES,
    "grpc.max_metadata_size": 32 << 10,  # An error's text takes up to 12 bytes a character.
    "grpc.keepalive_time_ms": KEEPALIVE_MS,
    "grpc.keepalive_timeout_ms": KEEPALIVE_MS,
    "grpc.http2.max_pings_without_data": 0,  # No limit: a rotation has no deadline but these.
    "grpc.min_reconnect_backoff_ms": 5_000,  # Which is the time allowed for connecting.
    "grpc.use_local_subchannel_pool": 1,  # Or a new channel inherits the old one's backoff.
    "grpc.enable_retries": 0,
    "grpc.enable_http_proxy": 0,
}


def _credentials(folder: Path, server: Role) -> list[bytes]:
    """Reads the folder's TLS files anew, so that a renewed certificate needs no restart."""
    certificates.check_own(folder)
    certificates.load(folder, server.authority)
    files = (server.authority, folders.PRIVATE_KEY, folders.CERTIFICATE)
    return [folders.read(folder, name) for name in files]


def open_channel(folder: Path, server: Role, address: str) -> grpc.Channel:
    """Returns a channel with a connection of its own, which shows this folder's certificate."""
    options = {**_OPTIONS, "grpc.ssl_target_name_override": server.tls_name}
    credentials = grpc.ssl_channel_credentials(*_credentials(folder, server))
    return grpc.secure_channel(address, credentials, list(options.items()))


@dataclass(frozen=True, eq=False)
class _Open(Generic[Stub]):
    """An open channel. Once it is dropped, gRPC closes it when its last call has ended."""

    channel: grpc.Channel
    stub: Stub
    process: int
    calls: list[None] = field(default_factory=list)  # In progress. A list needs no lock.


class Link(Generic[Stub]):
    def __init__(
        self, folder: Path, server: Role, address: str, stub_type: Callable[[grpc.Channel], Stub]
    ) -> None:
        folders.split_address(address)
        self.title = f"{_TITLES[server]} at {address}"
        self._folder, self._server, self._address = folder, server, address
        self._stub_type, self._closed = stub_type, False
        self._open: tuple[_Open[Stub], ...] = ()
        self._turns, self._answers, self._next_survey = itertools.count(), 0, 0.0
        _credentials(folder, server)

    def _new_channel(self) -> _Open[Stub]:
        channel = open_channel(self._folder, self._server, self._address)
        return _Open(channel, self._stub_type(channel), os.getpid())

    def _connected(self) -> _Open[Stub]:
        """Returns the channel with the fewest calls in progress. Equal ones take turns."""
        self._require_not_closed()
        held = self._open
        if not held or held[0].process != os.getpid():
            held = self._open = (self._new_channel(),)
            self._answers, self._next_survey = 0, 0.0
        turn = next(self._turns) % len(held)
        return min(held[turn:] + held[:turn], key=lambda each: len(each.calls))

    def _survey(self) -> None:
        """Keeps one channel to each worker, and opens more until it has met them all.

        It is repeated, since gRPC silently connects to any worker once a channel's own has ended.
        """
        now, found, unasked = time.monotonic(), dict[int, _Open[Stub]](), iter(self._open)
        self._answers, self._next_survey = 0, now + SECONDS_BETWEEN_SURVEYS
        deadline = now + _LONGEST_SURVEY_SECONDS
        # A server without workers refuses the question. ValueError: the link was closed meanwhile.
        with suppress(grpc.RpcError, VeilmatchError, ValueError):
            for each in itertools.chain(unasked, iter(self._new_channel, None)):
                seconds = deadline - time.monotonic()
                worker = WorkersStub(each.channel).GetWorker(Empty(), timeout=seconds)
                found.setdefault(worker.number, each)
                if len(found) >= worker.serving:
                    break
        if found and not self._closed:
            self._open = (*found.values(), *unasked)

    def _require_not_closed(self) -> None:
        if self._closed:
            raise Unavailable(f"the connection to {self.title} was closed") from None

    def call(self, action: Callable[[Stub], T], *, resends: int = 2) -> T:
        """Runs the action, and again on another connection each time that one is lost.

        A worker that dies can cost two: the call's own, and a new one that it had not yet taken.
        """
        current = self._connected()
        current.calls.append(None)
        try:
            answer = action(current.stub)
        except ValueError:  # How gRPC refuses a channel that another thread has just closed.
            self._require_not_closed()
            raise
        except grpc.RpcError as failure:
            error, lost = self._diagnose(failure, current)
        else:
            self._answers += 1
            if self._answers >= _CALLS_BEFORE_SURVEY and time.monotonic() >= self._next_survey:
                self._survey()
            return answer
        finally:
            current.calls.pop()
        del current  # Or whoever keeps the error keeps a channel that tries to reconnect.
        if lost and resends:
            return self.call(action, resends=resends - 1)
        if lost:
            self._open = ()  # The others are no better, and may hold an outdated certificate.
            self._require_accepted_certificates()
        raise error

    def _require_accepted_certificates(self) -> None:
        """Raises Unauthenticated if either side refuses the other's certificate.

        gRPC gives that the same status as an absent server, so this shakes hands once more.
        """
        folder, tls = self._folder, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.set_alpn_protocols(["h2"])
        host, port = folders.split_address(self._address)
        with suppress(OSError):  # Any other failure is an outage.
            tls.load_verify_locations(folder / self._server.authority)
            tls.load_cert_chain(folder / folders.CERTIFICATE, folder / folders.PRIVATE_KEY)
            try:
                with socket.create_connection((host.strip("[]"), port), _DIAGNOSIS_SECONDS) as tcp:
                    stream = tls.wrap_socket(tcp, server_hostname=self._server.tls_name)
            except ssl.SSLCertVerificationError:
                raise Unauthenticated(
                    f"{self.title} has a certificate that this folder does not trust: it has "
                    "expired, or is another server's or another deployment's"
                ) from None
            # In TLS 1.3 the server judges our certificate after the handshake has ended for us.
            # It then either sends its HTTP/2 settings, or hangs up.
            with stream, suppress(ConnectionError, ssl.SSLError):
                if stream.recv(1):
                    return
            raise Unauthenticated(
                f"{self.title} hung up on this folder's certificate: it is from another "
                "deployment, or of a role that this server does not answer"
            )

    def _diagnose(self, failure: grpc.RpcError, used: _Open[Stub]) -> tuple[VeilmatchError, bool]:
        """Returns the error and whether the connection was lost. It drops a lost or silent one."""
        self._require_not_closed()
        if error := statuses.reported(failure):
            return error, False
        lost = failure.code() is grpc.StatusCode.UNAVAILABLE
        if lost or failure.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            self._open = tuple(each for each in self._open if each is not used)
        return statuses.from_transport(failure, self.title), lost

    def close(self) -> None:
        self._closed, held, self._open = True, self._open, ()
        for each in held:
            if each.process == os.getpid():
                each.channel.close()
