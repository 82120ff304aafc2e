"""Keys, galleries and clients: small tables that every call needs, read again when they change."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from veilmatch_core.errors import UnknownGallery, WrongKey
from veilmatch_core.parameters import Parameters, parameters_for
from veilmatch_core.schemes import scheme_for
from veilmatch_dbserver.access.client import Client
from veilmatch_dbserver.gallery import Gallery, Settings
from veilmatch_dbserver.storage import schema
from veilmatch_dbserver.storage.database import Database

_REVISION = select(schema.deployment.c.catalog_revision)
_KEYS = select(schema.keys).order_by(schema.keys.c.revision.desc())


@dataclass(frozen=True)
class Catalog:
    revision: int
    key_ids: tuple[str, ...]  # The current key, then during a rotation the old one.
    parameters: Parameters | None  # None until the authentication server has been reached once.
    galleries: dict[str, Gallery]
    deleted_galleries: tuple[int, ...]  # Their rows have yet to be removed.
    clients: dict[str, Client]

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


def read(connection: Connection) -> Catalog:
    revision = connection.execute(_REVISION).scalar_one()
    keys = connection.execute(_KEYS).all()
    parameters = parameters_for(keys[0].security) if keys else None
    rows = connection.execute(select(schema.galleries)).all()
    galleries = {
        row.name: Gallery(
            row.id,
            row.name,
            scheme_for(row.scheme, parameters, row.dim),
            row.model,
            Settings.from_json(row.settings),
        )
        for row in rows
        if row.name is not None and parameters is not None
    }
    deleted = tuple(row.id for row in rows if row.name is None)
    clients = {row.id: Client.from_row(row) for row in connection.execute(select(schema.clients))}
    return Catalog(revision, tuple(key.id for key in keys), parameters, galleries, deleted, clients)


class CatalogCache:
    """One small query for each call, so that any server's change holds for the very next one."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._catalog: Catalog | None = None

    def now(self) -> Catalog:
        with self._database.reading() as connection:
            revision = connection.execute(_REVISION).scalar_one()
        catalog = self._catalog
        if catalog is None or catalog.revision != revision:
            with self._database.snapshot() as connection:
                catalog = self._catalog = read(connection)
        return catalog

    def within(self, connection: Connection) -> Catalog:
        """As a writing transaction sees it, once that has taken its revision."""
        catalog = self._catalog
        if catalog is None or catalog.revision != connection.execute(_REVISION).scalar_one():
            return read(connection)
        return catalog
