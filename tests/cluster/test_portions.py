from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilmatch_core.parameters import parameters_for
from veilmatch_core.ring import ring_for
from veilmatch_core.schemes import scheme_for
from veilmatch_dbserver.cluster.packing import pack, unpack
from veilmatch_dbserver.index.portion import Portion
from veilmatch_dbserver.matching.scores import Scan, Scores
from veilmatch_proto.v1.authentication_pb2 import Concealed

galleries, counts, clusters = st.integers(1, 2**52), st.integers(0, 600), st.integers(1, 12)


def portions(gallery_id, count, shards):
    return [Portion(number, shards).segments(gallery_id, count) for number in range(shards)]


@given(galleries, counts, clusters)
def test_portions_hold_every_segment_once_and_are_even(gallery_id, count, shards):
    dealt = portions(gallery_id, count, shards)
    assert sorted(segment for portion in dealt for segment in portion) == list(range(count))
    assert max(map(len, dealt)) <= count / shards + (0.5 if shards <= 2 else 4)


@given(galleries, counts, clusters)
def test_segments_move_only_to_a_new_shard(gallery_id, count, shards):
    before = portions(gallery_id, count, shards)
    for held, after in zip(before, portions(gallery_id, count, shards + 1), strict=False):
        assert set(after) <= set(held)
    for held, grown in zip(before, portions(gallery_id, count + 7, shards), strict=True):
        assert grown[: len(held)] == held


@pytest.mark.parametrize(("security", "dim"), [(128, 512), (128, 64), (256, 2048)])
def test_scores_cross_the_network_unchanged_and_in_page_order(security, dim):
    scheme, random = scheme_for("ckks", parameters_for(security), dim), np.random.default_rng(0)
    ring, size = ring_for(scheme.parameters), scheme.layout.segment_pages * scheme.lanes

    def scores(segment, key_id):
        ciphertext = random.integers(-(2**33), 2**33, (2, 2, ring.degree)).astype(float)
        lanes = random.permutation(size)[: random.integers(1, size)]
        return Scores(key_id, ciphertext, np.sort(lanes), segment * size + lanes, segment)

    whole = [scores(*part) for part in [(0, "a"), (1, "a"), (1, "b"), (2, "b"), (2**20, "a")]]
    whole[3] = replace(whole[3], concealed=Concealed(key_id="b", c0=b"0", c1=b"1", narrow=True))
    parts = [Scan([whole[1], whole[2], whole[4]], {3}), Scan([], set()), Scan(whole[::3], {9})]
    joined = unpack(scheme, [pack(scheme, part) for part in parts])
    assert joined.damaged == {3, 9}
    for got, sent in zip(joined.scores, whole, strict=True):
        assert (got.key_id, got.revision) == (sent.key_id, sent.revision)
        assert got.concealed == sent.concealed
        if not sent.concealed:
            assert np.array_equal(ring.to_words(got.ciphertext), ring.to_words(sent.ciphertext))
        assert np.array_equal([got.positions, got.places], [sent.positions, sent.places])
