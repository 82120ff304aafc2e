"""What only the database server's host can do: change a gallery in ways that no call may."""

from contextlib import closing
from pathlib import Path
from typing import Any

from veilmatch_core.names import checked_name
from veilmatch_dbserver.folder import DatabaseSettings
from veilmatch_dbserver.operations import galleries
from veilmatch_dbserver.storage import audit
from veilmatch_dbserver.storage.store import Store
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service.folders import Role


def update_gallery(
    folder: Path, name: str, *, erase_overdue: bool = False, **changes: Any
) -> pb.Gallery:
    """Changes a gallery through a database server's folder, whether or not that server runs.

    The changes are fields of GallerySettings in database.proto. Each changed threshold gets a new
    floor, and every database server follows from its next call. One transaction makes the change
    and its audit record.
    """
    ref = pb.GalleryRef(name=checked_name(name, "gallery name"))
    settings = pb.GallerySettings(**changes)
    shown = (f"{k}={'given' if k == 'calibration' else v}" for k, v in changes.items())
    event = audit.Event(audit.HOST, "update gallery", ref.name, outcome=" ".join(shown))
    store = Store.of(folder, DatabaseSettings.read(folder, Role.DBSERVER))
    with closing(store.database):
        store.prepare()
        with store.database.writing() as connection:
            gallery = galleries.change(
                store, connection, ref, settings, by_host=True, erase_overdue=erase_overdue
            )
            audit.record(connection, event)
            return galleries.describe(gallery, connection)
