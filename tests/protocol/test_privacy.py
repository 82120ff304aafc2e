"""The test plays the authentication server: it holds the key and keeps all that it receives.

Each attack also runs against a variant with one protection removed, where it must succeed.
Bounds are six or more deviations from chance, since the protocol's randomness cannot be seeded.
"""

from copy import copy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from support import SCHEMES, again, people
from veilmatch_authserver.phases import kept_positions
from veilmatch_core import codewords, ntru, randomness, shares
from veilmatch_core.parameters import SLOT_MODULUS
from veilmatch_core.ring import ring_for
from veilmatch_core.templates import clear_templates
from veilmatch_dbserver.matching import blinding, conceal, hidden, ntru_matcher, ring_matcher
from veilmatch_proto.v1 import authentication_pb2 as pb

PEOPLE = people(256)
TRIALS = 40  # Of each kind.


def concealed_in(message):
    if isinstance(message, pb.Concealed):
        yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in value if field.is_repeated else [value]:
                yield from concealed_in(part)


def without_randomness(monkeypatch, module, name, constant):
    """Makes one of a module's random draws constant."""
    fixed = {
        name: lambda *arguments: np.full_like(
            getattr(randomness, name)(*arguments), constant(*arguments)
        )
    }
    monkeypatch.setattr(module, "randomness", SimpleNamespace(**vars(randomness) | fixed))


UNPROTECTED = {
    "no mask": lambda patch: patch.setattr(
        hidden, "uniform_mask", lambda ring, n: np.zeros(n, np.int64)
    ),
    "no flip": lambda patch: without_randomness(patch, blinding, "between", lambda low, *_: low),
}


def features(parties, received, sent):
    """Every number that the key holder can compute from one call, and the shape of the call."""
    q, numbers = parties.parameters.modulus, []
    for message in received:
        for part in concealed_in(message):
            phases = parties.decrypt(part)
            numbers += [phases[0] / q, abs(phases[0] / q), np.abs(phases / q).mean()]
        if isinstance(message, pb.RecodeRequest):
            blocks = ntru.unpack(message.padded[:2463], 2)
            numbers.append(parties.key.ntru.decrypt(blocks)[0].mean())
    numbers += [
        np.mean(list(reply.decisions)) for reply in sent if getattr(reply, "decisions", b"")
    ]
    positions = [part.kept for message in received for part in concealed_in(message)]
    return numbers, (tuple(positions), *(message.ByteSize() for message in (*received, *sent)))


def best_advantage(first, second):
    """The largest distance of any one feature's AUC from 1/2, in standard deviations."""
    wins = stats.mannwhitneyu(first, second, axis=0).statistic
    count = len(first)
    return np.abs(wins - count**2 / 2).max() / np.sqrt(count**2 * (2 * count + 1) / 12)


def advantage_at_telling_matches(parties, gallery, call):
    views = [
        [
            features(parties, *parties.seen_during(partial(call, gallery, i % 8, probe(i))))
            for i in range(TRIALS)
        ]
        for probe in (lambda i: again(PEOPLE[i % 8], seed=i), lambda i: PEOPLE[100 + i])
    ]
    assert len({shape for view in views for _, shape in view}) == 1
    return best_advantage(*([numbers for numbers, _ in view] for view in views))


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("variant", ["protected", "no mask", "no flip", "visible"])
def test_a_match_cannot_be_told_from_a_non_match(parties, scheme, variant, monkeypatch):
    gallery = parties.gallery(scheme, hide_scores=variant != "visible")
    parties.fill(gallery, PEOPLE[:8])
    if variant == "visible":  # There the reply's size gives it away as well.
        monkeypatch.setattr(
            parties, "seen_during", lambda f, seen=parties.seen_during: (seen(f)[0], [])
        )
    UNPROTECTED.get(variant, lambda patch: None)(monkeypatch)
    advantage = advantage_at_telling_matches(parties, gallery, parties.verify)
    assert advantage < 5.5 if variant == "protected" else advantage > 7


