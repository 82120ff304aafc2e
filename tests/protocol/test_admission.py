"""A client with a valid certificate sends what no SDK would.

Each check is the only guard of some probe.
"""

from unittest import mock

import numpy as np
import pytest

from support import people
from veilmatch_authserver.service import protocols as calls
from veilmatch_core import codewords, ntru, randomness, wire
from veilmatch_core.errors import MalformedCiphertext
from veilmatch_core.layout import Layout
from veilmatch_core.packing import gather, interleave
from veilmatch_core.protocols import admission
from veilmatch_core.protocols.bounds import projection_count
from veilmatch_core.schemes.ckks import SCALE

ADA = people(1)[0]


def honest(scheme):
    return scheme.templates(ADA[None])[0]


def phases_of(scheme, values, at=0):
    phases = np.zeros(scheme.parameters.degree, np.int64)
    phases[at : at + len(values)] = scheme.encode(np.asarray(values))
    return phases


def with_squares(values, total):
    """The values, with the last few changed so that their squares sum to `total` exactly."""
    values = [*map(int, values[:-12]), *[0] * 12]
    left = total - sum(value**2 for value in values)
    for i in range(1, 13):
        values[-i] = int(np.sqrt(float(left)) * (1 - 1e-15)) if left > 4 else min(left, 1)
        left -= values[-i] ** 2
    assert left == 0
    return np.array(values)


def wrapped_around(scheme):
    """Far too long, and of the right norm modulo q or t."""
    wrap = (
        scheme.parameters.modulus if scheme.name == "ckks" else 3 * scheme.parameters.plain_modulus
    )
    stretch = np.sqrt(1 + wrap / scheme.squared_length) * 0.9
    return phases_of(
        scheme, with_squares(np.trunc(honest(scheme) * stretch), scheme.squared_length + wrap)
    )


def offset_by_a_constant(scheme):
    """Projection vectors that sum to zero would miss it. Its norm is right modulo q or t, too."""
    wrap = (
        scheme.parameters.modulus if scheme.name == "ckks" else 3 * scheme.parameters.plain_modulus
    )
    offset = int(np.sqrt(wrap / scheme.dim) * 0.97)
    return phases_of(scheme, with_squares(honest(scheme) + offset, scheme.squared_length + wrap))


def norm_repaired_by_noise(scheme):
    """BFV: a template that is 4 too long, and noise whose square takes that off again."""
    q, t = scheme.parameters.modulus, scheme.parameters.plain_modulus
    values = with_squares(honest(scheme), scheme.squared_length + 4)
    gap = (
        scheme.product_phase(scheme.squared_length)
        - scheme.product_phase(scheme.squared_length + 4)
    ) % q
    phases = phases_of(scheme, values)
    phases[: scheme.dim] += np.rint(np.sqrt(gap / t / scheme.dim)).astype(np.int64) * np.resize(
        [1, -1], scheme.dim
    )
    return phases


def stray_value(scheme):
    """Too small to change the norm, and in a neighbour's lane."""
    phases = phases_of(scheme, honest(scheme))
    phases[scheme.dim + 5] = 600
    return phases


def noisy(scheme):
    phases = phases_of(scheme, honest(scheme))
    phases[: scheme.dim] += np.random.default_rng(0).integers(-(2**17), 2**17, scheme.dim)
    return phases


def random_phases(scheme):
    return np.random.default_rng(0).integers(-(2**62), 2**62, scheme.parameters.degree)


