"""Enrolment of one admitted template, and the import of whole pages of them."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from sqlalchemy import Connection

from veilmatch_core.errors import AlreadyExists, InvalidArgument, LimitExceeded
from veilmatch_core.names import MAX_TEMPLATES_PER_SUBJECT
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.matching.matcher import Matcher
from veilmatch_dbserver.matching.samples import Sample, SealedSample
from veilmatch_dbserver.operations import galleries, replacement
from veilmatch_dbserver.operations.conditions import Condition
from veilmatch_dbserver.operations.replacement import Replaced
from veilmatch_dbserver.page import Page
from veilmatch_dbserver.storage import attempts, pages, revisions, templates, tombstones
from veilmatch_dbserver.storage.outcomes import Settle, unrecorded
from veilmatch_dbserver.storage.templates import Template


class Skip(Enum):
    """Which of the templates that were erased are not stored again."""

    NONE = auto()
    SAME_TEMPLATE = auto()  # Those with the id of an erased one, as in a repeated enrolment.
    SAME_SUBJECT = auto()  # Also any of a subject who was erased, as in an old import.


class Accepted(NamedTuple):
    """What becomes of a request's templates, by index. The others are stored already."""

    new: dict[int, Template]
    erased: list[int]
    replaced: Replaced = Replaced()
    too_early: bool = False  # The template that they must follow is missing, so none is stored.


class _Unchecked(Exception):
    """It rolls back an enrolment, one of whose conditions must be checked first."""

    def __init__(self, condition: Condition) -> None:
        self.condition = condition


def enrol(
    backend: Backend,
    gallery: Gallery,
    template: Template,
    sample: Sample,
    model: str = "",
    skip: Skip = Skip.SAME_TEMPLATE,
    settle: Settle = unrecorded,
    *,
    conditions: Sequence[Condition] = (),
    replace: bool = False,
) -> None:
    """Admits the sample and stores it in a free lane. On return the template is on disk.

    A condition is checked only for a template that would otherwise be stored, so that no caller
    learns that one holds without enrolling the face.
    """
    matcher, key_id, store = backend.matcher(gallery), sample.key_id, backend.store
    ciphertext = sample.as_template(matcher)

    def commit(connection: Connection) -> None:
        revision = revisions.take(connection)
        accepted = _accept(backend, connection, gallery, key_id, model, [template], skip, replace)
        if accepted.new:
            for condition in conditions:
                if not condition.stands(connection):
                    raise _Unchecked(condition)
                condition.note_enrolment(connection, revision)
            [place] = fill_free_lanes(connection, matcher, gallery, key_id, [ciphertext], revision)
            templates.add(connection, gallery.id, {place: template}, revision)
            if replace:
                # A search under way may lose the old template and not have scanned the new one. It
                # looks at moved templates apart, so the new one counts as moved.
                templates.move(connection, gallery.id, [(place, place)], revision)
                replaced = replacement.erase_others(store, connection, gallery, template, revision)
                accepted = accepted._replace(replaced=replaced)
        settle(connection, accepted)

    while True:
        try:
            with store.database.writing() as connection:
                return commit(connection)
        except _Unchecked as unchecked:
            condition = unchecked.condition
        backend.caller.require_waiting()
        condition.check()


def fill_free_lanes(
    connection: Connection,
    matcher: Matcher[Any, Any],
    gallery: Gallery,
    key_id: str,
    ciphertexts: Sequence[bytes],
    revision: int,
) -> list[int]:
    """Puts encrypted templates into the first free lanes, or new pages, and returns the lanes."""
    places: list[int] = []
    while len(places) < len(ciphertexts):
        stored = pages.first_with_room(connection, gallery.id, key_id)
        if stored and not stored.intact:
            pages.mark_damaged(connection, gallery.id, [stored.number])
            continue
        if (page := stored) is None:
            page_id, number = revisions.take(connection), pages.count(connection, gallery.id)
            page = _empty_page(gallery, page_id, number, key_id, revision)
        body, filled = page.body, 0
        for lane, ciphertext in zip(page.free_lanes, ciphertexts[len(places) :], strict=False):
            body, filled = matcher.with_template(body, lane, ciphertext), filled | 1 << lane
            places.append(page.number * gallery.scheme.lanes + lane)
        page = page.holding(body, live=page.live | filled, free=page.free ^ filled)
        if stored:
            pages.replace(connection, page, revision)
        else:
            pages.add(connection, [page])
    return places