def search_view(parties, gallery, probe):
    """For each template: its score as received, and what the comparison's slots say of it."""
    received, sent = parties.seen_during(lambda: parties.identify(gallery, probe))
    q, ring = parties.parameters.modulus, ring_for(parties.parameters)
    if not gallery.settings.hide_scores:
        return [np.concatenate([parties.decrypt(part) for part in received[-1].visible.scores]) / q]
    masked, blinded = (message for message in received if isinstance(message, pb.DecideRequest))
    scores = np.concatenate([parties.decrypt(part) for part in masked.scores.scores]) / q
    phases = np.array([parties.decrypt(part) for part in blinded.blinded.comparisons])
    slots = np.array(list(map(ring.decode_slots, phases)))
    slots = slots[:, : ring.degree // len(scores) * len(scores)].reshape(-1, len(scores))
    zero = (slots == 0).any(axis=0)
    return [scores, zero, (slots == 0).argmax(axis=0), np.array(list(sent[-1].decisions)), slots[0]]


def best_correlation(first, second):
    """In standard deviations, over those features that vary."""
    pairs = [(a, b) for a, b in zip(first, second, strict=True) if np.std(a) and np.std(b)]
    return max(abs(np.corrcoef(a, b)[0, 1]) * np.sqrt(len(a)) for a, b in pairs)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("variant", ["protected", "no mask", "visible"])
def test_two_searches_of_one_person_cannot_be_linked(parties, scheme, variant, monkeypatch):
    gallery, stranger = (
        parties.gallery(scheme, hide_scores=variant != "visible"),
        people(1, seed=9)[0],
    )
    parties.fill(gallery, PEOPLE)
    UNPROTECTED.get(variant, lambda patch: None)(monkeypatch)
    first, second = (search_view(parties, gallery, again(stranger, 0.95, seed)) for seed in (1, 2))
    link = best_correlation(first, second)
    assert link < 6 if variant == "protected" else link > 9


@pytest.mark.parametrize("variant", ["protected", "no flip"])
def test_a_search_does_not_show_which_scores_pass(parties, variant, monkeypatch):
    gallery, probe = parties.gallery(identify_threshold=0.0), people(1, seed=9)[0]
    parties.fill(gallery, PEOPLE)
    monkeypatch.setattr(hidden.HiddenDecider, "best", lambda *_: [])
    UNPROTECTED.get(variant, lambda patch: None)(monkeypatch)
    order = np.argsort(gallery.scheme.layout.score_positions(32).ravel())
    passes = (PEOPLE @ probe > 0)[order]
    view = search_view(parties, gallery, probe)
    leak = best_correlation(view, [passes] * len(view))
    assert leak < 6 if variant == "protected" else leak > 9


def test_blinded_slots_are_uniform_and_their_noise_is_flooded(parties):
    gallery, q = parties.gallery(), parties.parameters.modulus
    parties.fill(gallery, people(4096))
    received, _ = parties.seen_during(lambda: parties.identify(gallery, PEOPLE[0] * -1))
    phases = np.array([parties.decrypt(part) for part in received[-1].blinded.comparisons])
    messages = codewords.decode(phases, q, SLOT_MODULUS)
    slots = np.array(list(map(ring_for(parties.parameters).decode_slots, phases)))
    noise = (phases - codewords.encode(messages, q, SLOT_MODULUS)) / (q / SLOT_MODULUS)
    noise /= 1 - 2 * conceal.NARROWING_NOISE * SLOT_MODULUS / q
    zeros = (slots == 0).sum(axis=0)
    assert zeros.max() == 1
    for p_value in (
        stats.binomtest(int(zeros.sum()), 4096).pvalue,
        stats.chisquare((slots == 0).sum(axis=1)).pvalue,
        stats.kstest(slots[slots != 0] / SLOT_MODULUS, "uniform").pvalue,
        stats.kstest(noise.ravel() + 0.5, "uniform").pvalue,
    ):
        assert p_value > 1e-8


def test_ordering_shows_that_several_hit_and_not_how_many_or_which(parties):
    gallery, shapes = parties.gallery(identify_threshold=0.15), set()
    parties.fill(gallery, PEOPLE)
    for chosen in ([3, 200], [0, 1, 2], range(100, 112)):
        probe, found = PEOPLE[list(chosen)].sum(axis=0), []
        seen = parties.seen_during(
            lambda probe=probe, found=found: found.extend(parties.identify(gallery, probe, 20))
        )
        assert set(found) >= set(map(str, chosen))
        shapes.add(features(parties, *seen)[1])
    assert len(shapes) == 1


@pytest.mark.parametrize("variant", ["protected", "no pad"])
def test_ntru_bits_are_unrelated_to_template_xor_probe(parties, variant, monkeypatch):
    gallery, probe = parties.gallery("ntru"), again(PEOPLE[0])
    parties.fill(gallery, PEOPLE[:8])
    if variant == "no pad":
        without_randomness(monkeypatch, ntru_matcher, "between", lambda *_: 0)
    received, _ = parties.seen_during(lambda: parties.identify(gallery, probe))
    scheme = gallery.scheme
    padded = b"".join(
        message.padded for message in received if isinstance(message, pb.RecodeRequest)
    )
    seen = ntru.without_spare_bits(parties.key.ntru.decrypt(scheme.unpack(padded, 9))[0], 1536)
    own = scheme.templates(probe[None])
    agreement = (seen == np.r_[own, scheme.templates(PEOPLE[:8]) ^ own]).mean(axis=1)
    assert np.abs(agreement - 0.5).max() < 0.08 if variant == "protected" else agreement.min() == 1


def whole_view(parties, message):
    """All N phases of each ciphertext, with nothing in place of what was omitted from c0."""
    ring = ring_for(parties.parameters)
    for part in concealed_in(message):
        c0 = np.zeros((1 if part.narrow else 2, ring.degree), "<u4")
        c0[:, kept_positions(part)] = np.frombuffer(part.c0, "<u4").reshape(len(c0), -1)
        whole = copy(part)
        whole.kept, whole.c0 = b"\xff" * (ring.degree // 8), c0.tobytes()
        yield parties.decrypt(whole).astype(float)


@pytest.mark.parametrize("scheme", ["ckks", "bfv"])
@pytest.mark.parametrize("variant", ["protected", "nothing omitted"])
def test_with_visible_scores_nothing_else_correlates_with_a_template_or_probe(
    parties, scheme, variant, monkeypatch
):
    gallery, probe = parties.gallery(scheme, hide_scores=False), again(PEOPLE[2])
    extra = []

    def also_whole(evaluator, ciphertext, positions, offsets=None):
        extra.append(conceal.conceal(evaluator, ciphertext, np.arange(4096)))
        return conceal.conceal(evaluator, ciphertext, positions, offsets)

    if variant == "nothing omitted":
        monkeypatch.setattr(ring_matcher, "conceal", also_whole)

    def everything():
        parties.fill(gallery, PEOPLE[:7])
        parties.verify(gallery, 2, probe)
        parties.identify(gallery, probe)
        parties.eraser.erase(gallery, "6", None)

    received, _ = parties.seen_during(everything)
    views = np.array(
        [view for message in (*received, *extra) for view in whole_view(parties, message)]
    )
    if scheme == "bfv":
        views = np.r_[views, gallery.scheme.decode(views), views - gallery.scheme.denoise(views)]
    lanes = stats.zscore(views.reshape(-1, 512)[views.reshape(-1, 512).std(axis=1) > 0], axis=1)
    secrets = clear_templates(gallery.scheme.kind, np.r_[PEOPLE[:7], probe[None]])
    leak = np.abs(lanes @ secrets.T).max()
    assert leak < 6.5 if variant == "protected" else leak > 15


def test_no_ciphertext_is_sent_twice_or_as_it_came(parties):
    gallery = parties.gallery(hide_scores=False)
    parties.fill(gallery, PEOPLE[:8])
    body, ring = parties.encrypt(gallery, PEOPLE[0]), ring_for(parties.parameters)
    received, _ = parties.seen_during(lambda: [parties.verify(gallery, 0, body) for _ in range(2)])
    own = ring.to_words(ring.from_coefficients(np.frombuffer(body, "<u4").reshape(2, 2, -1)[1]))
    sent = (np.frombuffer(p.c1, "<u4", ring.degree) for m in received for p in concealed_in(m))
    seen = np.array([own[0], *sent])
    assert (np.diff(np.sort(seen, axis=0), axis=0) == 0).mean() < 2e-4


def test_a_visible_ckks_score_loses_its_low_digits(parties):
    gallery = parties.gallery(hide_scores=False)
    parties.fill(gallery, PEOPLE)
    body = parties.encrypt(gallery, -PEOPLE[0])
    first, second = (search_view(parties, gallery, body)[0] for _ in range(2))
    spread = np.std(first - second) * parties.parameters.modulus / gallery.scheme.unit
    assert spread == pytest.approx(2**-11 * np.sqrt(2 / 3), rel=0.25)


def test_the_database_server_gets_back_only_ciphertexts_and_bits(parties):
    gallery, q = parties.gallery(), parties.parameters.modulus
    parties.fill(gallery, PEOPLE[:16])
    _, sent = parties.seen_during(
        lambda: (parties.verify(gallery, 0, PEOPLE[0]), parties.identify(gallery, PEOPLE[0]))
    )
    replies = [reply for reply in sent if isinstance(reply, pb.DecideReply)]
    assert all(set(reply.decisions) <= {0, 1} for reply in replies)
    bodies = [reply.shares.body for reply in replies if reply.HasField("shares")]
    assert [len(body) / 8 / 4096 for body in bodies] == [1, shares.ciphertexts_for(16, 12)]
    for body in bodies:
        assert stats.kstest(np.frombuffer(body, "<u4") / q**0.5, "uniform").pvalue > 1e-8


def test_a_small_batch_shows_each_prefix_under_its_own_factor_and_in_a_random_place(parties):
    gallery, ring = parties.gallery(), ring_for(parties.parameters)
    parties.fill(gallery, people(1024))
    received, _ = parties.seen_during(lambda: parties.identify(gallery, PEOPLE[0] * -1))
    replies = [ring.decode_slots(parties.decrypt(c)) for c in received[-1].blinded.comparisons]
    slots = np.reshape(replies, (12, 1024))
    assert np.array_equal(slots[11] == 0, slots[0] == 0)
    zeros = slots[:11] == 0
    assert zeros.sum(axis=0).max() == 1
    assert stats.binomtest(int(zeros.sum()), 1024).pvalue > 1e-8
    assert stats.chisquare(zeros.sum(axis=1)).pvalue > 1e-8
    assert (np.diff(np.sort(slots[:11], axis=0), axis=0) == 0).sum() < 12
