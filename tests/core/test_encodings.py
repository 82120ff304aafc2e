"""Templates, codewords, NTRU's arithmetic, wire checks and randomness."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from support import again, people
from veilmatch_authserver.keys import ntru_secret
from veilmatch_core import codewords, ntru, randomness, wire
from veilmatch_core.errors import InvalidArgument, InvalidEmbedding, MalformedCiphertext
from veilmatch_core.names import checked_name
from veilmatch_core.parameters import parameters_for
from veilmatch_core.protocols import bounds
from veilmatch_core.schemes import scheme_for
from veilmatch_core.templates import TemplateKind, clear_templates, similarity_at_cosine

PARAMETERS = parameters_for(128)
seeds = st.integers(0, 2**32 - 1)


@given(seed=seeds, dim=st.integers(4, 1024), name=st.sampled_from(["bfv", "ntru"]))
def test_ranked_similarities_lie_on_the_schemes_steps(seed, dim, name):
    scheme = scheme_for(name, PARAMETERS, dim)
    a, b = clear_templates(scheme.kind, people(2, dim, seed).astype(float))
    steps = (1 - a @ b) / scheme.step
    assert steps == pytest.approx(round(steps), abs=1e-6)
    assert a @ b - scheme.boundary(a @ b) == pytest.approx(scheme.step / 2)


@given(seed=seeds, exponent=st.integers(-300, 300), name=st.sampled_from(["ckks", "bfv", "ntru"]))
def test_a_template_does_not_depend_on_scale(seed, exponent, name):
    scheme, embedding = scheme_for(name, PARAMETERS, 64), people(1, 64, seed).astype(float)
    assert np.array_equal(scheme.templates(embedding * 2.0**exponent), scheme.templates(embedding))


@pytest.mark.parametrize("name", ["bfv", "ntru"])
def test_heavy_ties_are_refused_and_quantised_embeddings_are_not(name):
    scheme, embedding = scheme_for(name, PARAMETERS, 512), people(1)
    for tied in (np.eye(1, 512), np.maximum(embedding, 0), np.sign(embedding)):
        with pytest.raises(InvalidEmbedding, match="equal values"):
            scheme.templates(tied)
    assert scheme.templates(np.rint(people(100) * 30).astype(np.int8)).shape[0] == 100


@pytest.mark.parametrize("kind", list(TemplateKind))
@pytest.mark.parametrize("cosine", [-0.5, 0, 0.33, 0.9])
def test_a_cosine_maps_to_the_mean_similarity(kind, cosine):
    first = people(300)
    second = np.array([again(row, cosine, seed) for seed, row in enumerate(first)])
    mean = (clear_templates(kind, first) * clear_templates(kind, second)).sum(axis=1).mean()
    assert similarity_at_cosine(kind, cosine) == pytest.approx(mean, abs=0.005)


@pytest.mark.parametrize(
    ("name", "dim"), [("ckks", 2049), ("bfv", 1025), ("ntru", 1025), ("ckks", 1), ("rsa", 8)]
)
def test_unsupported_schemes_and_dimensions_are_refused(name, dim):
    with pytest.raises(InvalidArgument):
        scheme_for(name, PARAMETERS, dim)


@pytest.mark.parametrize(
    ("security", "dim", "least"),
    [(128, 128, 10), (128, 256, 13), (128, 512, 18), (128, 1024, 27), (256, 512, 27)],
)
def test_bfv_takes_enough_projections(security, dim, least):
    assert bounds.projection_count(scheme_for("bfv", parameters_for(security), dim)) >= least


@given(
    message=st.integers(-(2**40), 2**40),
    security=st.sampled_from([128, 256]),
    noise=st.floats(-0.49, 0.49),
)
def test_codewords(message, security, noise):
    q, t = parameters_for(security).modulus, parameters_for(security).plain_modulus
    [phase] = codewords.encode(np.array([message]), q, t).tolist()
    assert (phase - (2 * q * message + t) // (2 * t)) % q == 0
    assert (codewords.decode(np.array([phase + int(noise * q / t)]), q, t)[0] - message) % t == 0


@given(seed=seeds)
def test_ntru_products_are_exact(seed):
    a, b = np.random.default_rng(seed).integers(0, ntru.MODULUS, (2, ntru.DEGREE))
    full = np.r_[np.convolve(a, b), 0]
    assert np.array_equal(
        ntru.times(a, b), (full[: ntru.DEGREE] + full[ntru.DEGREE :]) % ntru.MODULUS
    )


@given(seed=seeds, blocks=st.integers(1, 4))
def test_ntru_packing(seed, blocks):
    values = np.random.default_rng(seed).integers(0, ntru.MODULUS, (blocks, ntru.DEGREE))
    assert np.array_equal(ntru.unpack(ntru.pack(values), blocks), values)
    number = sum(int(value) << 12 * i for i, value in enumerate(values.flat))
    assert ntru.pack(values) == number.to_bytes(ntru.packed_size(blocks), "little")
    several = np.stack([values, values[::-1], values // 3])
    assert (body := ntru.pack(several)) == b"".join(map(ntru.pack, several))
    assert np.array_equal(ntru.unpack(body, blocks, 3), np.concatenate(several))


def test_ntru_pads_are_fresh_and_even_in_every_place():
    bits = ntru.random_bits(2000, 3, 7)
    assert set(bits.flat) == {0, 1} and np.abs(bits.mean(axis=0) - 0.5).max() < 0.1
    assert not np.array_equal(bits, ntru.random_bits(2000, 3, 7))


def test_ntru_adds_bits_with_a_wide_margin():
    (secret, public), bits = (
        ntru_secret.generate(),
        np.random.default_rng(0).integers(0, 2, (3, 50, 1536)),
    )
    messages, noise = secret.decrypt(
        sum(ntru.encrypt(public, ntru.with_spare_bits(rows)) for rows in bits)
    )
    assert np.array_equal(ntru.without_spare_bits(messages, 1536), bits.sum(axis=0) % 2)
    assert ntru.MODULUS / 4 / noise.std() > 20
    assert np.count_nonzero(ntru.times(secret.f, public)) == 510


@given(
    body=st.binary(max_size=64), length=st.sampled_from([0, 1, 1232, 65535, 65536, 65537, 196608])
)
def test_parsers_accept_or_refuse_and_do_nothing_else(body, length):
    body = ((body or b"\0") * length)[:length]
    for parse, back in [
        (lambda: wire.ciphertext_from_bytes(body, PARAMETERS), np.ndarray.tobytes),
        (lambda: wire.key_from_bytes(body, PARAMETERS, 2), np.ndarray.tobytes),
        (lambda: ntru.unpack(body, 1), ntru.pack),
    ]:
        try:
            assert back(parse()) == body
        except MalformedCiphertext as error:
            assert any(cause in str(error) for cause in ("bytes", "range", "padding"))


@given(at=st.integers(0, 16383))
def test_a_residue_equal_to_its_prime_is_refused(at):
    words, prime = np.zeros(16384, "<u4"), PARAMETERS.primes[at // 4096 % 2]
    words[at] = prime - 1
    assert wire.ciphertext_from_bytes(words.tobytes(), PARAMETERS).max() == prime - 1
    words[at] = prime
    with pytest.raises(MalformedCiphertext, match="out of range"):
        wire.ciphertext_from_bytes(words.tobytes(), PARAMETERS)


@pytest.mark.parametrize("bound", [1, 2**46, 2**62 + 2**61, PARAMETERS.modulus // 2])
def test_random_values_are_uniform(bound):
    values = randomness.within(bound, 30000)
    counts = np.histogram(values / bound, bins=3, range=(-1, 1))[0]
    assert counts.sum() == 30000
    assert stats.chisquare(counts).pvalue > 1e-9


def test_errors_are_binomial():
    values = randomness.binomial(21, 100000)
    assert (values.mean(), values.var()) == pytest.approx((0, 10.5), abs=0.4)


DRAWS_AROUND_A_FORK = """
import os
from veilmatch_core import randomness

print(randomness.words(2), flush=True)
if os.fork():
    os.wait()
print(randomness.words(2))
"""


def test_randomness_does_not_repeat_after_a_fork():
    drawn = subprocess.check_output([sys.executable, "-c", DRAWS_AROUND_A_FORK]).splitlines()
    assert len(set(drawn)) == len(drawn) == 3


def test_an_integer_id_has_the_same_limit_as_its_digits():
    assert checked_name(10**255) == "1" + "0" * 255
    with pytest.raises(InvalidArgument, match="at most 256 characters, not 257"):
        checked_name(10**256)
    with pytest.raises(InvalidArgument, match="at most 256 characters"):
        checked_name(-(10**5000))
