"""Runs a gRPC server: mutual TLS, standard health and reflection, and a graceful stop."""

import gc
import os
import select
import signal
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from veilmatch_service import allocator, certificates, folders, open_files, processor
from veilmatch_service.calls import Context, guarded
from veilmatch_service.folders import Role
from veilmatch_service.link import KEEPALIVE_MS
from veilmatch_service.observability import (
    CERTIFICATE_EXPIRY,
    READY,
    SILENCE_SECONDS,
    log,
    serve_metrics,
)
from veilmatch_service.settings import ServerSettings
from veilmatch_service.shared import SharedState

Method = Callable[[Any, Context], Any]

GRACE_SECONDS = 20
_TICK_SECONDS = 0.1
_OPEN_FILES = 10_000
_OBJECTS_BETWEEN_COLLECTIONS_AT_START = 200_000  # Imports make many objects, and little garbage.


@dataclass(frozen=True)
class Service:
    descriptor: ServiceDescriptor
    register: Callable[[Any, grpc.Server], None]
    callers: Collection[Role]  # All from one authority, which is the only one trusted.
    max_request_bytes: int

    def guarded_methods(self, servicer: object) -> dict[str, Method]:
        return {
            m.name: guarded(m.name, getattr(servicer, m.name), self.callers, m.server_streaming)
            for m in self.descriptor.methods
        }


class Listener:
    """One service on one address. It takes the address when it is made."""

    def __init__(
        self, folder: Path, address: str, service: Service, max_calls: int, *, shares: bool = False
    ) -> None:
        self._service = service
        options = {
            "grpc.so_reuseport": int(shares),  # Or a second server would silently share the port.
            "grpc.max_receive_message_length": service.max_request_bytes,
            "grpc.http2.min_ping_interval_without_data_ms": KEEPALIVE_MS // 2,
            "grpc.keepalive_time_ms": 2 * KEEPALIVE_MS,
            "grpc.server_handshake_timeout_ms": 1000 * SILENCE_SECONDS,
        }
        self.grpc = grpc.server(
            ThreadPoolExecutor(max_calls, "call"),
            options=list(options.items()),
            maximum_concurrent_rpcs=max_calls,
        )
        [authority] = {role.authority for role in service.callers}
        certificates.load(folder, authority)  # gRPC would report a bad one as a taken port.
        key, chain, trusted = (
            folders.read(folder, name)
            for name in (folders.PRIVATE_KEY, folders.CERTIFICATE, authority)
        )
        credentials = grpc.ssl_server_credentials([(key, chain)], trusted, require_client_auth=True)
        try:
            self.grpc.add_secure_port(address, credentials)
        except RuntimeError:
            raise folders.cannot_listen(address, folder) from None
        self._health = health.HealthServicer()
        self._is_healthy: bool | None = None
        self.set_healthy(False)

    def set_healthy(self, is_healthy: bool) -> None:
        if is_healthy is not self._is_healthy:  # Each change is sent to whoever watches.
            self._is_healthy, response = is_healthy, health_pb2.HealthCheckResponse
            for name in ("", self._service.descriptor.full_name):
                self._health.set(name, response.SERVING if is_healthy else response.NOT_SERVING)

    def start(self, methods: Mapping[str, Method]) -> None:
        self._service.register(SimpleNamespace(**methods), self.grpc)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.grpc)
        names = [self._service.descriptor.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self.grpc)
        self.grpc.start()

    def stop(self) -> None:
        """Takes no new calls, and lets those in progress finish."""
        self._health.enter_graceful_shutdown()
        self.grpc.stop(GRACE_SECONDS).wait()


class Process:
    """One process of a server. Make it before anything slow is imported."""

    shared: SharedState

    def __init__(self, folder: Path, settings: ServerSettings, service: Service) -> None:
        self._usual_collections = gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS_AT_START)
        allocator.tune()
        open_files.allow(_OPEN_FILES)
        certificates.check_own(folder)
        CERTIFICATE_EXPIRY.set(certificates.identity_of(folder).expires)
        self._folder, self._settings, self._service = folder, settings, service
        # A signal's handler can interrupt a wait, where an Event would deadlock on its own lock.
        self._stop_heard, self._stop_told = os.pipe()

    def set_ready(self, ready: bool) -> None:
        """Says whether this process could answer calls now."""
        self.shared.set_ready(ready)

    def worker_ids(self) -> list[int]:
        """Returns the system's ids of the processes that this one has started."""
        return []

    def _finish_loading(self) -> None:
        """From here on, SIGTERM and SIGINT ask for a graceful stop."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: os.write(self._stop_told, b"!"))
        gc.freeze()  # So that no call waits for a collection of all that was imported.
        gc.set_threshold(*self._usual_collections)

    def _goes_on(self, seconds: float = _TICK_SECONDS) -> bool:
        """Waits a moment, since another thread may receive the signal, which wakes no wait."""
        return not select.select([self._stop_heard], [], [], seconds)[0]

    def _announce(self, **details: object) -> None:
        for warning in processor.warnings():
            log.warning(warning)
        name = self._service.descriptor.name
        log.info("serving", service=name, address=self._settings.listen, **details)


class Server(Process):
    """A server of one process. It takes its port at once, so that a taken one is reported early."""

    def __init__(self, folder: Path, settings: ServerSettings, service: Service) -> None:
        super().__init__(folder, settings, service)
        self.shared = SharedState.alone()
        self._listener = Listener(folder, settings.listen, service, settings.max_calls)
        if settings.metrics:
            serve_metrics(settings.metrics)

    def set_ready(self, ready: bool) -> None:
        self._listener.set_healthy(ready)
        READY.set(ready)

    def run(self, servicer: object) -> None:
        """Serves until SIGTERM or SIGINT, then lets the calls in progress finish."""
        self._finish_loading()
        self._listener.start(self._service.guarded_methods(servicer))
        self._announce()
        while self._goes_on():
            pass
        log.info("stopping")
        self._listener.stop()
