"""Creates and changes galleries, and describes them."""

import dataclasses
import secrets
from collections.abc import Iterator

from sqlalchemy import Connection, insert, update

from veilmatch_core.errors import AlreadyExists, LimitExceeded
from veilmatch_core.names import checked_name
from veilmatch_core.parameters import Parameters
from veilmatch_core.schemes import scheme_for
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.operations import retention, weakening
from veilmatch_dbserver.settings import RATES, SEARCH, VERIFICATION, Settings, floors_to_json
from veilmatch_dbserver.storage import pages, revisions, templates
from veilmatch_dbserver.storage.outcomes import Settle, unrecorded
from veilmatch_dbserver.storage.schema import galleries
from veilmatch_dbserver.storage.store import Store
from veilmatch_proto.v1 import database_pb2 as pb

MAX_GALLERIES = 10_000


def _given(settings: pb.GallerySettings) -> weakening.Changes:
    return {field.name: value for field, value in settings.ListFields()}


def _columns(gallery: Gallery) -> dict[str, str]:
    return {"settings": gallery.settings.to_json(), "floors": floors_to_json(gallery.floors)}


def create(
    store: Store,
    parameters: Parameters,
    request: pb.CreateGalleryRequest,
    settle: Settle = unrecorded,
) -> Gallery:
    """Stores a new, empty gallery, whose floors lie just under the thresholds that it is given."""
    given = _given(request.settings)
    settings = Settings().changed(**given)
    gallery = Gallery(
        id=1 + secrets.randbits(52),  # Never used again, and exact as a JSON number.
        name=checked_name(request.name, "gallery name"),
        scheme=scheme_for(request.scheme, parameters, request.dim),
        model=checked_name(request.model, "model name") if request.HasField("model") else None,
        settings=settings,
        floors={name: settings.floor_under(name) for name in RATES},
    )
    gallery.check_calibration()
    if reason := weakening.strangers_passing(gallery, given):
        advice = f"{reason}, so create the gallery with a higher one. No call may lower it that far"
        raise weakening.refusal(advice, gallery, given)
    with revisions.changing(store.database) as (connection, _):
        existing = store.catalog.within(connection).galleries
        if gallery.name in existing:
            raise AlreadyExists(f"there is a gallery {gallery.name!r} already")
        if len(existing) >= MAX_GALLERIES:
            raise LimitExceeded(f"a deployment holds at most {MAX_GALLERIES:,} galleries")
        revisions.change_catalog(connection)
        pinned = {"scheme": request.scheme, "dim": request.dim, "model": gallery.model}
        row = {"id": gallery.id, "name": gallery.name, **pinned, **_columns(gallery)}
        connection.execute(insert(galleries), row)
        settle(connection, gallery)
    return gallery


def change(
    store: Store,
    connection: Connection,
    ref: pb.GalleryRef,
    settings: pb.GallerySettings,
    *,
    by_host: bool = False,
    erase_overdue: bool = False,
) -> Gallery:
    """Changes a gallery's settings in this writing transaction, and returns the gallery.

    Only the host may weaken one that holds templates. Enrolments take a revision too, so none can
    come between the count of templates and the change.
    """
    revisions.take(connection)
    before, changes = store.catalog.within(connection).gallery(ref.name, ref.id), _given(settings)
    after = dataclasses.replace(before, settings=before.settings.changed(**changes))
    after.check_calibration(before)
    held = templates.count(connection, before.id)
    if not by_host:
        if reason := weakening.strangers_passing(after, changes):
            raise weakening.refusal(f"{reason}, so no call may set one", after, changes)
        if held and (ways := [*weakening.weakenings(before, after, changes, held)]):
            reason = f"no call may weaken a gallery that holds templates, and {' and '.join(ways)}"
            raise weakening.refusal(reason, after, changes)
    if not erase_overdue:
        retention.refuse_sudden_erasure(connection, before, after)
    after = weakening.with_floors(after, changes, anew=by_host or not held, by_host=by_host)
    revisions.change_catalog(connection)
    connection.execute(update(galleries).filter_by(id=after.id).values(_columns(after)))
    return after


def prepare_for_templates(connection: Connection, gallery: Gallery, model: str) -> None:
    """Pins a gallery to the model that an enrolment names, and settles its floors.

    The pin keeps two models' templates from ever meeting. The caller has taken a revision.
    """
    gallery.check_model(model)
    pinned = gallery
    if gallery.is_narrowed_by(model or None):
        pinned = dataclasses.replace(gallery, model=checked_name(model, "model name"))
    is_empty = not templates.any_in(connection, gallery.id)
    floors = weakening.floors_at_enrolment(gallery, pinned, is_empty=is_empty)
    if (pinned.model, floors) != (gallery.model, gallery.floors):
        revisions.change_catalog(connection)
        changed = update(galleries).values(model=pinned.model, floors=floors_to_json(floors))
        connection.execute(changed.filter_by(id=gallery.id))


def describe(gallery: Gallery, counting: Connection | None = None) -> pb.Gallery:
    """Returns a gallery's message. With a connection, it has the size and what follows from it."""
    message = pb.Gallery(
        id=gallery.id,
        name=gallery.name,
        scheme=gallery.scheme.name,
        dim=gallery.scheme.dim,
        model=gallery.model,
        security=gallery.scheme.parameters.security,
        settings=pb.GallerySettings(**dataclasses.asdict(gallery.settings)),
        threshold_in_effect=gallery.cosine(gallery.threshold()),
        threshold_floor=gallery.lowest_cosine(VERIFICATION, 1),
    )
    if counting:
        message.size.subjects, message.size.templates = templates.sizes(counting, gallery.id)
        message.size.stored_bytes = pages.count(counting, gallery.id) * gallery.scheme.page_bytes
    follows_size = None in (gallery.settings.identify_threshold, gallery.floors[SEARCH].cosine)
    if gallery.searchable and (counting or not follows_size):
        in_effect = gallery.search_threshold(message.size.templates)
        message.identify_threshold_in_effect = gallery.cosine(in_effect)
        message.identify_threshold_floor = gallery.lowest_cosine(SEARCH, message.size.templates)
    return message


def subjects(store: Store, gallery: Gallery) -> Iterator[list[str]]:
    """Yields all subject ids of a gallery, a few thousand at a time."""
    after = b""
    while True:
        with store.database.reading() as connection:
            if not (found := templates.subjects_after(connection, gallery.id, after)):
                return
        yield list(found.values())
        after = max(found)
