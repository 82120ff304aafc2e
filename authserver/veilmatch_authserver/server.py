"""Starts the authentication server."""

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from veilmatch_authserver.keys.store import KeyStore
from veilmatch_proto.v1 import authentication_pb2, authentication_pb2_grpc
from veilmatch_service.folders import Role
from veilmatch_service.observability import log
from veilmatch_service.serving import Server, Service
from veilmatch_service.settings import ServerSettings
from veilmatch_service.workers.supervisor import Supervisor
from veilmatch_service.workers.worker import Job, Worker

_SWEEP_SECONDS = 1

SERVICE = Service(
    authentication_pb2.DESCRIPTOR.services_by_name["Authentication"],
    authentication_pb2_grpc.add_AuthenticationServicer_to_server,
    callers=[Role.DBSERVER],
    max_request_bytes=256 << 20,
)


def serve(folder: Path, passphrase: str | None = None, workers: int = 1) -> None:
    """Serves from this folder until SIGTERM or SIGINT. The passphrase opens protected keys."""
    settings = ServerSettings.read(folder, Role.AUTHSERVER)
    log.info("loading kernels; the first start compiles them")
    if workers == 1:
        _answer_calls(Server(folder, settings, SERVICE), folder, passphrase)
        return
    supervisor = Supervisor(folder, settings, SERVICE, workers, partial(_work, passphrase))
    KeyStore(folder, passphrase).require_any()  # It keeps none: it only fails before they do.
    _load_service()  # Or each worker would compile the kernels.
    supervisor.set_ready(True)
    supervisor.run()


def _work(passphrase: str | None, job: Job) -> None:
    _answer_calls(Worker(job, SERVICE), job.folder, passphrase)


def _answer_calls(process: Server | Worker, folder: Path, passphrase: str | None) -> None:
    keys = KeyStore(folder, passphrase)
    keys.require_any()
    service = _load_service()(folder, keys)
    threading.Thread(target=_let_go_of_destroyed, args=(keys,), daemon=True).start()
    process.set_ready(True)
    process.run(service)


def _load_service() -> Callable[[Path, KeyStore], object]:
    from veilmatch_authserver.service import AuthenticationService

    return AuthenticationService


def _let_go_of_destroyed(keys: KeyStore) -> None:
    """Another worker may have destroyed a key, and this one may get no further call."""
    while True:
        time.sleep(_SWEEP_SECONDS)
        keys.forget_destroyed()
