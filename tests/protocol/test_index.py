"""Every score of a search, decrypted, against the clear one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import again, people
from veilmatch_core.templates import clear_templates


def assert_scores(parties, gallery, by_lane, probe):
    faces = np.array(list(by_lane.values()))
    templates = clear_templates(gallery.scheme.kind, faces) if by_lane else []
    assert_scores_of_templates(parties, gallery, dict(zip(by_lane, templates, strict=True)), probe)


def assert_scores_of_templates(parties, gallery, by_lane, probe):
    scheme, scores = gallery.scheme, parties.raw_scores(gallery, probe)
    assert sorted(scores) == sorted(by_lane)
    if scores:
        [template] = clear_templates(scheme.kind, probe)
        errors = [score - by_lane[lane] @ template for lane, score in scores.items()]
        # An exact scheme's noise must stay far inside the half step that rounding forgives.
        assert np.abs(errors).max() < (scheme.step / 8 or 3e-5)


def around(*sizes):
    return sorted({size + step for size in sizes for step in (-1, 0, 1)})


@pytest.mark.parametrize("scheme", ["ckks", "bfv"])
def test_a_gallery_growing_over_every_page_block_and_segment_boundary(parties, scheme):
    gallery, size = parties.gallery(scheme), 0
    sizes = around(1, *(8 << level for level in range(11)), 24, 56, 1000, 4096 + 512 + 8)
    embeddings = people(sizes[-1])
    templates = clear_templates(gallery.scheme.kind, embeddings)
    for target in sizes:
        parties.fill(gallery, embeddings[size:target], first=size)
        size = target
        by_lane = dict(enumerate(templates[:size]))
        assert_scores_of_templates(parties, gallery, by_lane, again(embeddings[size - 1]))


DIMENSIONS = [(s, d) for s in ("ckks", "bfv") for d in (5, 128, 192, 256, 512, 1000, 1024)]


@pytest.mark.parametrize(("scheme", "dim"), [*DIMENSIONS, ("ckks", 2), ("ckks", 2048)])
def test_each_dimension_past_one_segment(parties, scheme, dim):
    gallery = parties.gallery(scheme, dim)
    layout = gallery.scheme.layout
    imported = (layout.segment_pages + 5) * layout.lanes
    embeddings = people(imported + 2, dim)
    parties.fill(gallery, embeddings[:imported])
    for last, _ in enumerate(parties.each_way(), imported):
        parties.enrol(gallery, last, embeddings[last])
        assert_scores(parties, gallery, dict(enumerate(embeddings[: last + 1])), embeddings[last])
        assert parties.verify(gallery, imported - 1, embeddings[imported - 1])
        assert not parties.verify(gallery, 3, -embeddings[3])


@pytest.mark.parametrize(
    ("scheme", "dim"), [("ckks", 128), ("ckks", 2048), ("bfv", 512), ("bfv", 1024), ("ntru", 512)]
)
def test_the_larger_ring(parties_256, scheme, dim):
    gallery = parties_256.gallery(scheme, dim)
    embeddings = people(21 * gallery.scheme.lanes + 1, dim)
    parties_256.fill(gallery, embeddings)
    assert_scores(parties_256, gallery, dict(enumerate(embeddings)), embeddings[3])


@pytest.mark.parametrize("dim", [4, 128, 192, 256, 300, 512, 1024])
def test_ntru_counts_are_exact(parties, dim):
    gallery, embeddings = parties.gallery("ntru", dim), people(139, dim)
    parties.fill(gallery, embeddings)
    assert_scores(parties, gallery, dict(enumerate(embeddings)), embeddings[5])
    assert parties.verify(gallery, 5, embeddings[5])


def test_an_ntru_template_is_stored_in_2500_bytes(parties):
    scheme = parties.gallery("ntru").scheme
    assert len(parties.encrypt(parties.gallery("ntru"), people(8))) == scheme.page_bytes <= 8 * 2500


@pytest.mark.parametrize("scheme", ["ckks", "bfv"])
def test_the_deepest_blocks_keep_their_margin(parties, scheme, monkeypatch):
    monkeypatch.setattr("veilmatch_dbserver.index.shard.best_depth", lambda layout, pages: 9)
    gallery, embeddings = parties.gallery(scheme), people(4096 + 2048 + 40)
    parties.fill(gallery, embeddings)
    for _ in parties.each_way():
        assert_scores(parties, gallery, dict(enumerate(embeddings)), embeddings[7])


@settings(max_examples=12)
@given(
    scheme=st.sampled_from([("ckks", 2048), ("ckks", 512), ("bfv", 1024)]),
    steps=st.lists(
        st.tuples(st.sampled_from(["add", "add", "erase"]), st.integers(1, 70)),
        min_size=2,
        max_size=7,
    ),
)
def test_enrolment_and_erasure_between_searches(parties, scheme, steps):
    gallery, embeddings = parties.gallery(*scheme), people(500, scheme[1])
    subjects, used, top = {}, 0, 0  # Subjects by lane.
    for action, count in steps:
        if action == "erase" and subjects:
            lane = sorted(subjects)[count % len(subjects)]
            assert parties.eraser.erase(gallery, str(subjects.pop(lane)), None) == (1, True)
        elif action == "add":
            for lane in sorted(set(range(top)) - set(subjects)):  # An erased lane is used first.
                parties.enrol(gallery, f"again {used}", embeddings[used])
                subjects[lane], used = f"again {used}", used + 1
            parties.fill(gallery, embeddings[-1 - top :: -1][:count], first=top)
            subjects.update((lane, lane) for lane in range(top, top + count))
            top += count
        by_lane = {
            p: embeddings[-1 - s if isinstance(s, int) else int(s[6:])] for p, s in subjects.items()
        }
        assert_scores(parties, gallery, by_lane, embeddings[-1])
