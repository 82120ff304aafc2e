"""Whether calls can be served, and what an operator should know."""

import datetime
import time
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from google.protobuf.empty_pb2 import Empty

from veilmatch_core.errors import VeilmatchError
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.client import State
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.operations.current_key import with_first_key
from veilmatch_dbserver.operations.erasure import Eraser
from veilmatch_dbserver.operations.rotation import awaiting_destruction
from veilmatch_dbserver.settings import SEARCH, VERIFICATION
from veilmatch_dbserver.storage import pages, templates
from veilmatch_dbserver.storage.catalog import Catalog
from veilmatch_dbserver.storage.database import Database
from veilmatch_proto.v1.database_pb2 import Status
from veilmatch_service import processor
from veilmatch_service.certificates import WARNING_DAYS
from veilmatch_service.shared import SharedState

_PING_SECONDS = 3
_MOST_DAMAGE_LISTED = 100
_LOW_DISK_BYTES = 256 << 20
_VERSION = version("veilmatch")


def expiry_warnings(holder: str, expires: int) -> list[str]:
    if expires > time.time() + WARNING_DAYS * 86400:
        return []
    day = datetime.datetime.fromtimestamp(expires, datetime.UTC).date()
    return [f"the certificate of {holder} expires on {day}; renew it with `veilmatch renew`"]


def readiness(backend: Backend) -> Status:
    """Returns a status that is ready if the database answers and a replica holds its keys."""
    status, faults = Status(version=_VERSION), []
    try:
        catalog = with_first_key(backend, backend.store.catalog.now())
    except VeilmatchError as error:
        status.problems.append(str(error))
        return status
    assert catalog.parameters is not None
    status.key_id, status.security = catalog.key_ids[0], catalog.parameters.security
    replicas = backend.authservers.replicas()
    for replica in replicas:
        try:
            held = replica.ask(lambda stub: stub.ListKeys, Empty(), _PING_SECONDS)
            status.warnings.extend(expiry_warnings(str(replica), held.certificate_expires))
            needed = backend.store.catalog.now().key_ids  # A rotation may have ended meanwhile.
            if missing := set(catalog.key_ids).intersection(needed).difference(held.ids):
                faults.append(f"{replica} lacks key {min(missing)}; see `veilmatch keys import`")
            status.warnings.extend(
                f"{replica} holds key {key_id}, which no template needs"
                for key_id in held.ids
                if key_id not in (*catalog.key_ids, *needed)
            )
        except VeilmatchError as error:
            faults.append(str(error))
    (status.problems if len(faults) == len(replicas) else status.warnings).extend(faults)
    return status


def add_workers(shared: SharedState, status: Status) -> None:
    """Adds what is wrong with the workers, if the server has any."""
    of_all = f"of the database server's {shared.workers} workers"
    if missing := shared.workers - shared.serving_workers():
        status.warnings.append(f"{missing} {of_all} must be replaced; the others take the calls")
    if (unready := shared.unready_workers()) and not status.problems:
        status.problems.append(f"{unready} {of_all} cannot answer yet; see its log")


def floor_warnings(database: Database, galleries: Iterable[Gallery]) -> Iterator[str]:
    """Yields a warning for each threshold that a floor holds above what its settings ask for."""
    for gallery in galleries:
        sizes = {VERIFICATION: 1}
        # Without a model's floor, a search meets one only while its gallery is still tiny.
        if gallery.searchable and gallery.model_floor > -1:
            with database.reading() as connection:
                sizes[SEARCH] = templates.count(connection, gallery.id)
        for name, size in sizes.items():
            if (asked := gallery.asked(name, size)) < (floor := gallery.in_effect(name, size)):
                yield (
                    f"the {name} of gallery {gallery.name!r} is {gallery.cosine(asked):g}, which "
                    f"strangers pass, so the floor of {gallery.cosine(floor):g} applies"
                )


def add_details(backend: Backend, eraser: Eraser, catalog: Catalog, status: Status) -> None:
    """Adds what only an administrator of all galleries may know."""
    status.shards.extend(backend.index.status())
    status.warnings.extend(backend.index.warnings(_index_bytes(backend.store.database, catalog)))
    status.warnings.extend(processor.warnings())
    status.rotating = len(catalog.key_ids) > 1 or bool(awaiting_destruction(backend))
    if status.rotating:
        status.warnings.append(
            "a key rotation is not finished; if it broke off, run `veilmatch rotate-key`"
        )
    for client in catalog.clients.values():
        if client.state is State.SUSPENDED:
            status.warnings.append(f"client {client.name!r} is suspended")
        if client.state is not State.REVOKED:
            status.warnings.extend(
                expiry_warnings(f"client {client.name!r}", client.certificate_expires)
            )
    status.warnings.extend(_storage_warnings(backend.store.database, eraser, catalog))


def _index_bytes(database: Database, catalog: Catalog) -> int:
    """Returns the size that the index has once every gallery that can be searched has been."""
    indexable = (gallery for gallery in catalog.galleries.values() if gallery.indexable)
    with database.reading() as connection:
        return sum(pages.count(connection, g.id) * g.scheme.page_bytes for g in indexable)


def _storage_warnings(database: Database, eraser: Eraser, catalog: Catalog) -> list[str]:
    warnings, galleries = [], {gallery.id: gallery for gallery in catalog.galleries.values()}
    if (free := database.free_bytes()) is not None and free < _LOW_DISK_BYTES:
        warnings.append(f"the database's disk has only {free / 1e6:.0f} MB free")
    if eraser.held_up or catalog.deleted_galleries:
        warnings.append("erased data is not purged yet; a long read, such as a backup, delays that")
    with database.reading() as connection:
        if waiting := pages.count_to_scrub(connection):
            warnings.append(f"{waiting} pages still hold erased templates, which match no more")
        for page in pages.damaged(connection)[:_MOST_DAMAGE_LISTED]:
            if gallery := galleries.get(page.gallery_id):
                lanes = gallery.scheme.lanes
                numbers = range(page.number * lanes, (page.number + 1) * lanes)
                tenants = templates.in_lanes(connection, gallery.id, numbers)
                held = sorted({name for _, name in tenants.values()})
                warnings.append(
                    f"page {page.number} of gallery {gallery.name!r} is damaged; it holds {held}"
                )
    return warnings
