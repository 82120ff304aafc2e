"""Puts the database server together from its parts, and runs it."""

from contextlib import ExitStack, closing
from pathlib import Path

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
from veilmatch_service import certificates
from veilmatch_service.serving import Server
from veilmatch_service.shared import SharedState


def run(server: Server, folder: Path, settings: DatabaseSettings, ray_address: str | None) -> None:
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
            memory = Memory(settings.threads, settings.memory_gigabytes)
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
        server.run(DatabaseService(backend, eraser, settings, expires, SharedState.alone()))
