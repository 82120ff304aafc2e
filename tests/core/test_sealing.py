"""Sealed samples with no server: their arithmetic, their refusals, and what each server sees.

Each test of a server's view also runs against variants with one protection removed, where the
same attack must succeed.
"""

import os
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import SCHEMES, people
from veilmatch_authserver.keys.sealing_secret import SEED_BYTES, SealingSecret
from veilmatch_core import prime_field, randomness
from veilmatch_core.errors import LimitExceeded, MalformedCiphertext
from veilmatch_core.parameters import parameters_for
from veilmatch_core.prime_field import PRIME, elements_from_bytes, elements_to_bytes
from veilmatch_core.protocols import sealing
from veilmatch_core.schemes import ckks, scheme_for
from veilmatch_core.sealing_keys import SealingKey

CONTEXT = b"one call"
seeds = st.integers(0, 2**32 - 1)


@cache
def keys(security, number):
    secret = SealingSecret.from_seed(parameters_for(security), os.urandom(SEED_BYTES))
    return secret, SealingKey(str(number), secret.parameters, secret.public_key, 0, 0)


def scheme_named(name, dim=512, security=128):
    return scheme_for(name, parameters_for(security), dim)


def sealed_from(scheme, templates):
    return sealing.seal(keys(scheme.parameters.security, 0)[1], scheme, CONTEXT, templates)


def exchange(scheme, sealed, rows=1, context=CONTEXT, key=0):
    """Runs both servers' steps up to the verdict, and returns all that either of them held."""
    pending, request = sealing.request_checks(scheme, context, sealed, rows)
    seed = keys(scheme.parameters.security, key)[0].open(request.seal, request.info)
    pads, answer = sealing.answer_checks(scheme, seed, request)
    return SimpleNamespace(pending=pending, request=request, seed=seed, pads=pads, answer=answer)


def admit(scheme, sealed, rows=1, **options):
    held = exchange(scheme, sealed, rows, **options)
    sealing.require_admitted(scheme, held.pending, held.answer)
    return held


def extreme_words(rng, *shape):
    """Uniform words, with half of them at the edges where carries run furthest."""
    edges = rng.choice(np.array([0, 1, 2**32 - 1, 2**63, 2**64 - 1], np.uint64), shape)
    return np.where(rng.random(shape) < 0.5, edges, rng.integers(0, 2**64, shape, np.uint64))


@settings(max_examples=40)
@given(
    seed=seeds,
    count=st.integers(1, 10),
    dim=st.sampled_from([1, 2, 77, 2048]),
    factor=st.integers(0, PRIME - 1) | st.sampled_from([0, 1, PRIME - 1]),
)
def test_the_fields_vectors_agree_with_pythons_integers(seed, count, dim, factor):
    rng = np.random.default_rng(seed)
    words, body = extreme_words(rng, count, dim), extreme_words(rng, count, dim, 3).tobytes()
    small, large = words.astype(object), elements_from_bytes(body).reshape(count, dim)
    y, a = prime_field.from_words(words), prime_field.from_bytes(body, dim)
    assert prime_field.inner_products(a, y).tolist() == (large * small).sum(axis=1).tolist()
    summed = elements_from_bytes(prime_field.scale_and_add(factor, y, a).tobytes())
    assert (summed % PRIME).tolist() == ((factor * small + large) % PRIME).ravel().tolist()


def test_the_largest_inner_products_stay_apart():
    ones = prime_field.from_bytes(b"\xff" * (3 * 2048 * 24), 2048)
    words = prime_field.from_words(np.full((3, 2048), 2**64 - 1, np.uint64))
    expected = 2048 * (2**192 - 1) * (2**64 - 1)
    assert prime_field.inner_products(ones, words).tolist() == [expected] * 3


def test_a_key_stream_is_the_same_however_it_is_taken():
    sizes, stream = (0, 5, 2**16, 3, 2**17 + 7), randomness.stream_from(bytes(32))
    taken = b"".join(randomness.take_from(stream, size) for size in sizes)
    assert taken == randomness.stream_from(bytes(32)).update(bytes(sum(sizes)))


