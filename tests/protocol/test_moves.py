"""Compaction at the worst moments of a search, and what moving does to a template."""

import numpy as np
import pytest

from support import SCHEMES, again, people
from veilmatch_core.errors import LimitExceeded
from veilmatch_core.templates import clear_templates
from veilmatch_dbserver.index.segment import Segment
from veilmatch_dbserver.operations import identification
from veilmatch_dbserver.operations.compaction import Compactor
from veilmatch_dbserver.storage import pages, revisions, templates


def erase(parties, gallery, subjects):
    """Erases many subjects with one purge."""
    with parties.store.database.writing() as connection:
        revision, lanes = revisions.take(connection), gallery.scheme.lanes
        for pseudonym in map(parties.store.pseudonyms.of, map(str, subjects)):
            assert templates.erase(connection, gallery.id, lanes, pseudonym, None, revision)
    assert parties.eraser.purge(changed=True)


def compact(parties, gallery):
    """Returns how many pages the gallery has afterwards."""
    Compactor(parties.backend, parties.eraser)._compact(gallery, parties.key.id)
    with parties.store.database.reading() as connection:
        return pages.count(connection, gallery.id)


def after_first_call(monkeypatch, owner, name, action):
    original = getattr(owner, name)

    def once(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        result = original(*arguments, **options)
        action()
        return result

    monkeypatch.setattr(owner, name, once)


MOMENTS = [
    (identification, "begin"),
    (identification, "find"),
    (templates, "in_lanes"),
    (templates, "moved_after"),
]


@pytest.mark.parametrize("moment", MOMENTS, ids=lambda moment: moment[1])
@pytest.mark.parametrize(
    ("scheme", "hidden"), [("ckks", True), ("ckks", False), ("bfv", True), ("ntru", False)]
)
def test_a_move_during_a_search_hides_nobody_and_names_no_stranger(
    parties, monkeypatch, scheme, hidden, moment
):
    """Subject 0 matches and is erased, and the stranger 16 takes that lane. 17 and 19 move too."""
    gallery, faces = parties.gallery(scheme, hide_scores=hidden), people(24)
    for i, cosine in [(17, 0.95), (9, 0.8), (19, 0.65)]:
        faces[i] = again(faces[0], cosine, seed=i)
    parties.fill(gallery, faces)

    def churn():
        erase(parties, gallery, range(8))
        assert compact(parties, gallery) == 2

    after_first_call(monkeypatch, *moment, churn)
    found = parties.identify(gallery, faces[0])
    erased_in_time = moment[0] is identification
    assert found == ["0", "17", "9", "19"][erased_in_time:]


def test_a_move_from_a_segment_yet_to_be_read_into_one_that_was(parties, monkeypatch):
    gallery, faces = parties.gallery("ckks", 2048), people(1024 + 2, 2048)
    assert gallery.scheme.layout.segment_pages * gallery.scheme.lanes == 1024
    parties.fill(gallery, faces)
    erase(parties, gallery, range(80))
    index, current = parties.backend.index, Segment.current

    def one_by_one(segments, depth, caller):
        first = current(segments[0], depth)
        assert compact(parties, gallery) == (len(faces) - 80) // 2
        return [first, current(segments[1], depth)]

    with monkeypatch.context() as patch:
        patch.setattr(index, "_snapshots", one_by_one)
        assert parties.identify(gallery, faces[-1]) == ["1025"]
    assert len(parties.raw_scores(gallery, faces[0])) == len(faces) - 80


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_template_that_moves_down_through_every_page_keeps_its_score(parties, scheme):
    gallery, faces = parties.gallery(scheme), people(15 * 8 + 1)
    parties.fill(gallery, faces)
    probe, kind, neighbours = again(faces[-1]), gallery.scheme.kind, set()
    expected = clear_templates(kind, faces[-1])[0] @ clear_templates(kind, probe)[0]
    sample = parties.sample(gallery, probe)  # Sealing adds noise, which is the same in both scores.
    before = parties.raw_scores(gallery, sample)[len(faces) - 1]
    assert abs(before - expected) < (gallery.scheme.step / 8 or 3e-5)
    for page in reversed(range(15)):
        landed = 8 * page + 3 * page % 8  # It moves alone, and into another lane each time.
        erase(parties, gallery, [landed, *neighbours])
        assert compact(parties, gallery) == page + 1
        neighbours = set(range(8 * page, 8 * page + 8)) - {landed}
    after = parties.raw_scores(gallery, sample)[landed]
    if gallery.scheme.step:
        assert abs(after - expected) < gallery.scheme.step / 8
    else:
        assert abs(after - before) < 1e-5


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_authentication_server_sees_only_uniform_values_of_a_move(parties, scheme):
    gallery = parties.gallery(scheme)
    parties.fill(gallery, people(9))
    erase(parties, gallery, [5])
    received, _ = parties.seen_during(lambda: compact(parties, gallery))
    if scheme == "ntru":
        assert not received
    else:
        [request] = received
        seen = parties.decrypt(*request.pages) / parties.parameters.modulus
        assert len(seen) == 512 and 0.2 < np.std(seen) < 0.4
    assert parties.identify(gallery, people(9)[8]) == ["8"]


def test_the_limit_on_ntru_searches_counts_live_templates(parties, monkeypatch):
    monkeypatch.setattr(identification, "MAX_SEARCHED_WITHOUT_INDEX", 10)
    gallery, faces = parties.gallery("ntru"), people(16)
    parties.fill(gallery, faces)
    with pytest.raises(LimitExceeded):
        parties.identify(gallery, faces[1])
    erase(parties, gallery, range(0, 12, 2))
    assert parties.identify(gallery, faces[1]) == ["1"]
