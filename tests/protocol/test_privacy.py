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
from veilmatch_core import ntru, randomness
from veilmatch_core.protocols import admission, concealment, ntru_count
from veilmatch_core.ring import ring_for
from veilmatch_core.templates import clear_templates
from veilmatch_dbserver.matching import hidden
from veilmatch_proto.v1 import authentication_pb2 as pb
from veilmatch_service.messages import concealed_from_message, concealed_to_message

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
    "no mask": lambda patch: without_randomness(patch, concealment, "within", lambda *_: 0),
}


def features(parties, received, sent):
    """Every number that the server can compute from one call, and the shape of the call."""
    q, numbers = parties.parameters.modulus, []
    for message in received:
        for part in concealed_in(message):
            phases = parties.decrypt(part)
            numbers += [phases[0] / q, abs(phases[0] / q), np.abs(phases / q).mean()]
        if isinstance(message, pb.RecodeRequest):
            blocks = ntru.unpack(message.padded.ciphertexts[:2463], 2)
            numbers.append(parties.key.ntru.decrypt(blocks)[0].mean())
        if isinstance(message, pb.TranscipherRequest):
            numbers += list(message.masked[:48:6])
        if isinstance(message, pb.ComparisonRequest):
            numbers += list(np.unpackbits(np.frombuffer(message.corrections[:2], np.uint8)))
    kept = [part.kept for message in received for part in concealed_in(message)]
    return numbers, (tuple(kept), *(message.ByteSize() for message in (*received, *sent)))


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
@pytest.mark.parametrize("variant", ["protected", "no mask", "visible"])
def test_a_match_cannot_be_told_from_a_non_match(parties, both_ways, scheme, variant, monkeypatch):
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
    """For each template: its score as received, and the corrections for its share's bits."""
    received, _ = parties.seen_during(lambda: parties.identify(gallery, probe))
    q = parties.parameters.modulus
    if not gallery.settings.hide_scores:
        return [np.concatenate([parties.decrypt(part) for part in received[-1].scores]) / q]
    [request] = (message for message in received if isinstance(message, pb.ComparisonRequest))
    scores = np.concatenate([parties.decrypt(part) for part in request.masked_scores]) / q
    first_group = np.frombuffer(request.corrections, np.uint8).reshape(-1, 64, 256)[:, 0]
    planes = np.unpackbits(first_group, bitorder="little")[: (request.bits - 1) * len(scores)]
    return [scores, *planes.reshape(-1, len(scores))]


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


@pytest.mark.parametrize("variant", ["protected", "no mask"])
def test_a_search_does_not_show_which_scores_pass(parties, variant, monkeypatch):
    gallery, probe = parties.gallery(identify_threshold=0.0), people(1, seed=9)[0]
    parties.fill(gallery, PEOPLE)
    monkeypatch.setattr(hidden.HiddenDecider, "best", lambda *_: [])
    UNPROTECTED.get(variant, lambda patch: None)(monkeypatch)
    order = np.argsort(gallery.scheme.layout.score_indices(32).ravel())
    passes = (PEOPLE @ probe > 0)[order]
    view = search_view(parties, gallery, probe)
    leak = best_correlation(view, [passes] * len(view))
    assert leak < 6 if variant == "protected" else leak > 9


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
def test_ntru_bits_are_unrelated_to_template_xor_probe(parties, both_ways, variant, monkeypatch):
    gallery, probe = parties.gallery("ntru"), again(PEOPLE[0])
    parties.fill(gallery, PEOPLE[:8])
    if variant == "no pad":
        no_pad = {"random_bits": lambda *shape: 0 * ntru.random_bits(*shape)}
        monkeypatch.setattr(ntru_count, "ntru", SimpleNamespace(**vars(ntru) | no_pad))
    received, _ = parties.seen_during(lambda: parties.identify(gallery, probe))
    scheme = gallery.scheme
    padded = b"".join(
        message.padded.ciphertexts for message in received if isinstance(message, pb.RecodeRequest)
    )
    seen = ntru.without_spare_bits(
        parties.key.ntru.decrypt(scheme.unpack(padded, len(padded) // 2463))[0], 1536
    )
    own = scheme.templates(probe[None])  # A public-key probe is also counted alone, for admission.
    agreement = (seen == np.r_[own, scheme.templates(PEOPLE[:8]) ^ own][-len(seen) :]).mean(axis=1)
    assert np.abs(agreement - 0.5).max() < 0.08 if variant == "protected" else agreement.min() == 1


def whole_view(parties, message):
    """All N phases of each ciphertext, with nothing in place of what was omitted from c0."""
    ring = ring_for(parties.parameters)
    for part in concealed_in(message):
        c0 = np.zeros((1 if part.one_prime else 2, ring.degree), "<u4")
        concealed = concealed_from_message(part, parties.parameters)
        c0[:, concealed.indices] = concealed.c0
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
    monkeypatch.setattr(parties, "encryption", "public-key")  # This way sends the most.

    def also_whole(evaluator, ciphertext, indices):
        whole = concealment.conceal(evaluator, ciphertext, np.arange(4096))
        extra.append(concealed_to_message(whole))
        return concealment.conceal(evaluator, ciphertext, indices)

    if variant == "nothing omitted":
        monkeypatch.setattr(admission, "conceal", also_whole)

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


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_round_that_is_tried_again_sends_no_mask_or_pad_twice(parties, scheme, monkeypatch):
    gallery, on_any = parties.gallery(scheme), type(parties.backend.authservers)._on_any
    parties.fill(gallery, PEOPLE[:8])

    def after_a_lost_reply(self, action):
        on_any(self, action)
        return on_any(self, action)

    monkeypatch.setattr(type(parties.backend.authservers), "_on_any", after_a_lost_reply)
    received, _ = parties.seen_during(
        lambda: (parties.verify(gallery, 0, PEOPLE[0]), parties.eraser.erase(gallery, "1", None))
    )
    masking = (pb.ComparisonRequest, pb.RecodeRequest, pb.RefreshRequest)
    secrets = []
    for message in (each for each in received if isinstance(each, masking)):
        secrets += [parties.decrypt(part).tobytes() for part in concealed_in(message)]
        secrets += [
            getattr(message, name) for name in ("nonce", "corrections") if hasattr(message, name)
        ]
        if isinstance(message, pb.RecodeRequest):
            secrets.append(message.padded.ciphertexts)
    assert len(set(secrets)) == len(secrets) >= 8
    # A sealed sample is the opposite case: a second value of v would show the padded template.
    first, second = (each for each in received if isinstance(each, pb.TranscipherRequest))
    assert first == second
