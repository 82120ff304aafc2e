"""The hidden comparison at its edges, and an authentication server that misbehaves."""

import numpy as np
import pytest

from support import SCHEMES, again, people
from veilmatch_authserver import hidden
from veilmatch_core import shares
from veilmatch_core.errors import ProtocolError
from veilmatch_core.templates import clear_templates
from veilmatch_dbserver.matching.blinding import blind
from veilmatch_proto.v1 import authentication_pb2 as pb

PEOPLE = people(20)


def decided(parties, z, r, bits):
    """One batch of the comparison, on shares that the test chooses."""
    q, ring, outcome = parties.parameters.modulus, parties.evaluator.ring, []
    masked = np.zeros(ring.degree, np.int64)
    masked[: len(z)] = [
        ((2 * int(share) + 1) * q // 2 ** (bits + 1) + q // 2) % q - q // 2 for share in z
    ]
    kept = np.packbits(np.arange(ring.degree) < len(z), bitorder="little").tobytes()
    c0 = (masked[: len(z)] % np.array(ring.parameters.primes)[:, None]).astype("<u4").tobytes()
    scores = pb.Concealed(key_id=parties.key.id, kept=kept, c0=c0, c1=bytes(8 * ring.degree))
    requests = (pb.DecideRequest(blinded=blinded.comparisons) for blinded in outcome)
    replies = hidden.compare(parties.keys, pb.MaskedScores(scores=[scores], bits=bits), requests)
    outcome.append(blind(parties.evaluator, next(replies).shares, r, bits))
    return np.frombuffer(next(replies).decisions, np.bool_) ^ outcome[0].flips


@pytest.mark.parametrize("bits", [2, 3, 6])
def test_every_pair_of_small_shares(parties, bits):
    z, r = np.resize(np.indices((2**bits, 2**bits)).reshape(2, -1).T, (4096, 2)).T
    for _ in range(3):
        assert np.array_equal(decided(parties, z, r, bits), (z - r) % 2**bits < 2 ** (bits - 1))


@pytest.mark.parametrize(
    "count", [1, shares.MOST_LOOK_UPS, shares.MOST_LOOK_UPS + 1, 373, 1365, 2049, 4096]
)
@pytest.mark.parametrize("fewer_bits", [0, 1])
def test_shares_at_and_around_the_cut(parties, parties_256, count, fewer_bits):
    rng = np.random.default_rng(count)
    for running in (parties, parties_256):
        bits = shares.most_bits(running.parameters) - fewer_bits
        half = 2 ** (bits - 1)
        r = np.where(
            rng.random(count) < 0.3,
            rng.choice([0, half - 1, half], count),
            rng.integers(0, 2 * half, count),
        )
        gaps = rng.choice([-half, -2, -1, 0, 1, half - 1, 777], count)
        assert np.array_equal(decided(running, (r + gaps) % (2 * half), r, bits), gaps >= 0)


@pytest.mark.parametrize("scheme", ["bfv", "ntru"])
@pytest.mark.parametrize("dim", [128, 512, 1024])
@pytest.mark.parametrize("hide_scores", [True, False])
def test_exact_schemes_pass_a_score_equal_to_the_threshold_and_none_below(
    parties, scheme, dim, hide_scores
):
    gallery, embeddings = parties.gallery(scheme, dim, hide_scores=hide_scores), people(400, dim)
    parties.fill(gallery, embeddings[:200])
    clear = (
        clear_templates(gallery.scheme.kind, embeddings[:200])
        @ clear_templates(gallery.scheme.kind, embeddings[-1])[0]
    )
    matcher, decider = parties.backend.matcher(gallery), parties.backend.decider(gallery)
    probe = matcher.load(parties.key.id, parties.encrypt(gallery, embeddings[-1]))
    scores = matcher.search(probe, gallery.id, [parties.key.id], visible=False).scores
    evidence = matcher.evidence(probe)
    for threshold in (np.median(clear[:-1]), np.median(clear[:-1]) + 1e-6, -1, 1):
        found = sorted(hit.place for hit in decider.hits(evidence, scores, threshold))
        assert found == np.flatnonzero(clear >= threshold - 1e-9).tolist()


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("threshold", [-0.99, 0.0, 0.995])
def test_the_extreme_scores_do_not_wrap_around(parties, scheme, threshold):
    gallery = parties.gallery(scheme, threshold=threshold, identify_threshold=threshold)
    parties.fill(gallery, np.r_[PEOPLE[:1], -np.repeat(PEOPLE[:1], 9, axis=0)])
    assert parties.verify(gallery, 0, PEOPLE[0])
    assert not parties.verify(gallery, 1, PEOPLE[0])
    assert parties.identify(gallery, PEOPLE[0]) == ["0"]


@pytest.mark.parametrize(("hits", "top"), [(2, 5), (33, 40), (300, 3), (300, 100)])
@pytest.mark.parametrize("hide_scores", [True, False])
def test_hits_come_best_first_and_each_subject_once(parties, hits, top, hide_scores):
    gallery, rng = (
        parties.gallery(identify_threshold=0.2, hide_scores=hide_scores),
        np.random.default_rng(0),
    )
    cosines = rng.permutation(np.linspace(0.25, 0.99, hits))
    parties.fill(
        gallery, np.array([again(PEOPLE[0], cosine, seed) for seed, cosine in enumerate(cosines)])
    )
    parties.enrol(gallery, cosines.argmin(), PEOPLE[0])  # The worst subject's second is the best.
    expected = np.roll(np.argsort(-cosines), 1)[:top]
    assert parties.identify(gallery, PEOPLE[0], top) == list(map(str, expected))


def _on(kind, step, change):
    return lambda reply: (
        change(reply) if isinstance(reply, kind) and (not step or reply.HasField(step)) else reply
    )


def _shares(change, seed_bytes=32):
    def changed(reply):
        body, seed = change(reply.shares.body), reply.shares.seed[:seed_bytes]
        return pb.DecideReply(shares={"body": body, "seed": seed})

    return _on(pb.DecideReply, "shares", changed)


def _decisions(change):
    return _on(pb.DecideReply, "decisions", lambda r: pb.DecideReply(decisions=change(r.decisions)))


def _ranking(ranking):
    return _on(pb.DecideReply, "ranking", lambda reply: pb.DecideReply(ranking=ranking))


MISBEHAVIOUR = {
    "breaks off at once": _on(pb.DecideReply, "shares", lambda reply: None),
    "breaks off at the end": _on(pb.DecideReply, "decisions", lambda reply: None),
    "decides too early": _on(
        pb.DecideReply, "shares", lambda reply: pb.DecideReply(decisions=b"\1")
    ),
    "never decides": _on(pb.DecideReply, "decisions", lambda reply: pb.DecideReply(shares={})),
    "a share too few": _shares(lambda body: body[32768:]),
    "a share too many": _shares(lambda body: body + body[:32768]),
    "a short share": _shares(lambda body: body[:-4]),
    "a share out of range": _shares(lambda body: b"\xff" * len(body)),
    "a short seed": _shares(lambda body: body, seed_bytes=16),
    "a decision too many": _decisions(lambda decisions: decisions + b"\1"),
    "a decision that is no bit": _decisions(lambda decisions: b"\2" + decisions[1:]),
    "ranks a score that was not sent": _ranking({"hits": [20]}),
    "ranks a score twice": _ranking({"hits": [0, 0]}),
    "ranks nothing": _ranking(None),
    "recodes nothing": _on(pb.Ciphertexts, None, lambda reply: pb.Ciphertexts()),
}


@pytest.mark.parametrize("how", MISBEHAVIOUR)
def test_a_broken_round_is_an_error_and_never_a_match(parties, how, monkeypatch):
    gallery = parties.gallery(
        "ntru" if "recodes" in how else "ckks", hide_scores="ranks" not in how
    )
    parties.fill(gallery, PEOPLE)
    with monkeypatch.context() as patch:
        patch.setattr(parties.recorder, "tamper", MISBEHAVIOUR[how])
        with pytest.raises(ProtocolError):
            parties.verify(gallery, 0, PEOPLE[0])
        with pytest.raises(ProtocolError):
            parties.identify(gallery, PEOPLE[0])
    assert parties.verify(gallery, 0, PEOPLE[0])


def test_a_visible_score_above_the_norm_is_an_error(parties, monkeypatch):
    gallery = parties.gallery(hide_scores=False)
    too_long = parties.encryptor.encrypt_phases(gallery.scheme.templates(PEOPLE[:1])[0] * 3 // 2)
    with monkeypatch.context() as patch:  # As an administrator's import could store it.
        patch.setattr(parties, "encrypt", lambda *_: too_long)
        parties.fill(gallery, PEOPLE[:8])
    with pytest.raises(ProtocolError, match="out of range"):
        parties.verify(gallery, 0, PEOPLE[0])


def test_the_key_holder_refuses_evidence_of_the_wrong_size(parties):
    gallery = parties.gallery("bfv")
    matcher = parties.backend.matcher(gallery)
    evidence = matcher.evidence(matcher.load(parties.key.id, parties.encrypt(gallery, PEOPLE[0])))
    evidence.scheme.name = "ckks"  # Which takes fewer projections.
    with pytest.raises(ProtocolError, match="incomplete"):
        parties.backend.authservers.ask(lambda stub: stub.Admit, evidence)
