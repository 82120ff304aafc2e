"""Key rotation. Each step can be repeated, so a rotation that broke off goes on where it was."""

from collections.abc import Iterator

from google.protobuf.empty_pb2 import Empty
from sqlalchemy import delete, insert, select

from veilmatch_core.errors import Unavailable, VeilmatchError
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.operations.current_key import make_current
from veilmatch_dbserver.operations.erasure import Eraser
from veilmatch_dbserver.operations.refresh import PAGES_AT_ONCE, refresh
from veilmatch_dbserver.storage import pages, revisions
from veilmatch_dbserver.storage.ledger import Kind
from veilmatch_dbserver.storage.schema import keys, retired_keys
from veilmatch_proto.v1.authentication_pb2 import DestroyKeyRequest, KeyId
from veilmatch_proto.v1.database_pb2 import RotationProgress


def awaiting_destruction(backend: Backend) -> list[str]:
    with backend.store.database.reading() as connection:
        return list(connection.scalars(select(retired_keys.c.id)))


def next_to_destroy(backend: Backend) -> str:
    """Returns the old key of a rotation that broke off, or else the current key."""
    key_ids = backend.store.catalog.now().key_ids
    return (*key_ids[1:], *awaiting_destruction(backend), key_ids[0])[0]


def rotate(backend: Backend, eraser: Eraser, old: str) -> Iterator[RotationProgress]:
    """Goes on until this key is destroyed, and never destroys another."""
    progress = RotationProgress(old_key_id=old)
    try:
        yield from _replace(backend, eraser, progress)
    except VeilmatchError:
        if old in backend.store.catalog.now().key_ids:  # Or another server was ahead of this one.
            raise
    progress.new_key_id = backend.store.catalog.now().key_ids[0]
    if old in awaiting_destruction(backend):
        _destroy(backend, old, progress.new_key_id)
    progress.finished = True
    yield progress


def _replace(
    backend: Backend, eraser: Eraser, progress: RotationProgress
) -> Iterator[RotationProgress]:
    """Gives the old key a successor unless it has one, and moves every page to that."""
    old, catalog = progress.old_key_id, backend.store.catalog.now()
    if catalog.key_ids == (old,):
        catalog = make_current(backend, _distribute(backend, old), after=catalog.key_ids)
    if old in catalog.key_ids[1:]:
        progress.new_key_id = catalog.key_ids[0]
        _distribute(backend, old, progress.new_key_id)  # A replica may have been added since.
        while not _retire(backend, old):
            yield from _move_pages(backend, old, progress)
            eraser.purge(changed=True)  # Deleted galleries have pages too.


def _distribute(backend: Backend, old: str, new: str | None = None) -> str:
    """Returns the next key's id, once every replica has it. None is made while one is away."""
    replicas = backend.authservers.replicas()
    lacking = [r for r in replicas if new not in r.ask(lambda stub: stub.ListKeys, Empty()).ids]
    if new and not lacking:
        return new
    sources = [replica for replica in replicas if not (new and replica in lacking)]
    if not sources:
        raise Unavailable(f"no authentication server holds key {new}; see `veilmatch keys import`")
    wrapped = sources[0].ask(lambda stub: stub.CreateSuccessor, KeyId(id=old))
    for replica in lacking:
        replica.ask(lambda stub: stub.InstallKey, wrapped)
    return wrapped.id


def _move_pages(
    backend: Backend, old: str, progress: RotationProgress
) -> Iterator[RotationProgress]:
    database, after = backend.store.database, 0
    with database.reading() as connection:
        progress.pages_done, progress.pages = 0, pages.count_under_key(connection, old)
    while True:
        yield progress
        with database.reading() as connection:
            if not (batch := pages.under_key(connection, old, after, 2 * PAGES_AT_ONCE)):
                stuck = [
                    page for page in pages.damaged(connection) if page.key_id == old and page.live
                ]
                break
        halves = (batch[:PAGES_AT_ONCE], batch[PAGES_AT_ONCE:])  # One for each server to work on.
        backend.pool.map(lambda half: refresh(backend, half), halves)
        after, progress.pages_done = (
            batch[-1].id,
            min(progress.pages, progress.pages_done + len(batch)),
        )
    for gallery in backend.store.catalog.now().galleries.values():
        if numbers := [page.number for page in stuck if page.gallery_id == gallery.id]:
            raise pages.damage(gallery.name, numbers)


def _retire(backend: Backend, old: str) -> bool:
    """False while a page still needs the key. From here on, none can."""
    with revisions.changing_catalog(backend.store.database) as connection:
        if pages.count_under_key(connection, old):
            return False
        if connection.execute(delete(keys).filter_by(id=old)).rowcount:
            connection.execute(insert(retired_keys).values(id=old))
    return True


def _destroy(backend: Backend, old: str, current: str) -> None:
    replicas, store = backend.authservers.replicas(), backend.store
    for replica in replicas:
        if current not in replica.ask(lambda stub: stub.ListKeys, Empty()).ids:
            raise Unavailable(
                f"{replica} lacks the new key; give it a copy with `veilmatch keys import`"
            )
    with revisions.changing(store.database) as (connection, _):
        store.ledger.record(connection, Kind.KEY, old)
    for replica in replicas:
        replica.ask(lambda stub: stub.DestroyKey, DestroyKeyRequest(id=old, current_id=current))
    with revisions.changing_catalog(store.database) as connection:
        connection.execute(delete(retired_keys).filter_by(id=old))
