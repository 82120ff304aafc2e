"""Which key the database has its clients encrypt under."""

from google.protobuf.empty_pb2 import Empty
from sqlalchemy import insert

from veilmatch_core.errors import Unavailable
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.storage import revisions
from veilmatch_dbserver.storage.catalog import Catalog
from veilmatch_dbserver.storage.schema import keys


def with_first_key(backend: Backend, catalog: Catalog) -> Catalog:
    """A new database takes the authentication server's newest key."""
    if catalog.key_ids:
        return catalog
    if not (held := backend.authservers.ask(lambda stub: stub.ListKeys, Empty()).ids):
        raise Unavailable("the authentication server holds no key")
    return make_current(backend, held[-1], after=())


def make_current(backend: Backend, key_id: str, after: tuple[str, ...]) -> Catalog:
    """Changes nothing if another server has changed the keys first."""
    security = backend.keyring.evaluator(key_id).public_key.parameters.security
    with revisions.changing(backend.store.database) as (connection, _):
        if backend.store.catalog.within(connection).key_ids == after:
            revision = revisions.change_catalog(connection)
            connection.execute(insert(keys).values(id=key_id, security=security, revision=revision))
    return backend.store.catalog.now()
