"""Keys, galleries and clients: small tables that every call needs, read again when they change."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from veilmatch_core.errors import UnknownGallery, WrongKey
from veilmatch_core.parameters import Parameters, parameters_for
from veilmatch_core.schemes import scheme_for
from veilmatch_dbserver.client import Client
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.settings import Settings, floors_from_json
from veilmatch_dbserver.storage import schema
from veilmatch_dbserver.storage.database import Database
from veilmatch_dbserver.storage.prepared import Prepared

_revision = Prepared(select(schema.deployment.c.catalog_revision))
# `last_unique` changes without the catalog's revision, so it is no part of the catalog.
_GALLERIES = select(*(column for column in schema.galleries.c if column.name != "last_unique"))
_KEYS = select(schema.keys).order_by(schema.keys.c.revision.desc())


@dataclass(frozen=True)
class Catalog:
    revision: int
    key_ids: tuple[str, ...]  # The current key, then during a rotation the old one.
    parameters: Parameters | None  # None until the authentication server has been reached once.
    galleries: dict[str, Gallery]
    deleted_galleries: tuple[int, ...]  # Their rows have yet to be removed.
    clients: dict[str, Client]
    by_row: dict[tuple[object, ...], Gallery]  # So that the next catalog parses only what changed.

    def gallery(self, name: str, gallery_id: int = 0) -> Gallery:
        if name not in self.galleries:
            raise UnknownGallery(
                f"there is no gallery {name!r}; `veilmatch gallery list` shows them"
            )
        if gallery_id not in (0, self.galleries[name].id):
            raise UnknownGallery(f"gallery {name!r} was deleted and made anew; open it again")
        return self.galleries[name]

    def require_current(self, key_id: str) -> None:
        if key_id != self.key_ids[0]:
            raise WrongKey(
                f"the ciphertext is under key {key_id!r:.34}, and this deployment's is "
                f"{self.key_ids[0]}: fetch the public key again"
            )


def read(connection: Connection, before: Catalog | None = None) -> Catalog:
    [(revision,)] = _revision(connection)
    keys = connection.execute(_KEYS).all()
    parameters = parameters_for(keys[0].security) if keys else None
    rows = connection.execute(_GALLERIES).all()
    known, by_row = before.by_row if before else {}, {}
    for row in map(tuple, rows):
        gallery_id, name, scheme, dim, model, settings, floors, searched = row
        if name is not None and parameters is not None:
            by_row[row] = known.get(row) or Gallery(
                gallery_id,
                name,
                scheme_for(scheme, parameters, dim),
                model,
                Settings.from_json(settings),
                floors_from_json(floors),
                searched,
            )
    galleries = {gallery.name: gallery for gallery in by_row.values()}
    deleted = tuple(gallery_id for gallery_id, name, *_ in rows if name is None)
    clients = {row.id: Client.from_row(row) for row in connection.execute(select(schema.clients))}
    key_ids = tuple(key.id for key in keys)
    return Catalog(revision, key_ids, parameters, galleries, deleted, clients, by_row)


class CatalogCache:
    """Keeps the catalog, and checks its revision at each call, so that it follows any server."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._catalog: Catalog | None = None

    def now(self) -> Catalog:
        with self._database.reading() as connection:
            [(revision,)] = _revision(connection)
        catalog = self._catalog
        if catalog is None or catalog.revision != revision:
            with self._database.snapshot() as connection:
                catalog = self._catalog = read(connection, catalog)
        return catalog

    def within(self, connection: Connection) -> Catalog:
        """Returns the catalog as a writing transaction sees it, once that has taken a revision."""
        catalog = self._catalog
        if catalog is None or catalog.revision != _revision(connection)[0][0]:
            return read(connection, catalog)
        return catalog
