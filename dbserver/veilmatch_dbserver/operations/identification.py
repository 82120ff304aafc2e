"""Identification: which subjects does the probe match, best first?"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import update

from veilmatch_core.errors import InvalidArgument, LimitExceeded
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.index.scanner import Probe
from veilmatch_dbserver.matching.hidden import HiddenDecider
from veilmatch_dbserver.matching.samples import Sample
from veilmatch_dbserver.scores import Found, Hit, Scan
from veilmatch_dbserver.storage import pages, revisions, templates
from veilmatch_dbserver.storage.schema import galleries
from veilmatch_dbserver.storage.store import Store

MAX_TOP = 1000
MAX_SEARCHED_WITHOUT_INDEX = 100_000
_PAGES_AT_ONCE = 16


def identify(
    backend: Backend, gallery: Gallery, key_ids: Sequence[str], samples: Sequence[Sample], top: int
) -> list[list[str]]:
    """Returns the best subjects for each sample, among pages under any of these keys.

    With damaged pages, finding nobody is an error.
    """
    if not 1 <= top <= MAX_TOP:
        raise InvalidArgument(f"top is 1 to {MAX_TOP:,}, not {top}")
    gallery.require_searchable()
    probes = [sample.as_probe(backend.matcher(gallery), key_ids) for sample in samples]
    return [
        best_of(backend, gallery, subjects, damaged, top)
        for subjects, _, damaged in search(backend, gallery, probes)
    ]


class Searched(NamedTuple):
    """What a search for one probe has found."""

    subjects: dict[Hit[Any], str]  # The subject of each hit.
    threshold: float
    damaged: set[int]  # The numbers of the pages that could not be read.


def search(
    backend: Backend, gallery: Gallery, probes: Sequence[Mapping[str, Any]]
) -> list[Searched]:
    """Searches the gallery for each of these probes, which are given by key id."""
    began = begin(backend.store, gallery)
    found = zip(probes, find(backend, gallery, probes), strict=True)
    return [_with_subjects(backend, gallery, began, probe, *hits) for probe, hits in found]


def _with_subjects(
    backend: Backend,
    gallery: Gallery,
    began: int,
    probes: Mapping[str, Any],
    found: Found[Any],
    threshold: float,
) -> Searched:
    """Names one probe's hits, and adds those among the templates that moved since `began`."""
    decider, database, (hits, damaged) = backend.decider(gallery), backend.store.database, found
    with database.reading() as connection:
        tenants = templates.in_lanes(connection, gallery.id, [hit.lane_number for hit in hits])
        moved = templates.moved_after(connection, gallery.id, began)  # It must be read second.
    # A template may have left its lane since the scan, and another may have taken that.
    subjects = {
        hit: tenant[1]
        for hit in hits
        if (tenant := tenants.get(hit.lane_number)) and tenant[0] <= hit.scores.revision
    }
    if late := hits_among(backend, gallery, probes, threshold, moved, damaged):
        subjects |= late  # Visible scores are ranked only as they are compared, so all at once.
        again = decider.hits(list(dict.fromkeys(hit.scores for hit in subjects)), threshold)
        subjects = {hit: subjects[hit] for hit in again if hit in subjects}
    backend.store.catalog.now().gallery(gallery.name, gallery.id)  # Or part of it was missed.
    return Searched(subjects, threshold, damaged)


def best_of(
    backend: Backend, gallery: Gallery, subjects: dict[Hit[Any], str], damaged: set[int], top: int
) -> list[str]:
    """Returns the best subjects of these hits. With damaged pages, no hit is an error."""
    if damaged:
        with backend.store.database.writing() as connection:
            pages.mark_damaged(connection, gallery.id, damaged)
        if not subjects:
            raise pages.damage(gallery.name, damaged)
    return backend.decider(gallery).best(subjects, top)


def begin(store: Store, gallery: Gallery) -> int:
    """Notes that the gallery needs an index from now on, and returns the present revision."""
    if not gallery.searched:
        with revisions.changing_catalog(store.database) as connection:
            connection.execute(update(galleries).filter_by(id=gallery.id).values(searched=True))
    with store.database.reading() as connection:
        return revisions.latest(connection)


def hits_among(
    backend: Backend,
    gallery: Gallery,
    probes: Mapping[str, Any],
    threshold: float,
    template_ids: Sequence[int],
    damaged: set[int],
) -> dict[Hit[Any], str]:
    """Returns the hits among these templates, with subjects. Damaged pages join `damaged`.

    Each is read with its subject and its page in one statement, so compaction cannot hide it. A
    scan may pass a template's new lane before it is moved, and its old one afterwards.
    """
    subjects, lanes = {}, gallery.scheme.lanes
    for start in range(0, len(template_ids), templates.HELD_AT_ONCE):
        with backend.store.database.reading() as connection:
            ids = template_ids[start : start + templates.HELD_AT_ONCE]
            located = templates.located(connection, ids, lanes)
        damaged.update(page.number for _, page, _ in located if not page.intact)
        named = {page.number * lanes + lane: subject for subject, page, lane in located}
        sound = [(page, lane) for _, page, lane in located if page.number not in damaged]
        scores = backend.scores_of_lanes(gallery, probes, sound)
        for hit in backend.decider(gallery).hits(scores, threshold):
            subjects[hit] = named[hit.lane_number]
    return subjects


def find(
    backend: Backend, gallery: Gallery, probes: Sequence[Mapping[str, Any]]
) -> list[tuple[Found[Any], float]]:
    """Returns each probe's hits in the whole gallery, and the threshold that they reached."""
    decider = backend.decider(gallery)
    if gallery.scheme.has_index and isinstance(decider, HiddenDecider):
        sought = list(map(Probe, probes))
        found, threshold = backend.index.search(
            gallery.id, sought, decider, gallery.search_threshold
        )
        return [(found.of_probe(number), threshold) for number in range(len(probes))]

    def one_by_one(probe: Mapping[str, Any]) -> tuple[Found[Any], float]:
        scores, damaged = scan(backend, gallery, probe)
        threshold = gallery.search_threshold(sum(map(len, scores)))
        return Found(decider.hits(scores, threshold), damaged), threshold

    return list(map(one_by_one, probes))


def scan(backend: Backend, gallery: Gallery, probes: Mapping[str, Any]) -> Scan:
    """Returns the probe's scores against the whole gallery, in the form that its decider takes."""
    scheme, database = gallery.scheme, backend.store.database
    if scheme.has_index:
        visible = not gallery.settings.hide_scores
        return backend.index.scan(gallery.id, scheme, probes, visible, backend.caller)
    with database.reading() as connection:
        count, held = pages.count(connection, gallery.id), templates.count(connection, gallery.id)
    if held > MAX_SEARCHED_WITHOUT_INDEX:
        raise LimitExceeded(
            f"{scheme.name.upper()} searches at most {MAX_SEARCHED_WITHOUT_INDEX:,} templates; "
            "use ckks or bfv"
        )

    def scan_from(start: int) -> Scan:
        with database.reading() as connection:
            read = pages.in_range(
                connection, gallery.id, start, start + _PAGES_AT_ONCE, bodies=True
            )
        damaged = {page.number for page in read if page.live and not page.intact}
        lanes = [(p, lane) for p in read if p.number not in damaged for lane in p.live_lanes]
        return Scan(backend.scores_of_lanes(gallery, probes, lanes), damaged)

    return Scan.joined(backend.pool.map(scan_from, range(0, count, _PAGES_AT_ONCE), backend.caller))
