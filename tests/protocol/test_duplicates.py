"""Duplicates: against the clear, at the worst moments of compaction, and what each server sees."""

import numpy as np
import pytest
from sqlalchemy import update

from protocol.test_moves import after_first_call, compact, erase
from support import SCHEMES, again, people
from veilmatch_core.errors import DamagedPage, DeadlineExceeded, LimitExceeded
from veilmatch_core.templates import clear_templates
from veilmatch_dbserver.matching.hidden import HiddenDecider
from veilmatch_dbserver.operations import duplicates, identification
from veilmatch_dbserver.storage import enrolment_order, pages
from veilmatch_dbserver.storage.schema import ciphertexts
from veilmatch_dbserver.threads import Caller
from veilmatch_proto.v1 import authentication_pb2 as pb


def find(parties, gallery, at=None):
    """Returns the pairs of a whole run as numbers, with any repeats."""
    at, pairs = at or duplicates.start(parties.backend, gallery, 0), []
    while not at.finished:
        found, at, *_ = duplicates.step(parties.backend, gallery, at, int, skips_freely=True)
        pairs += [tuple(sorted(map(int, pair))) for pair in found]
    return sorted(pairs)


@pytest.mark.parametrize(("scheme", "count"), [("ckks", 200), ("bfv", 80), ("ntru", 24)])
def test_the_pairs_among_real_faces_are_those_in_the_clear(parties, faces, scheme, count):
    rows = np.load(faces / "lfw_edgeface.npz")["embeddings"][:count].astype(float)
    gallery = parties.gallery(scheme, identify_threshold=0.6)
    parties.fill(gallery, rows)
    clear, threshold = clear_templates(gallery.scheme.kind, rows), gallery.search_threshold(count)
    tolerance = 1e-3 if scheme == "ckks" else 1e-9
    surely, perhaps = (
        set(map(tuple, np.argwhere(np.triu(clear @ clear.T, 1) > threshold + margin).tolist()))
        for margin in (tolerance, -tolerance)
    )
    assert surely and surely <= set(find(parties, gallery)) <= perhaps


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_pair_is_compared_once_and_hidden_even_where_scores_are_visible(parties, scheme):
    gallery, rows = parties.gallery(scheme, hide_scores=False), np.repeat(people(1), 17, axis=0)
    parties.fill(gallery, rows)
    pairs = []
    received, _ = parties.seen_during(lambda: pairs.extend(find(parties, gallery)))
    assert len(pairs) == len(set(pairs)) == 17 * 16 // 2
    renewal = pb.RecodeRequest if scheme == "ntru" else pb.RefreshRequest
    assert set(map(type, received)) == {renewal, pb.ComparisonRequest}

    def seen(field):
        parts = [part for request in received for part in getattr(request, field, ())]
        return np.concatenate([[], *map(parties.decrypt, parts)]) / parties.parameters.modulus

    # All templates are one face, and all scores 1, yet what is decrypted is spread over all of q.
    assert len(seen("masked_scores")) == len(pairs) and np.std(seen("masked_scores")) > 0.2
    assert scheme == "ntru" or np.std(seen("pages").reshape(17, 512), axis=0).mean() > 0.25


MOMENTS = [
    (identification, "begin"),
    (enrolment_order, "stored"),
    (enrolment_order, "lanes_spanned"),
    (HiddenDecider, "decide"),
    (enrolment_order, "in_lanes"),
]


@pytest.mark.parametrize(
    ("scheme", "moment"), [*(("ckks", moment) for moment in MOMENTS), ("ntru", MOMENTS[1])]
)
def test_a_move_during_a_step_hides_no_pair_and_names_no_stranger(
    parties, monkeypatch, scheme, moment
):
    """Subject 0 matches and is erased, and the stranger 16 takes that lane. 17 and 19 move too."""
    gallery, rows = parties.gallery(scheme), people(24)
    for i in (9, 17, 19):
        rows[i] = again(rows[0], 0.9, seed=i)
    parties.fill(gallery, rows)

    def churn():
        erase(parties, gallery, range(8))
        assert compact(parties, gallery) == 2

    after_first_call(monkeypatch, *moment, churn)
    assert find(parties, gallery) == [(9, 17), (9, 19), (17, 19)]


def test_a_probe_meets_every_segment_before_it(parties):
    gallery, rows = parties.gallery("ckks", 2048), people(1024 + 6, 2048)
    rows[1026], rows[1028], rows[1029] = again(rows[3]), again(rows[1023]), again(rows[1024])
    parties.fill(gallery, rows[:1022])
    older = duplicates.start(parties.backend, gallery, 0)
    parties.fill(gallery, rows[1022:], first=1022)
    newer = duplicates.start(parties.backend, gallery, 0, older.last)
    assert find(parties, gallery, newer) == [(3, 1026), (1023, 1028), (1024, 1029)]


def test_a_large_ntru_gallery_is_refused_before_any_comparison(parties, monkeypatch):
    monkeypatch.setattr(duplicates, "MAX_TEMPLATES_WITHOUT_INDEX", 7)
    gallery = parties.gallery("ntru")
    parties.fill(gallery, people(8))

    def refused():
        with pytest.raises(LimitExceeded, match="at most 7 templates"):
            find(parties, gallery)

    assert parties.seen_during(refused) == ([], [])


def test_a_step_compares_nothing_once_its_caller_has_left(parties, monkeypatch):
    gallery, left = parties.gallery(), []
    parties.fill(gallery, people(16))
    backend = parties.backend.serving(Caller(lambda: not left))
    after_first_call(monkeypatch, enrolment_order, "lanes_spanned", lambda: left.append(True))

    def abandoned():
        with pytest.raises(DeadlineExceeded):
            at = duplicates.start(backend, gallery, 0)
            duplicates.step(backend, gallery, at, int, skips_freely=True)

    received, _ = parties.seen_during(abandoned)
    assert list(map(type, received)) == [pb.RefreshRequest]


def test_a_damaged_page_is_an_error_and_not_a_clean_registry(parties):
    gallery = parties.gallery()
    parties.fill(gallery, people(16))
    with parties.store.database.writing() as connection:
        [page] = pages.in_range(connection, gallery.id, 0, 1, bodies=True)
        connection.execute(update(ciphertexts).filter_by(id=page.id).values(body=page.body[::-1]))
    with pytest.raises(DamagedPage, match="page 0"):
        find(parties, gallery)
