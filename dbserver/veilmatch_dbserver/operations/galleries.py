"""Creates and changes galleries, and describes them."""

import dataclasses
import secrets
from collections.abc import Iterator

from sqlalchemy import insert, update

from veilmatch_core.errors import AlreadyExists, LimitExceeded
from veilmatch_core.names import checked_name
from veilmatch_core.parameters import Parameters
from veilmatch_core.schemes import scheme_for
from veilmatch_dbserver.gallery import Gallery, Settings
from veilmatch_dbserver.storage import pages, revisions, templates
from veilmatch_dbserver.storage.schema import galleries
from veilmatch_dbserver.storage.store import Store
from veilmatch_proto.v1 import database_pb2 as pb

MAX_GALLERIES = 10_000


def _changed(settings: Settings, changes: pb.GallerySettings) -> Settings:
    return settings.changed(**{field.name: value for field, value in changes.ListFields()})


def create(store: Store, parameters: Parameters, request: pb.CreateGalleryRequest) -> Gallery:
    gallery = Gallery(
        id=1 + secrets.randbits(52),  # Never used again, and exact as a JSON number.
        name=checked_name(request.name, "gallery name"),
        scheme=scheme_for(request.scheme, parameters, request.dim),
        model=checked_name(request.model, "model name") if request.HasField("model") else None,
        settings=_changed(Settings(), request.settings),
    )
    gallery.check_calibration()
    with store.database.writing() as connection:
        revisions.take(connection)
        existing = store.catalog.within(connection).galleries
        if gallery.name in existing:
            raise AlreadyExists(f"there is a gallery {gallery.name!r} already")
        if len(existing) >= MAX_GALLERIES:
            raise LimitExceeded(f"a deployment holds at most {MAX_GALLERIES:,} galleries")
        revisions.change_catalog(connection)
        pinned = {"scheme": request.scheme, "dim": request.dim, "model": gallery.model}
        row = {
            "id": gallery.id,
            "name": gallery.name,
            "settings": gallery.settings.to_json(),
            **pinned,
        }
        connection.execute(insert(galleries), row)
    return gallery


def change(store: Store, gallery: Gallery, changes: pb.GallerySettings) -> Gallery:
    with store.database.writing() as connection:
        revisions.take(connection)
        before = store.catalog.within(connection).gallery(gallery.name, gallery.id)
        after = dataclasses.replace(before, settings=_changed(before.settings, changes))
        after.check_calibration(before)
        revisions.change_catalog(connection)
        connection.execute(
            update(galleries).filter_by(id=after.id).values(settings=after.settings.to_json())
        )
    return after


def describe(store: Store, gallery: Gallery, *, count: bool = False) -> pb.Gallery:
    message = pb.Gallery(
        id=gallery.id,
        name=gallery.name,
        scheme=gallery.scheme.name,
        dim=gallery.scheme.dim,
        model=gallery.model,
        security=gallery.scheme.parameters.security,
        settings=pb.GallerySettings(**dataclasses.asdict(gallery.settings)),
    )
    if count:
        with store.database.snapshot() as connection:
            message.size.subjects, message.size.templates = templates.sizes(connection, gallery.id)
            message.size.stored_bytes = (
                pages.count(connection, gallery.id) * gallery.scheme.page_bytes
            )
    return message


def subjects(store: Store, gallery: Gallery) -> Iterator[list[str]]:
    after = b""
    while True:
        with store.database.reading() as connection:
            if not (found := templates.subjects_after(connection, gallery.id, after)):
                return
        yield list(found.values())
        after = max(found)
