"""Duplicates: which subjects have stored templates that match each other?

Each template in turn becomes a probe, and is compared with those that were enrolled before it. A
run is cut into steps of bounded work, and its `Position` is all that passes from one to the next.
See docs/protocol.md, "Duplicates".
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from veilmatch_core.errors import LimitExceeded, WrongKey
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.index.scanner import Probe
from veilmatch_dbserver.matching.hidden import HiddenDecider
from veilmatch_dbserver.operations import identification
from veilmatch_dbserver.scores import EncryptedScores
from veilmatch_dbserver.storage import enrolment_order, pages, revisions, templates
from veilmatch_dbserver.storage.enrolment_order import Stored

MAX_TEMPLATES_WITHOUT_INDEX = 5_000
_PROBES_IN_A_STEP = 64
_PAIRS_IN_A_STEP, _PAIRS_IN_A_STEP_WITHOUT_INDEX = 2**19, 2**11
_PASSED_OVER_IN_A_STEP = 4096
_READ_AT_ONCE = 128

Allowance = Callable[[int], int]
"""Takes a number of templates, charges the client for as many as it may have, and returns that."""

_Probes = dict[int, Mapping[str, Any]]  # By template id, and then by key id.
_Match = tuple[int, int]  # The ids of an earlier template and of a later one.


class Position(NamedTuple):
    """Where a run stands, in template ids. Its probes are those from `first` to `last`."""

    reached: int
    first: int
    last: int

    @property
    def finished(self) -> bool:
        """This says whether every probe of the run has had its turn."""
        return self.reached >= self.last


class Step(NamedTuple):
    """The pairs of subjects that one step found, and how many of the run's probes are done."""

    pairs: list[tuple[str, str]]
    position: Position
    done: int
    total: int


def start(backend: Backend, gallery: Gallery, since_ns: int, reached: int = 0) -> Position:
    """Returns the start of a run over what was enrolled after `reached`, and since this time."""
    with backend.store.database.snapshot() as connection:
        last = revisions.latest(connection)
        first = enrolment_order.first_since(connection, gallery.id, since_ns) or last + 1
    return Position(reached, max(first, reached + 1), last)


def step(
    backend: Backend, gallery: Gallery, at: Position, allow: Allowance, *, skips_freely: bool
) -> Step:
    """Gives the run's next few probes their turn, as far as `allow` lets it.

    The templates before the run's first are compared too. So unless the client `skips_freely`, it
    is charged for each of them first, as it would be in a run over the whole gallery.
    """
    database, has_index = backend.store.database, gallery.scheme.has_index
    reached = max(at.reached, at.first - 1) if skips_freely else at.reached
    with database.snapshot() as connection:
        held = templates.count(connection, gallery.id)
        most = (_PAIRS_IN_A_STEP if has_index else _PAIRS_IN_A_STEP_WITHOUT_INDEX) // (held or 1)
        most = max(1, min(most, _PROBES_IN_A_STEP))
        passed_over = enrolment_order.ids(
            connection, gallery.id, reached, at.first - 1, _PASSED_OVER_IN_A_STEP
        )
        ids = passed_over or enrolment_order.ids(connection, gallery.id, reached, at.last, most)
    threshold = gallery.search_threshold(held)
    if held > MAX_TEMPLATES_WITHOUT_INDEX and not has_index:
        raise LimitExceeded(
            f"{gallery.scheme.name.upper()} finds duplicates among at most "
            f"{MAX_TEMPLATES_WITHOUT_INDEX:,} templates, and this gallery has more; use ckks or bfv"
        )
    ids = ids[: allow(len(ids))]
    matches = set() if passed_over or not ids else _matches(backend, gallery, threshold, ids)
    reached = ids[-1] if ids else at.last
    with database.snapshot() as connection:
        named = enrolment_order.subjects(connection, list({i for pair in matches for i in pair}))
        done = enrolment_order.count(connection, gallery.id, at.first - 1, reached)
        total = enrolment_order.count(connection, gallery.id, at.first - 1, at.last)
        goes_on = enrolment_order.ids(connection, gallery.id, reached, at.last, 1)
    backend.store.catalog.now().gallery(gallery.name, gallery.id)  # Or part of it was missed.
    pairs = {
        (min(named[a], named[b]), max(named[a], named[b]))
        for a, b in matches
        if a in named and b in named and named[a] != named[b]
    }
    position = at._replace(reached=reached if goes_on else at.last)
    return Step(sorted(pairs), position, done, total)


def _matches(
    backend: Backend, gallery: Gallery, threshold: float, ids: Sequence[int]
) -> set[_Match]:
    """Returns the matches of these templates with all that were enrolled before them."""
    comparisons = _Comparisons(backend, gallery, threshold)
    for _ in range(2):  # A rotation can begin during one try, and end during the next.
        with suppress(WrongKey):
            return comparisons.with_earlier(ids)
    return comparisons.with_earlier(ids)