@given(seed=seeds, name=st.sampled_from(["ckks", "bfv"]), security=st.sampled_from([128, 256]))
def test_the_encodings_of_two_shares_differ_by_that_of_the_template(seed, name, security):
    scheme, rng = scheme_named(name, 64, security), np.random.default_rng(seed)
    template, q = scheme.templates(people(1, 64, seed)), scheme.parameters.modulus
    pads = scheme.pads_from(extreme_words(rng, 1, 64))
    shares = [
        scheme.encode_share(share).astype(object)
        for share in (scheme.apply_pads(template, pads), pads)
    ]
    error = (shares[0] - shares[1] - scheme.encode(template).astype(object) + q // 2) % q - q // 2
    assert np.abs(error).max() <= (1 if name == "bfv" else 4.5 * ckks.SEALED_GAIN)


@settings(max_examples=60)
@given(
    seed=seeds,
    name=st.sampled_from(SCHEMES),
    security=st.sampled_from([128, 256]),
    dim=st.integers(4, 1024),
    rows=st.integers(1, 12),
)
def test_honest_rows_are_admitted(seed, name, security, dim, rows):
    scheme = scheme_named(name, dim, security)
    templates = scheme.templates(people(rows, dim, seed).astype(float))
    held = admit(scheme, sealed_from(scheme, templates), rows)
    padded, pads = held.pending.padded, held.pads
    recovered = padded ^ pads if name == "ntru" else (padded - pads).view(np.int64)
    gain = ckks.SEALED_GAIN if name == "ckks" else 1
    assert np.abs(recovered * gain - templates).max() <= 4.5 * (gain - 1) + 5 * (gain > 1)


def wrong_templates(scheme):
    [good], spike = scheme.templates(people(1)), np.eye(1, scheme.planes * scheme.dim, dtype=int)[0]
    if scheme.name == "ntru":
        return [good * 0, good | 1, good ^ spike, np.roll(good, scheme.dim)]
    wraps = [2**32, 2**38, 2**62, scheme.parameters.plain_modulus << 6]
    one_off = good + 4 * spike if scheme.name == "bfv" else good + good // 10_000
    return [good * 0, good * 2, good // 2, one_off, *(good + wrap * spike for wrap in wraps)]


@pytest.mark.parametrize("name", SCHEMES)
def test_a_row_of_the_wrong_length_is_refused_and_named(name):
    scheme = scheme_named(name)
    for wrong in wrong_templates(scheme):
        with pytest.raises(MalformedCiphertext, match=r"the template .* its length"):
            admit(scheme, sealed_from(scheme, wrong[None]))
        rows = scheme.templates(people(5))
        rows[3] = wrong
        with pytest.raises(MalformedCiphertext, match=r"template 4 .* its length"):
            admit(scheme, sealed_from(scheme, rows), 5)


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize("checked", [True, False], ids=["sound", "shares unchecked"])
def test_a_false_share_cannot_repair_a_wrong_length(name, checked, monkeypatch):
    """The client sends a template of zeros, and a c that makes its length come out right."""
    scheme = scheme_named(name)
    [good] = scheme.templates(people(1)) // (ckks.SEALED_GAIN if name == "ckks" else 1)
    lengths = (good.reshape(scheme.planes, -1).astype(object) ** 2).sum(axis=1)
    lie = np.column_stack([-lengths * pow(2, -1, PRIME), 0 * lengths])
    with monkeypatch.context() as patch:
        patch.setattr(prime_field, "elements_to_bytes", lambda true: elements_to_bytes(true + lie))
        sealed = sealed_from(scheme, 0 * good[None])
    if checked:
        with pytest.raises(MalformedCiphertext, match="shares are false"):
            admit(scheme, sealed)
    else:
        monkeypatch.setattr(sealing, "_challenge", lambda *_: 0)
        assert admit(scheme, sealed)


def flipped(body, at):
    return body[:at] + bytes([body[at] ^ 1]) + body[at:][1:]


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize("security", [128, 256])
def test_any_change_to_a_sealed_sample_is_refused(name, security):
    scheme = scheme_named(name, security=security)
    good, other = (sealed_from(scheme, scheme.templates(people(1))) for _ in range(2))
    assert admit(scheme, good)
    for part, body in vars(good).items():
        for changed, cause in [
            (body[:-1], "bytes"),
            (body + b"\0", "bytes"),
            (b"", "0 bytes"),
            (getattr(other, part), "does not open"),
            (bytes(len(body)), "does not open"),
            (b"\xff" * len(body), "does not open|out of range"),
            *(
                (flipped(body, at), "does not open")
                for at in (0, len(body) // 2, -60 % len(body), -1)
            ),
        ]:
            with pytest.raises(MalformedCiphertext, match=cause):
                admit(scheme, replace(good, **{part: changed}))
    for options in ({"context": b"another call"}, {"key": 1}):
        with pytest.raises(MalformedCiphertext, match="does not open"):
            admit(scheme, good, **options)


def test_a_sample_past_the_limit_is_refused_before_any_work():
    with pytest.raises(LimitExceeded, match="524,288 values"):
        sealing.request_checks(scheme_named("bfv"), b"", sealing.Sealed(b"", b"", b"", b""), 1025)


def test_no_two_lists_of_parts_have_one_digest():
    splits = [(b"ab", b"c"), (b"a", b"bc"), (b"abc",), (b"abc", b""), (b"", b"abc")]
    digests = {sealing.digest(label, *parts) for label in ("mask", "info") for parts in splits}
    assert len(digests) == 10


def constant_draw(number):
    """Makes the client's seed (0) or its nonce (1) a constant."""

    def patch(monkeypatch):
        draws = iter(range(10**6))
        urandom = lambda size: bytes(size) if next(draws) % 2 == number else os.urandom(size)  # noqa: E731
        monkeypatch.setattr(sealing, "os", SimpleNamespace(urandom=urandom))

    return patch


def without_masks(monkeypatch):
    masks = sealing._masks
    monkeypatch.setattr(sealing, "_masks", lambda *arguments: masks(*arguments) * 0)


def with_fresh_challenges(monkeypatch):
    monkeypatch.setattr(sealing, "_challenge", lambda *_: int.from_bytes(os.urandom(23)))


BROKEN = {
    "one seed": constant_draw(0),
    "no noise": lambda patch: patch.setattr(ckks, "SEALED_NOISE", 0),
    "no nonce": constant_draw(1),
    "no mask": without_masks,
    "a fresh challenge for each try": with_fresh_challenges,
}
TRIALS = 24


def attack_finds_the_face(scheme, view_of, distance):
    """Returns in how many trials a sample is nearer to another of its face than to seven others'.

    Confirming a guess is the same task, since a server can seal the template that it guesses.
    """
    templates, found = scheme.templates(people(8)), 0
    for trial in range(TRIALS):
        sample = view_of(templates[trial % 8])
        distances = [distance(sample, view_of(guess), guess) for guess in templates]
        found += distances[trial % 8] < min(np.delete(distances, trial % 8))
    return found


@pytest.mark.parametrize(
    ("name", "variant"),
    [*((n, v) for n in SCHEMES for v in ("sound", "one seed")), ("ckks", "no noise")],
)
def test_the_database_server_can_neither_confirm_a_guess_nor_link_two_samples(
    name, variant, monkeypatch
):
    """Of all that it holds, y and the squared length alone depend on the template."""
    scheme = scheme_named(name)
    BROKEN.get(variant, lambda _: None)(monkeypatch)

    def view_of(template):
        held = admit(scheme, sealed_from(scheme, template[None]))
        [y], c = held.pending.padded.astype(object), held.pending.shares[:, 0]
        return y, (elements_from_bytes(held.answer)[1::2].sum() - 2 * c.sum() + y @ y) % PRIME

    def by_values(first, second, _):
        return np.abs(first[0] - second[0]).sum()

    def by_low_bits(first, second, _):
        return ((first[0] - second[0]) % 4 != 0).sum()

    def by_length(first, second, _):
        return abs(first[1] - second[1])

    found = max(
        attack_finds_the_face(scheme, view_of, d) for d in (by_values, by_low_bits, by_length)
    )
    assert found <= 14 if variant == "sound" else found == TRIALS


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize(
    "variant", ["sound", "no nonce", "no mask", "a fresh challenge for each try"]
)
def test_the_authentication_server_can_neither_confirm_a_guess_nor_link_a_retried_call(
    name, variant, monkeypatch
):
    scheme = scheme_named(name, 64)
    if variant == "no nonce":  # The test knows CKKS's noise, which a server would have to guess.
        BROKEN["no noise"](monkeypatch)
    BROKEN.get(variant, lambda _: None)(monkeypatch)
    templates = scheme.templates(people(8, 64))

    def confirms(tries, guess):
        first, pads = tries[0], tries[0].pads
        (v, again), (rho, other) = zip(
            *((elements_from_bytes(each.request.masked), each.pending.challenge) for each in tries),
            strict=True,
        )
        y = scheme.apply_pads(guess[None], pads)
        body = y.astype(scheme.padded_type).tobytes()
        mask = sealing._masks(
            sealing.digest("mask", CONTEXT, bytes(32), body), sealing._vectors(scheme, y)
        )
        estimates = [
            v * pow(rho, -1, PRIME),
            (v - elements_from_bytes(mask.tobytes())) * pow(rho, -1, PRIME),
        ]
        if rho != other:
            estimates.append((v - again) * pow(rho - other, -1, PRIME))
        nearness = 9 if name == "ckks" else 0
        assert first.seed == tries[1].seed
        return any(np.abs(e % PRIME - y[0].astype(object)).max() <= nearness for e in estimates)

    sealed = sealed_from(scheme, templates[3:4])
    tries = [exchange(scheme, sealed) for _ in range(2)]
    confirmed = [i for i, guess in enumerate(templates) if confirms(tries, guess)]
    assert confirmed == ([] if variant == "sound" else [3])
    if variant == "sound":
        second = exchange(scheme, sealed_from(scheme, templates[3:4]))
        assert tries[0].request == tries[1].request
        difference = np.frombuffer(tries[0].request.masked, np.uint8) ^ np.frombuffer(
            second.request.masked, np.uint8
        )
        assert np.unpackbits(difference).mean() == pytest.approx(0.5, abs=0.035)