def import_pages(
    backend: Backend,
    gallery: Gallery,
    batch: Sequence[Template],
    sample: SealedSample,
    model: str = "",
    skip: Skip = Skip.SAME_SUBJECT,
    settle: Settle = unrecorded,
    after: bytes | None = None,
) -> int:
    """Admits every row, stores them as new pages, and returns how many templates were new.

    The lanes of the others count as erased. Nothing is stored unless the template `after` is.
    """
    lanes, key_id = gallery.scheme.lanes, sample.key_id
    if not batch or len(batch) % lanes:
        raise InvalidArgument(f"an import takes full pages, of {lanes} templates each")
    bodies = sample.as_pages(backend.matcher(gallery), len(batch))
    with revisions.changing(backend.store.database, len(batch)) as (connection, revision):
        if after and not templates.owners(connection, gallery.id, [after]):
            outcome = Accepted({}, [], too_early=True)
        else:
            outcome = _accept(backend, connection, gallery, key_id, model, batch, skip)
        settle(connection, outcome)
        if not (accepted := outcome.new):
            return 0
        first, new_pages = pages.count(connection, gallery.id), []
        for i, body in enumerate(bodies):
            page = _empty_page(gallery, revision - len(bodies) + 1 + i, first + i, key_id, revision)
            live = sum(1 << lane for lane in range(lanes) if i * lanes + lane in accepted)
            new_pages.append(page.holding(body, live=live, erased=page.free ^ live, free=0))
        pages.add(connection, new_pages)
        templates.add(
            connection, gallery.id, {first * lanes + i: t for i, t in accepted.items()}, revision
        )
    return len(accepted)


def _empty_page(gallery: Gallery, page_id: int, number: int, key_id: str, revision: int) -> Page:
    free, body = (1 << gallery.scheme.lanes) - 1, bytes(gallery.scheme.page_bytes)
    return Page(page_id, gallery.id, number, key_id, b"", 0, 0, free, False, revision, body)


def _accept(
    backend: Backend,
    connection: Connection,
    gallery: Gallery,
    key_id: str,
    model: str,
    batch: Sequence[Template],
    skip: Skip,
    replace: bool = False,
) -> Accepted:
    """Returns which of the templates are to be stored. No other writer can act now."""
    catalog = backend.store.catalog.within(connection)
    gallery = catalog.gallery(gallery.name, gallery.id)
    catalog.require_current(key_id)
    galleries.prepare_for_templates(connection, gallery, model)
    owners, accepted = templates.owners(connection, gallery.id, [t.token for t in batch]), {}
    for i, template in enumerate(batch):
        if template.token not in owners:
            owners[template.token], accepted[i] = template.pseudonym, template
        elif owners[template.token] != template.pseudonym:
            raise AlreadyExists("the template id belongs to another subject")
    erased: list[int] = []
    if skip is not Skip.NONE:
        by_subject = skip is Skip.SAME_SUBJECT
        erased = tombstones.erased_among(connection, gallery.id, accepted, by_subject=by_subject)
    for i in erased:
        del accepted[i]
    added = Counter(template.pseudonym for template in accepted.values())
    before = templates.counts(connection, gallery.id, added)
    for template in accepted.values():
        kept = 0 if replace else before[template.pseudonym]
        if kept + added[template.pseudonym] > MAX_TEMPLATES_PER_SUBJECT:
            raise LimitExceeded(
                f"subject {template.subject!r} would have more than "
                f"{MAX_TEMPLATES_PER_SUBJECT:,} templates"
            )
    # Failures are counted for unknown ids too, and must not lock out whoever gets that id.
    attempts.clear(
        connection, *(attempts.key_of(gallery.id, new) for new in added if not before[new])
    )
    return Accepted(accepted, erased)