@dataclass(frozen=True)
class _Comparisons:
    """Compares stored templates with one another. Their scores stay hidden in every gallery."""

    backend: Backend
    gallery: Gallery
    threshold: float

    def with_earlier(self, ids: Sequence[int]) -> set[_Match]:
        backend, gallery = self.backend, self.gallery
        began = identification.begin(backend.store, gallery)
        if not (stored := self._read(ids)):
            return set()
        lanes, key_ids = [(t.page, t.lane) for t in stored], backend.store.catalog.now().key_ids
        made = backend.matcher(gallery).stored_as_probes(lanes, key_ids)
        probes: _Probes = {template.id: probe for template, probe in zip(stored, made, strict=True)}
        matches = self._through_index(stored, probes) if gallery.scheme.has_index else set()
        with backend.store.database.reading() as connection:
            if gallery.scheme.has_index:  # The scan may have missed what compaction moved.
                others = sorted(templates.moved_after(connection, gallery.id, began))
            else:
                most = MAX_TEMPLATES_WITHOUT_INDEX
                others = list(enrolment_order.ids(connection, gallery.id, 0, ids[-1], most))
        others = [other for other in others if other < ids[-1]]
        for at in range(0, len(others), _READ_AT_ONCE):
            matches |= self._one_by_one(others[at : at + _READ_AT_ONCE], probes)
        return matches

    def _through_index(self, stored: Sequence[Stored], probes: _Probes) -> set[_Match]:
        """Scans, for each probe, only as many lanes as hold the templates before it."""
        backend, gallery, database = self.backend, self.gallery, self.backend.store.database
        with database.reading() as connection:
            spanned = enrolment_order.lanes_spanned(connection, gallery.id, stored[0].id - 1)
        sought = []
        for template_id, page, lane in stored:
            sought.append(Probe(probes[template_id], spanned))
            spanned = max(spanned, page.number * gallery.scheme.lanes + lane + 1)
        found, _ = backend.index.search(gallery.id, sought, self._decider, lambda _: self.threshold)
        self._require_sound(found.damaged)
        hits = {hit: stored[hit.scores.probe].id for hit in found.hits}
        with database.reading() as connection:
            lane_numbers = list({hit.lane_number for hit in hits})
            tenants = enrolment_order.in_lanes(connection, gallery.id, lane_numbers)
        # A template may have left its lane since the scan, and another may have taken that.
        return {
            (tenant[0], probe_id)
            for hit, probe_id in hits.items()
            if (tenant := tenants.get(hit.lane_number))
            and tenant[0] < probe_id
            and tenant[1] <= hit.scores.revision
        }

    def _one_by_one(self, ids: Sequence[int], probes: _Probes) -> set[_Match]:
        """Compares each of these templates with the probes that were enrolled after it."""
        backend, others, probe_ids = self.backend, self._read(ids), list(probes)
        matcher = backend.matcher(self.gallery)

        def score(number: int) -> list[EncryptedScores]:
            earlier = [(other.page, other.lane) for other in others if other.id < probe_ids[number]]
            scores = matcher.compare(probes[probe_ids[number]], earlier)
            return [replace(part, probe=number) for part in scores]

        scored = backend.pool.map(score, range(len(probes)), backend.caller)
        hits = self._decider.hits([part for each in scored for part in each], self.threshold)
        in_lane = {t.page.number * self.gallery.scheme.lanes + t.lane: t.id for t in others}
        return {(in_lane[hit.lane_number], probe_ids[hit.scores.probe]) for hit in hits}

    @property
    def _decider(self) -> HiddenDecider:
        """The probes share its rounds. Many copies of one face may give any number of hits."""
        backend, scheme = self.backend, self.gallery.scheme
        parts = (backend.keyring, backend.authservers, backend.pool)
        return HiddenDecider(scheme, *parts, limits_hits=False)

    def _read(self, ids: Sequence[int]) -> list[Stored]:
        with self.backend.store.database.reading() as connection:
            stored = enrolment_order.stored(connection, ids, self.gallery.scheme.lanes)
        read = {template.page.number: template.page for template in stored}
        self._require_sound({number for number, page in read.items() if not page.intact})
        return stored

    def _require_sound(self, damaged: set[int]) -> None:
        """A damaged page could hide a duplicate, so it stops the run until it is dealt with."""
        if damaged:
            with self.backend.store.database.writing() as connection:
                pages.mark_damaged(connection, self.gallery.id, damaged)
            raise pages.damage(self.gallery.name, damaged)
