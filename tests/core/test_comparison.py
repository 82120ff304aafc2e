"""The hidden comparison and its oblivious transfers, with no server.

Each test of a party's view also runs against variants with one protection removed, which it must
catch. The protocol's randomness cannot be seeded, so the limits are far from what chance gives.
"""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from veilmatch_core.errors import MalformedCiphertext, ProtocolError
from veilmatch_core.parameters import parameters_for
from veilmatch_core.protocols import bounds, comparison, oblivious_transfer
from veilmatch_core.protocols.comparison import MOST_BITS, Precision, Shares
from veilmatch_core.protocols.oblivious_transfer import CHUNK, SenderSeeds
from veilmatch_core.randomness import within
from veilmatch_core.schemes import SCHEMES, scheme_for

SECRET = os.urandom(32)
PUBLIC_KEYS = oblivious_transfer.offer_keys(SECRET)
OURS, CAPSULES = oblivious_transfer.encapsulate(PUBLIC_KEYS)
THEIRS = SenderSeeds.from_bytes(oblivious_transfer.decapsulate(SECRET, CAPSULES).to_bytes())

seeds = st.integers(0, 2**32 - 1)


def shares(values, bits):
    return Shares(np.asarray(values, np.uint16), bits)


def run(z, w):
    """Returns what the database server kept and sent, and what came back."""
    pending, choices = comparison.start(OURS, w)
    return pending, choices, comparison.respond(THEIRS, z, choices)


def compared(z, w):
    pending, _, reply = run(z, w)
    return comparison.finish(pending, reply)


def test_the_sender_gets_all_seeds_but_the_one_that_its_offset_names():
    missing = [1, 2] @ np.unpackbits(THEIRS.offset.view(np.uint8), bitorder="little").reshape(2, 64)
    for ours, theirs, number in zip(
        OURS.swapaxes(0, 1), THEIRS.seeds.swapaxes(0, 1), missing, strict=True
    ):
        assert np.array_equal(theirs, ours[np.array([1, 2, 3]) ^ number])
    assert len(np.unique(OURS)) == OURS.size
    assert set(missing) == {0, 1, 2, 3}


def test_a_public_key_without_a_private_key_looks_like_any_other():
    keys = np.frombuffer(PUBLIC_KEYS, np.uint8).reshape(256, -1)
    bits = np.unpackbits(keys[:, :-32], axis=1, bitorder="little").reshape(256, 768, 12)
    coefficients = bits @ (1 << np.arange(12))
    real = np.array([key is not None for key in oblivious_transfer._derive_keys(SECRET)[1]])
    assert real.reshape(4, 64).sum(axis=0).tolist() == [3] * 64
    for values in (coefficients, keys[:, -32:]):
        assert stats.ks_2samp(values[real].ravel(), values[~real].ravel()).pvalue > 1e-9
    assert coefficients[~real].max() == coefficients[real].max() == 3328


@pytest.mark.parametrize("count", [1, 127, 128, 129, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK + 5])
def test_the_receiver_gets_the_message_that_it_chose_and_not_the_other(count):
    rng = np.random.default_rng(count)
    messages, wanted = (
        rng.integers(2**32, size=(2, count), dtype=np.uint32),
        rng.random(count) < 0.5,
    )
    receiver, choices = oblivious_transfer.choose(OURS, wanted)
    transfers = oblivious_transfer.send(THEIRS, choices, messages)
    received = oblivious_transfer.receive(receiver, transfers)
    assert np.array_equal(received, np.where(wanted, messages[1], messages[0]))
    greedy = oblivious_transfer.Receiver(~wanted, receiver.keys)
    others = oblivious_transfer.receive(greedy, transfers)
    assert (others == np.where(wanted, messages[0], messages[1])).sum() <= 1


