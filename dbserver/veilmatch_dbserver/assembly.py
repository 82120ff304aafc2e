"""Puts the database server together from its parts, and runs it.

With workers, the main process is put together like a server without any. It alone holds the index,
purges, does the chores and limits searches, so none of that is multiplied or has to be shared.
"""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import NoReturn, cast

from prometheus_client import REGISTRY

from veilmatch_dbserver.authservers import AuthServers
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.cluster import open_cluster
from veilmatch_dbserver.folder import DatabaseSettings, lock_folder
from veilmatch_dbserver.index.cache import BlockCache
from veilmatch_dbserver.index.interface import Index
from veilmatch_dbserver.index.shard import Shard
from veilmatch_dbserver.keyring import Keyring
from veilmatch_dbserver.maintenance import Maintenance
from veilmatch_dbserver.memory import Memory
from veilmatch_dbserver.metrics import StoredMetrics
from veilmatch_dbserver.operations.erasure import Eraser
from veilmatch_dbserver.service import DatabaseService
from veilmatch_dbserver.storage import space
from veilmatch_dbserver.storage.store import Store
from veilmatch_dbserver.threads import BackgroundPool
from veilmatch_proto.v1.database_pb2_grpc import DatabaseStub
from veilmatch_service import certificates
from veilmatch_service.serving import Server
from veilmatch_service.workers.supervisor import Supervisor
from veilmatch_service.workers.worker import Worker

# A worker answers these itself, and relays all other calls. None of them may search or erase.
_WORKERS_CALLS = (
    "Verify",
    "IssueChallenge",
    "Import",
    "FindNewTemplates",
    "GetSealingKey",
    "GetPublicKey",
)


def run(
    server: Server | Supervisor, folder: Path, settings: DatabaseSettings, ray_address: str | None
) -> None:
    with ExitStack() as stack:
        stack.callback(lock_folder(folder).release)
        store = Store.of(folder, settings)
        stack.callback(store.database.close)
        store.prepare()
        space.make_shrinkable(store.database)
        REGISTRY.register(StoredMetrics(store))
        authservers = stack.enter_context(closing(AuthServers(folder, settings.authservers)))
        keyring, cache = Keyring(folder, authservers), BlockCache(folder / settings.cache)
        index: Index
        if ray_address is None:
            memory = Memory(settings.threads, settings.memory_gigabytes, server.worker_ids)
            index = Shard(store.database, keyring.evaluator, cache, memory.threads, memory)
            stack.callback(index.close)
            exchanges = settings.threads + len(settings.authservers)
        else:
            index = stack.enter_context(open_cluster(ray_address, settings.ray, store, keyring))
            cache.drop_galleries(lambda _: True)  # No erasure would reach it from now on.
            exchanges = settings.ray.exchanges * len(settings.authservers)
        pool = BackgroundPool(exchanges, "exchange")
        stack.callback(pool.close)
        backend = Backend(store, authservers, keyring, index, pool)
        eraser, expires = Eraser(backend), certificates.identity_of(folder).expires
        maintenance = Maintenance(backend, eraser, server.set_ready, settings.audit_days)
        maintenance.start()
        stack.callback(maintenance.stop)
        server.run(DatabaseService(backend, eraser, settings, expires, server.shared))


class _NoIndex:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError("only the main process holds the index")


def run_worker(worker: Worker, folder: Path, settings: DatabaseSettings) -> None:
    """The main process has locked the folder, and prepared the database."""
    with ExitStack() as stack:
        store = Store.of(folder, settings)
        stack.callback(store.database.close)
        authservers = stack.enter_context(closing(AuthServers(folder, settings.authservers)))
        pool = BackgroundPool(settings.threads + len(settings.authservers), "exchange")
        stack.callback(pool.close)
        keyring, index = Keyring(folder, authservers), cast(Index, _NoIndex())
        backend = Backend(store, authservers, keyring, index, pool)
        eraser, expires = Eraser(backend), certificates.identity_of(folder).expires
        maintenance = Maintenance(backend, eraser, worker.set_ready, settings.audit_days)
        maintenance.start_in_worker()
        stack.callback(maintenance.stop)
        service = DatabaseService(backend, eraser, settings, expires, worker.shared)
        worker.run(service, **worker.relayed_methods(DatabaseStub, all_but=_WORKERS_CALLS))
