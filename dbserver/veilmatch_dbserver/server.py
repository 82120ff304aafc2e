"""Starts the database server."""

import os
from pathlib import Path

from veilmatch_dbserver.folder import DatabaseSettings
from veilmatch_proto.v1 import database_pb2, database_pb2_grpc
from veilmatch_service.folders import Role
from veilmatch_service.link import MAX_CLIENT_REQUEST_BYTES
from veilmatch_service.observability import log
from veilmatch_service.serving import Server, Service
from veilmatch_service.workers.supervisor import Supervisor
from veilmatch_service.workers.worker import Job, Worker

SERVICE = Service(
    database_pb2.DESCRIPTOR.services_by_name["Database"],
    database_pb2_grpc.add_DatabaseServicer_to_server,
    callers=[Role.ADMIN, Role.CLIENT],
    max_request_bytes=MAX_CLIENT_REQUEST_BYTES,
)


def serve(folder: Path, ray_address: str | None = None, workers: int = 1) -> None:
    """Serves from this folder until SIGTERM or SIGINT."""
    os.umask(0o077)
    settings = DatabaseSettings.read(folder, Role.DBSERVER)
    server = (
        Server(folder, settings, SERVICE)
        if workers == 1
        else Supervisor(folder, settings, SERVICE, workers, work)
    )
    log.info("loading kernels; the first start compiles them")
    from veilmatch_dbserver import assembly  # After the port is taken, since it is slow.

    assembly.run(server, folder, settings, ray_address)


def work(job: Job) -> None:
    """Runs one worker."""
    worker = Worker(job, SERVICE)
    from veilmatch_dbserver import assembly

    assert isinstance(job.settings, DatabaseSettings)
    assembly.run_worker(worker, job.folder, job.settings)