@pytest.mark.parametrize("bits", range(2, 8))
def test_every_pair_of_short_shares(bits):
    z, w = np.indices((2**bits, 2**bits)).reshape(2, -1)
    passed = compared(shares(z, bits), shares(w, bits))
    assert np.array_equal(passed, (z - w) % 2**bits < 2 ** (bits - 1))


@given(seed=seeds, bits=st.integers(8, MOST_BITS), count=st.integers(1, 1500))
def test_shares_of_real_widths_at_and_around_the_boundary(seed, bits, count):
    rng, half = np.random.default_rng(seed), 2 ** (bits - 1)
    edges = rng.choice([0, half - 1, half, 2 * half - 1], count)
    w = np.where(rng.random(count) < 0.3, edges, rng.integers(0, 2 * half, count))
    gaps = rng.choice([-half, -2, -1, 0, 1, half - 1, *rng.integers(-half, half, 6)], count)
    passed = compared(shares((w + gaps) % (2 * half), bits), shares(w, bits))
    assert np.array_equal(passed, gaps >= 0)


@settings(max_examples=200)
@given(
    seed=seeds,
    name=st.sampled_from(list(SCHEMES)),
    security=st.sampled_from([128, 256]),
    dim=st.sampled_from([4, 5, 128, 192, 512, 1000, 1024]),
    threshold=st.floats(-1, 1),
    ordering=st.booleans(),
)
def test_masked_scores_are_decided_as_in_the_clear(seed, name, security, dim, threshold, ordering):
    """The scores lie at both ends of their range and beside the boundary, with all their noise."""
    scheme, rng = scheme_for(name, parameters_for(security), dim), np.random.default_rng(seed)
    q, boundary, pairs = scheme.parameters.modulus, scheme.boundary(threshold), None
    nearest = scheme.step / 2 or 9e-4
    scores = np.clip(np.repeat([-1, 1, boundary - nearest, boundary + nearest], 16), -1, 1)
    scores = scores[np.abs(scores - boundary) > 0.99 * nearest]
    precision, expected = Precision.for_decisions(scheme, boundary), scores >= boundary
    if ordering:
        lowest = min(1, boundary + nearest)
        scores = np.minimum(1, np.repeat([1, -1, lowest, lowest + (scheme.step or 9e-4)], 6))
        pairs = np.transpose(np.triu_indices(len(scores), 1)).astype(np.uint16)
        pairs = np.r_[pairs, pairs[:, ::-1]]
        gaps = scores[pairs[:, 0]] - scores[pairs[:, 1]]
        precision, boundary = Precision.for_ordering(scheme), -scheme.step / 2
        clear = np.abs(gaps - boundary) > 0.99 * (scheme.step / 2 or 9e-4)
        expected = gaps >= boundary
    noisy = scores + rng.choice([-0.99, 0.99], len(scores)) * bounds.noise_allowance(scheme)
    masks = within(q // 2, len(scores))
    masked = [
        (int(s * scheme.unit) + int(m) + q // 2) % q - q // 2
        for s, m in zip(noisy, masks, strict=True)
    ]
    passed = compared(
        comparison.authentication_shares(scheme.parameters, precision, np.array(masked), pairs),
        comparison.database_shares(scheme, precision, masks, boundary, pairs),
    )
    assert (passed == expected)[clear if ordering else ...].all()


def bits_of(values, count):
    return np.asarray(values)[:, None] >> np.arange(count) & 1


def database_view(z, w, bits, count=8000):
    """Returns a row of bits for each run: each step's two rows, the opened one, and the label."""
    pending, _, reply = run(shares([z] * count, bits), shares([w] * count, bits))
    opened, columns, label = comparison.open_rows(pending, reply), [], 0
    sent = np.zeros((2, bits - 1, count), np.uint32)
    body = np.frombuffer(reply.body, np.uint8).reshape(2, -1, count)
    comparison._join_bytes(sent, body, comparison._bytes_sent(bits - 1))
    for step in range(bits - 1):
        width = bits - 1 - step
        label = (opened[step] >> width * (label & 1) ^ label >> 1) & 2**width - 1
        rows = (opened[step], sent[0, step] ^ sent[1, step])
        columns += [*(bits_of(row, 2 * width) for row in rows), bits_of(label, width)]
    return np.hstack(columns)


def largest_difference(first, second):
    """Returns, in deviations, how far apart two views are in any bit or XOR of two bits."""
    signs = (np.c_[1 - 2 * view, np.ones(len(view))].astype(np.float32) for view in (first, second))
    a, b = (each.T @ each for each in signs)
    return np.abs(a - b).max() / np.sqrt(2 * len(first))


def with_labels(change):
    def patch(monkeypatch):
        fresh = comparison._fresh_labels
        monkeypatch.setattr(comparison, "_fresh_labels", lambda shape: change(fresh(shape)))

    return patch


def one_pad_for_both_rows(monkeypatch):
    def add_one_pad(messages, chunk, keys, encrypted, add=oblivious_transfer._add_pads):
        add(messages, chunk, keys * 0, encrypted * 0 + 0x9E3779B9)

    monkeypatch.setattr(oblivious_transfer, "_add_pads", add_one_pad)


BROKEN_GARBLING = {
    "one pad for both borrows": with_labels(lambda r: r & 0xFFFF | (r & 0xFFFE) << 15),
    "one pad for all steps": with_labels(lambda r: r & 1 | r[:1] & 0xFFFFFFFE),
    "pointers that are not random": with_labels(lambda r: r & 0xFFFFFFFE),
    "one pad for both rows": one_pad_for_both_rows,
}


@pytest.mark.parametrize("variant", ["sound", *BROKEN_GARBLING])
@pytest.mark.parametrize("gaps", [(0, 2047), (1, 1365), (-1, -2048)], ids=str)
def test_the_database_servers_view_is_the_same_for_two_scores_with_one_answer(
    variant, gaps, monkeypatch
):
    BROKEN_GARBLING.get(variant, lambda _: None)(monkeypatch)
    views = [database_view((1234 + gap) % 4096, 1234, 12) for gap in gaps]
    difference = largest_difference(*views)
    assert difference < 7 if variant == "sound" else difference > 20


@pytest.mark.parametrize("w", [0, 5, 8, 15])
def test_at_four_bits_every_view_with_the_right_answer_is_equally_likely(w):
    """Of the 12 bits that the database server opens, 11 are uniform and the answer fixes one."""
    views_by_answer = {True: set(), False: set()}
    for z in range(16):
        counts = np.zeros(2**12, int)
        for _ in range(4):
            pending, _, reply = run(shares([z] * 16384, 4), shares([w] * 16384, 4))
            first, second, last = comparison.open_rows(pending, reply)
            counts += np.bincount(first & 63 | (second & 15) << 6 | (last & 3) << 10, None, 2**12)
        assert np.count_nonzero(counts) == 2**11
        assert stats.chisquare(counts[counts > 0]).pvalue > 1e-10
        views_by_answer[(z - w) % 16 < 8].add((counts > 0).tobytes())
    assert [len(views) for views in views_by_answer.values()] == [1, 1]


def authentication_view(score, scheme, masks_for, known_seeds):
    """Returns a row of bits for each run: z, and the best guesses at w that the corrections allow.

    One guess takes off the three streams that the server knows. The other takes off an earlier
    message, whose shares the server is assumed to have learnt.
    """
    q, count, precision = scheme.parameters.modulus, 4096, Precision.for_decisions(scheme, 0.4)
    masks, bits = masks_for(q // 2, count), precision.bits
    masked = np.array([(int(score * scheme.unit) + int(m) + q // 2) % q - q // 2 for m in masks])
    z = comparison.authentication_shares(scheme.parameters, precision, masked, None).values
    w = comparison.database_shares(scheme, precision, masks, 0.4, None)
    earlier, choices = (comparison.start(OURS, each)[1] for each in (shares([0] * count, bits), w))
    before, now = (
        np.frombuffer(each.corrections, np.uint64).reshape(-1, 64, 32)
        for each in (earlier, choices)
    )
    inputs, label = oblivious_transfer._with_counters(known_seeds, 32), b"stream" + choices.nonce
    known = [oblivious_transfer._encrypt(inputs, label, i) ^ inputs for i in range(len(now))]
    columns = [bits_of(z, bits)]
    for guess in (now ^ np.bitwise_xor.reduce(known, axis=1), now ^ before):
        planes = np.unpackbits(guess[:, 0].copy().view(np.uint8), bitorder="little")
        guessed_w = (1 << np.arange(bits)) @ np.resize(planes, (bits, count))
        columns.append(bits_of(z - guessed_w, bits))
    return np.hstack(columns)


@pytest.mark.parametrize("variant", ["sound", "no mask", "one nonce", "no seed is missing"])
def test_the_authentication_servers_view_does_not_depend_on_the_score(variant, monkeypatch):
    scheme = scheme_for("ckks", parameters_for(128), 512)
    masks_for, known_seeds = within, THEIRS.seeds
    if variant == "no mask":
        masks_for = lambda _, count: np.zeros(count, np.int64)  # noqa: E731
    elif variant == "one nonce":
        monkeypatch.setattr(oblivious_transfer, "os", SimpleNamespace(urandom=bytes))
    elif variant == "no seed is missing":
        known_seeds = OURS
    views = [authentication_view(score, scheme, masks_for, known_seeds) for score in (0.05, 0.8)]
    difference = largest_difference(*views)
    assert difference < 7 if variant == "sound" else difference > 20


def test_a_request_that_is_answered_twice_shares_no_pad_or_label():
    z, w = shares([5] * 64, 12), shares([9] * 64, 12)
    (_, first), (_, second) = comparison.start(OURS, w), comparison.start(OURS, w)
    replies = [comparison.respond(THEIRS, z, first).body for _ in range(2)]
    for a, b in ((first.corrections, second.corrections), replies):
        equal = np.unpackbits(np.frombuffer(a, np.uint8) ^ np.frombuffer(b, np.uint8))
        assert stats.binomtest(int(equal.sum()), len(equal)).pvalue > 1e-9
    for pads in (transfers_of_zeros(first) for _ in range(2)):
        assert len(np.unique(pads)) > 0.99 * pads.size
    assert (transfers_of_zeros(first) == transfers_of_zeros(first)).sum() <= 1


def transfers_of_zeros(choices):
    return oblivious_transfer.send(THEIRS, choices, np.zeros((2, 64 * 11), np.uint32)).padded


def test_messages_of_the_wrong_size_are_refused():
    z = w = shares([1, 2, 3], 12)
    pending, choices, reply = run(z, w)
    parameters, phases = parameters_for(128), np.zeros(3, np.int64)
    for call in (
        lambda: comparison.respond(THEIRS, shares([0] * 200, 12), choices),
        lambda: comparison.finish(pending, comparison.GarbledRows(reply.nonce, reply.body[:-1])),
        lambda: oblivious_transfer.encapsulate(PUBLIC_KEYS[:-1]),
        lambda: oblivious_transfer.decapsulate(SECRET, CAPSULES + b"\0"),
    ):
        with pytest.raises(MalformedCiphertext, match="bytes, and should have"):
            call()
    for call in (
        lambda: Precision(1, 1),
        lambda: Precision(1, MOST_BITS + 1),
        lambda: comparison.authentication_shares(parameters, Precision(1, 8), phases[:0], None),
        lambda: comparison.authentication_shares(
            parameters, Precision(1, 8), phases, np.array([[0, 3]], np.uint16)
        ),
    ):
        with pytest.raises(ProtocolError):
            call()
