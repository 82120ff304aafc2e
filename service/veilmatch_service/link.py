"""A connection to a server over mutual TLS, safe across threads, that outlives its restarts."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import grpc

from veilmatch_core.errors import ConfigError, Unavailable
from veilmatch_service import certificates, folders, statuses
from veilmatch_service.folders import Role

Stub = TypeVar("Stub")
T = TypeVar("T")

MAX_REPLY_BYTES = 64 << 20
KEEPALIVE_MS = 30_000
_TITLES = {Role.AUTHSERVER: "the authentication server", Role.DBSERVER: "the database server"}


class Link(Generic[Stub]):
    def __init__(
        self, folder: Path, server: Role, address: str, stub_type: Callable[[grpc.Channel], Stub]
    ) -> None:
        folders.split_address(address)
        self.title = f"{_TITLES[server]} at {address}"
        self._folder, self._server, self._address = folder, server, address
        self._stub_type, self._process, self._closed = stub_type, os.getpid(), False
        self._connect()

    def _connect(self) -> None:
        certificates.check_own(self._folder)
        files = (self._server.authority, folders.PRIVATE_KEY, folders.CERTIFICATE)
        credentials = grpc.ssl_channel_credentials(*(folders.read(self._folder, f) for f in files))
        options = {
            "grpc.ssl_target_name_override": self._server.tls_name,
            "grpc.max_receive_message_length": MAX_REPLY_BYTES,
            "grpc.keepalive_time_ms": KEEPALIVE_MS,
            "grpc.keepalive_timeout_ms": KEEPALIVE_MS,
            "grpc.min_reconnect_backoff_ms": 5_000,  # Which is the time allowed for connecting.
            "grpc.use_local_subchannel_pool": 1,  # Or a new channel inherits the old one's backoff.
            "grpc.enable_retries": 0,
            "grpc.enable_http_proxy": 0,
        }
        self._channel = grpc.secure_channel(self._address, credentials, list(options.items()))
        self._stub = self._stub_type(self._channel)

    def call(self, action: Callable[[Stub], T], *, again: bool = True) -> T:
        """Runs the action, and once more on a new connection if the old one was lost."""
        if self._closed:
            raise Unavailable(f"the connection to {self.title} was closed")
        if os.getpid() != self._process:
            raise ConfigError("a connection cannot cross a fork; connect in the new process")
        stub = self._stub
        try:
            return action(stub)
        except grpc.RpcError as failure:
            error = statuses.reported(failure)
            lost = error is None and failure.code() is grpc.StatusCode.UNAVAILABLE
            error = error or statuses.from_transport(failure, self.title)
        if not (lost and again):
            raise error
        if stub is self._stub:  # The old channel closes when the last call on it has ended.
            self._connect()
        return self.call(action, again=False)

    def close(self) -> None:
        self._closed = True
        self._channel.close()