MALFORMED = {
    # The probe, and the checks that it fails under CKKS and under BFV. None: at least one.
    "zero": (lambda s: phases_of(s, [0]), {"length"}, {"length"}),
    "shorter": (lambda s: phases_of(s, honest(s) // 2), {"length"}, {"length"}),
    "scaled": (
        lambda s: phases_of(s, honest(s) * 40),
        {"length", "projections"},
        {"length", "projections"},
    ),
    "another lane": (lambda s: phases_of(s, honest(s), at=512), {"support"}, {"support"}),
    "stray value": (stray_value, {"support"}, {"support"}),
    "random": (random_phases, None, None),
    "wrapped around": (wrapped_around, {"projections"}, {"projections"}),
    "offset by a constant": (offset_by_a_constant, {"projections"}, {"projections"}),
    "noisy": (noisy, {"length"}, None),
}


# Under CKKS these are so long that encryption's noise would move their norm one time in a thousand.
SENT_WITHOUT_NOISE = {"wrapped around", "offset by a constant"}


def without_noise(parties, phases):
    primes = np.array(parties.parameters.primes)[:, None]
    return np.stack([phases % primes, np.zeros((2, len(phases)))]).astype("<u4").tobytes()


def failures(parties, gallery, body):
    """Returns the checks that the ciphertext fails, which a real server keeps to itself."""
    failed = set()
    with mock.patch.object(calls, "_refuse_if_any", failed.update):
        parties.backend.matcher(gallery).admit(parties.key.id, body, [])
    return failed


def assert_refused_everywhere(parties, name, body):
    for hide_scores in (True, False):
        gallery = parties.gallery(
            name, hide_scores=hide_scores, threshold=-1, identify_threshold=-1
        )
        parties.enrol(gallery, "ada", ADA)
        for call in (
            lambda g: parties.verify(g, "ada", body),
            lambda g: parties.identify(g, body),
            lambda g: parties.enrol(g, "eve", body),
        ):
            with pytest.raises(MalformedCiphertext, match="admission"):
                call(gallery)
        assert parties.identify(gallery, ADA) == ["ada"]


@pytest.mark.parametrize("name", ["ckks", "bfv"])
@pytest.mark.parametrize("kind", MALFORMED)
def test_a_malformed_probe_is_refused(parties, name, kind):
    gallery, (make, *expected) = parties.gallery(name), MALFORMED[kind]
    phases = make(gallery.scheme)
    if kind in SENT_WITHOUT_NOISE:
        body = without_noise(parties, phases)
    else:
        body = parties.encryptor.encrypt_phases(phases)
    failed = failures(parties, gallery, body)
    assert failed == (expected[name == "bfv"] or failed) != set()
    assert_refused_everywhere(parties, name, body)


def test_bfv_noise_cannot_repair_a_wrong_norm(parties):
    gallery = parties.gallery("bfv")
    phases = norm_repaired_by_noise(gallery.scheme)
    # Encryption's own noise moves the square by more than a codeword, so the client uses none.
    q, t = parties.parameters.modulus, parties.parameters.plain_modulus
    for i in range(gallery.scheme.dim):
        square = t * sum(int(phase) ** 2 for phase in phases[:512])
        miss = (
            square - gallery.scheme.product_phase(gallery.scheme.squared_length) + q // 2
        ) % q - q // 2
        if abs(miss) < q / t / 8:
            break
        noise = phases[i] - codewords.encode(codewords.decode(phases[i], q, t), q, t)
        phases[i] -= round(miss / (2 * t * int(noise)))
    body = without_noise(parties, phases)
    assert failures(parties, gallery, body) == {"noise"}
    assert_refused_everywhere(parties, "bfv", body)


def test_a_ckks_probe_holding_a_third_is_refused(parties):
    """1/3 modulo q, in nine places: its square is whole, and a third of projections miss it."""
    gallery, q = parties.gallery(), parties.parameters.modulus
    values = honest(gallery.scheme)
    values[:9] = 0
    values = np.rint(values * (SCALE / np.linalg.norm(values))).astype(np.int64)
    values[:9] = (pow(3, -1, q) + q // 2) % q - q // 2
    for _ in range(20):
        assert "projections" in failures(parties, gallery, parties.encryptor.encrypt_phases(values))


@pytest.mark.parametrize("kind", ["zeros", "ones", "centre", "one bit more", "planes swapped"])
def test_ntru_bits_of_the_wrong_weight_are_refused(parties, kind):
    gallery = parties.gallery("ntru")
    bits = honest(gallery.scheme)
    bits = {
        "zeros": bits * 0,
        "ones": bits * 0 + 1,
        "centre": np.r_[np.ones(512, int), bits[512:1024], np.zeros(512, int)],
        "one bit more": bits | (np.arange(1536) == 1024 + bits[1024:].argmin()),
        "planes swapped": np.roll(bits, 512),
    }[kind]
    body = gallery.scheme.encrypt(parties.encryptor, bits[None])
    assert failures(parties, gallery, body) == {"planes"}
    assert_refused_everywhere(parties, "ntru", body)


@pytest.mark.parametrize("noise", [10, 2048])
def test_a_noisy_ntru_ciphertext_is_refused_even_if_it_decrypts(parties, noise):
    scheme = parties.gallery("ntru").scheme
    ciphertext = scheme.unpack(scheme.encrypt(parties.encryptor, honest(scheme)[None]), 1)
    ciphertext += np.random.default_rng(0).integers(-noise, noise + 1, ciphertext.shape)
    bits = ntru.without_spare_bits(parties.key.ntru.decrypt(ciphertext)[0], 1536)
    assert np.array_equal(bits[0], honest(scheme)) == (noise == 10)
    assert_refused_everywhere(parties, "ntru", ntru.pack(ciphertext))


@pytest.mark.parametrize("name", ["ckks", "bfv", "ntru"])
def test_honest_probes_are_admitted(parties, parties_256, name):
    for running in (parties, parties_256):
        for dim in (128, 512, 1024):
            gallery = running.gallery(name, dim)
            for embedding in people(8, dim):
                assert failures(running, gallery, running.encrypt(gallery, embedding)) == set()


def test_each_admission_draws_projection_vectors_of_its_own(parties, monkeypatch):
    """The other tests seed them. Here one ciphertext is projected twice, as a server does it."""
    monkeypatch.setattr(admission, "randomness", randomness)
    gallery = parties.gallery()
    body = parties.encrypt(gallery, ADA)
    received, _ = parties.seen_during(lambda: [failures(parties, gallery, body) for _ in range(2)])
    first, second = (parties.decrypt(evidence.products)[1:] for evidence in received)
    assert np.abs(first - second).mean() > SCALE / 10


@pytest.mark.parametrize("name", ["ckks", "bfv"])
@pytest.mark.parametrize("dim", [100, 512, 1024])
def test_interleaving_keeps_each_phase_as_it_is(parties, name, dim):
    scheme, evaluator = parties.gallery(name, dim).scheme, parties.evaluator
    count, ring = projection_count(scheme) // scheme.lanes, evaluator.ring
    phases = np.random.default_rng(0).integers(-(2**62), 2**62, (1 + count, ring.degree))
    bodies = map(parties.encryptor.encrypt_phases, phases)
    first, *others = (
        ring.from_coefficients(wire.ciphertext_from_bytes(body, ring.parameters)) for body in bodies
    )
    seen = parties.phases(*interleave(evaluator, scheme.layout, first, others))
    expected = np.r_[phases[0, 0], phases[:0:-1, :: scheme.layout.width].T.ravel()]
    assert np.abs(seen - expected).max() < 400


@pytest.mark.parametrize("count", [1, 2, 33, 512])
def test_gathering_keeps_each_phase_as_it_is(parties, count):
    ring, rng = parties.evaluator.ring, np.random.default_rng(count)
    phases, chosen = rng.integers(-(2**62), 2**62, ring.degree), rng.choice(ring.degree, count)
    body = parties.encryptor.encrypt_phases(phases)
    source = ring.from_coefficients(wire.ciphertext_from_bytes(body, ring.parameters))
    layout = Layout.for_single_scores(ring.degree)
    packed, indices = gather(parties.evaluator, layout, [(source, int(at)) for at in chosen])
    seen = parties.phases(packed, np.sort(indices))
    assert np.abs(seen - phases[chosen[np.argsort(indices)]]).max() < 2**17


@pytest.mark.parametrize("hide_scores", [True, False])
@pytest.mark.parametrize("size", [0, 4200])
def test_a_search_of_nothing_or_of_several_segments_refuses_a_malformed_probe(
    parties, hide_scores, size
):
    gallery = parties.gallery(hide_scores=hide_scores, identify_threshold=-1)
    parties.fill(gallery, people(4200)[:size])
    with pytest.raises(MalformedCiphertext, match="admission"):
        parties.identify(gallery, parties.encryptor.encrypt_phases(np.zeros(1, np.int64)))
