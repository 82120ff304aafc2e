"""Starts the database server."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

from veilmatch_dbserver.folder import DatabaseSettings, lock_folder
from veilmatch_proto.v1 import database_pb2, database_pb2_grpc
from veilmatch_service import certificates
from veilmatch_service.folders import Role
from veilmatch_service.observability import log
from veilmatch_service.serving import Server, Service

SERVICE = Service(
    database_pb2.DESCRIPTOR.services_by_name["Database"],
    database_pb2_grpc.add_DatabaseServicer_to_server,
    callers=[Role.ADMIN, Role.CLIENT],
    max_request_bytes=16 << 20,
)


def serve(folder: Path, ray_address: str | None = None) -> None:
    os.umask(0o077)
    settings = DatabaseSettings.read(folder, Role.DBSERVER)
    server = Server(folder, settings, SERVICE)
    log.info("loading kernels; the first start compiles them")
    from veilmatch_dbserver.authservers import AuthServers
    from veilmatch_dbserver.backend import Backend
    from veilmatch_dbserver.index.cache import BlockCache
    from veilmatch_dbserver.index.shard import Shard
    from veilmatch_dbserver.keyring import Keyring
    from veilmatch_dbserver.maintenance import Maintenance
    from veilmatch_dbserver.operations.erasure import Eraser
    from veilmatch_dbserver.service import DatabaseService
    from veilmatch_dbserver.storage.store import Store
    from veilmatch_dbserver.threads import background_pool

    with ExitStack() as stack:
        stack.callback(lock_folder(folder).release)
        store = Store.of(folder, settings)
        stack.callback(store.database.close)
        store.prepare()
        authservers = stack.enter_context(closing(AuthServers(folder, settings.authservers)))
        keyring = Keyring(folder, authservers)
        index = Shard(
            store.database, keyring.evaluator, BlockCache(folder / settings.cache), settings.threads
        )
        stack.callback(index.close)
        pool = background_pool(settings.threads + len(settings.authservers), "exchange")
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        backend = Backend(store, authservers, keyring, index, pool)
        eraser, expires = Eraser(backend), certificates.identity_of(folder).expires
        maintenance = Maintenance(backend, eraser, server.set_ready, settings.audit_days)
        maintenance.start()
        stack.callback(maintenance.stop)
        server.run(DatabaseService(backend, eraser, settings.threads, settings.max_calls, expires))
