"""Runs a gRPC server: mutual TLS, standard health and reflection, and a graceful stop."""

import gc
import signal
import threading
from collections.abc import Callable, Collection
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
from veilmatch_service.calls import guarded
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

GRACE_SECONDS = 20
_OPEN_FILES = 10_000
_OBJECTS_BETWEEN_COLLECTIONS_AT_START = 200_000  # Imports make many objects, and little garbage.


@dataclass(frozen=True)
class Service:
    descriptor: ServiceDescriptor
    register: Callable[[Any, grpc.Server], None]
    callers: Collection[Role]  # All from one authority, which is the only one trusted.
    max_request_bytes: int


class Server:
    """Takes its port when it is made, so that a taken port is reported before anything slow."""

    def __init__(self, folder: Path, settings: ServerSettings, service: Service) -> None:
        self._usual_collections = gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS_AT_START)
        allocator.tune()
        open_files.allow(_OPEN_FILES)
        certificates.check_own(folder)
        self._settings, self._service = settings, service
        options = {
            "grpc.so_reuseport": 0,  # Or a second server would silently share the port.
            "grpc.max_receive_message_length": service.max_request_bytes,
            "grpc.http2.min_ping_interval_without_data_ms": KEEPALIVE_MS // 2,
            "grpc.keepalive_time_ms": 2 * KEEPALIVE_MS,
            "grpc.server_handshake_timeout_ms": 1000 * SILENCE_SECONDS,
        }
        self._grpc = grpc.server(
            ThreadPoolExecutor(settings.max_calls, "call"),
            options=list(options.items()),
            maximum_concurrent_rpcs=settings.max_calls,
        )
        [authority] = {role.authority for role in service.callers}
        certificates.load(folder, authority)  # gRPC would report a bad one as a taken port.
        key, chain, trusted = (
            folders.read(folder, name)
            for name in (folders.PRIVATE_KEY, folders.CERTIFICATE, authority)
        )
        credentials = grpc.ssl_server_credentials([(key, chain)], trusted, require_client_auth=True)
        try:
            self._grpc.add_secure_port(settings.listen, credentials)
        except RuntimeError:
            raise folders.cannot_listen(settings.listen, folder) from None
        CERTIFICATE_EXPIRY.set(certificates.identity_in(chain).expires)
        if settings.metrics:
            serve_metrics(settings.metrics)
        self._health = health.HealthServicer()
        self.set_ready(False)

    def set_ready(self, ready: bool) -> None:
        response = health_pb2.HealthCheckResponse
        for name in ("", self._service.descriptor.full_name):
            self._health.set(name, response.SERVING if ready else response.NOT_SERVING)
        READY.set(ready)

    def run(self, servicer: object) -> None:
        """Serves until SIGTERM or SIGINT, then lets the calls in progress finish."""
        service, stop = self._service, threading.Event()
        methods = {
            m.name: guarded(m.name, getattr(servicer, m.name), service.callers, m.server_streaming)
            for m in service.descriptor.methods
        }
        service.register(SimpleNamespace(**methods), self._grpc)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._grpc)
        names = [service.descriptor.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._grpc)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.set())
        for warning in processor.warnings():
            log.warning(warning)
        gc.freeze()  # So that no call waits for a collection of all that was imported.
        gc.set_threshold(*self._usual_collections)
        self._grpc.start()
        log.info("serving", service=service.descriptor.name, address=self._settings.listen)
        while not stop.wait(0.2):  # Another thread may receive the signal, which wakes no wait.
            pass
        log.info("stopping")
        self._health.enter_graceful_shutdown()
        self._grpc.stop(GRACE_SECONDS).wait()
