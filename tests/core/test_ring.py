"""The kernels against SEAL's Evaluator, bit for bit."""

import os
import subprocess
import sys

import numpy as np
import pytest
import seal
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from veilmatch_authserver.keys.secret_key import SecretKey
from veilmatch_authserver.phases import encrypt
from veilmatch_core import sealio, wire
from veilmatch_core.encryption import Encryptor
from veilmatch_core.keys import EvaluationKeys
from veilmatch_core.parameters import parameters_for
from veilmatch_core.protocols import bounds
from veilmatch_core.ring import Evaluator, times_monomial
from veilmatch_core.schemes import scheme_for
from veilmatch_core.templates import unit_vectors
from veilmatch_service.messages import ciphertexts_from_message

seeds = st.integers(0, 2**32 - 1)
few = settings(max_examples=5)


def loaded(context, words, ntt_form=True):
    return context.from_cipher_str(sealio.ciphertext_frame(context, words, ntt_form))


class Both:
    """The same keys in SEAL's objects and in ours."""

    def __init__(self, security):
        self.parameters = parameters = parameters_for(security)
        self.n = n = parameters.degree
        self.key, self.context = SecretKey.generate(parameters), sealio.context(parameters)
        secret = sealio.load_key_polynomial(self.context, self.key.ring.words)
        generator = seal.KeyGenerator(self.context, secret)
        self.relinearisation, self.galois, ours = generator.create_relin_keys(), {}, []
        steps = {pow(3, step, 2 * n): step for step in range(1, n // 2)} | {2 * n - 1: 0}
        for element in parameters.galois_elements:
            generator.create_galois_keys([steps[element]], keys := seal.GaloisKeys())
            self.galois[element] = keys
            ours.append(sealio.switching_key(keys.to_string(), n, n - 1 - element // 2))
        relinearisation = sealio.switching_key(self.relinearisation.to_string(), n)
        self.ours = Evaluator(self.key.public, EvaluationKeys(relinearisation, np.stack(ours)))
        self.theirs, self.ring = seal.Evaluator(self.context), self.ours.ring

    def random(self, seed, count=2):
        """Uniform residues, with a quarter of them at the edges of their range."""
        rng, primes = np.random.default_rng(seed), np.array(self.parameters.primes)[:, None]
        values = rng.integers(0, primes, (count, 2, self.n))
        edges = rng.integers(0, 3, values.shape) * (primes // 2) + rng.integers(0, 2, values.shape)
        return np.where(rng.random(values.shape) < 0.25, edges % primes, values).astype(float)

    def load(self, polys):
        return loaded(self.context, self.ring.to_words(polys))

    def assert_same(self, ours, theirs):
        assert np.array_equal(
            self.ring.to_words(ours), sealio.residues(theirs.to_string(), *ours.shape)
        )


@pytest.fixture(scope="module", params=[128, 256])
def both(request):
    return Both(request.param)


@few
@given(seed=seeds)
def test_transforms(both, seed):
    polys, context = both.random(seed), sealio.context(both.parameters, "bfv")
    evaluator, words = seal.Evaluator(context), both.ring.to_words(polys)
    forward = evaluator.transform_to_ntt(loaded(context, words, ntt_form=False))
    both.assert_same(both.ring.from_coefficients(polys), forward)
    both.assert_same(
        both.ring.to_coefficients(polys),
        evaluator.transform_from_ntt(loaded(context, words)),
    )


@few
@given(seed=seeds)
def test_product_and_relinearisation(both, seed):
    a, b = both.random(seed), both.random(seed + 1)
    ours, theirs = both.ring.tensor(a, b), both.theirs.multiply(both.load(a), both.load(b))
    both.assert_same(ours, theirs)
    both.assert_same(
        both.ours.relinearise(ours), both.theirs.relinearize(theirs, both.relinearisation)
    )


@few
@given(seed=seeds)
def test_automorphisms(both, seed):
    ciphertext = both.random(seed)
    for element, keys in both.galois.items():
        theirs = both.theirs.apply_galois(both.load(ciphertext), element, keys)
        both.assert_same(both.ours.automorphism(ciphertext, element), theirs)


@few
@given(seed=seeds, value=st.integers(1, 2**31))
def test_plain_products_sums_and_differences(both, seed, value):
    a, b = both.random(seed), both.random(seed + 1)
    plain = seal.CKKSEncoder(both.context).encode(
        np.random.default_rng(seed).random(both.n // 2), 2.0**30
    )
    factor = sealio.residues(plain.to_bytes(), 2, both.n).astype(float)
    product = both.theirs.multiply_plain(both.load(b), plain)
    both.assert_same(both.ring.multiply_plain(b, factor), product)
    constant = seal.CKKSEncoder(both.context).encode(float(value), 1.0)
    both.assert_same(
        both.ring.multiply_constant(b, value), both.theirs.multiply_plain(both.load(b), constant)
    )
    product.scale(1.0)
    total, difference = (
        both.theirs.add(both.load(a), product),
        both.theirs.sub(both.load(a), product),
    )
    both.ring.sum_and_difference(a, b, factor)
    both.assert_same(a, total)
    both.assert_same(b, difference)


@pytest.mark.parametrize(
    ("depth", "blocks", "count"), [(0, 1, 1), (1, 17, 3), (4, 3, 4), (7, 2, 1), (7, 1, 2)]
)
def test_scan(both, depth, blocks, count):
    queries = [
        np.array([both.random([k, g, 1]) for g in range(2 - k % 2 << depth)]) for k in range(count)
    ]
    held = [np.array([both.random([b, g]) for g in range(1 << depth)]) for b in range(blocks)]
    scanned = both.ring.scan([*map(both.ring.tile, held)], [*map(both.ring.tile, queries)])
    for query, products in zip(queries, scanned, strict=True):
        for block, ours in zip(held, products, strict=True):
            terms = [
                both.theirs.multiply(both.load(x), both.load(y))
                for x, y in zip(block, query, strict=False)
            ]
            both.assert_same(ours, both.theirs.add_many(terms))


@pytest.mark.parametrize("other", [1, 0.5, 0, -1])
def test_scan_is_exact_at_the_largest_sums(both, other):
    largest = np.array(both.parameters.primes)[:, None] // 2
    block = np.zeros((128, 2, 2, both.n)) + largest
    query = block.copy()
    query[:, 1] = np.floor(query[:, 1] * other) - 32767
    [[ours]] = both.ring.scan([both.ring.tile(block)], [both.ring.tile(query)])
    term = both.theirs.multiply(both.load(block[0]), both.load(query[0]))
    both.assert_same(ours, both.theirs.add_many([term] * 128))


def test_tiles_come_back(both):
    ciphertexts = np.array([both.random(seed) for seed in range(4)])
    both.ring.untile(both.ring.tile(ciphertexts), out := np.empty(ciphertexts.shape))
    assert np.array_equal(both.ring.to_words(out), ciphertexts)


@few
@given(seed=seeds, power=st.integers(-20000, 20000))
def test_monomials_shift_coefficients(both, seed, power):
    ring, polys = both.ring, both.random(seed)
    product = ring.multiply_plain(ring.from_coefficients(polys), ring.monomial(power))
    assert np.array_equal(
        ring.to_words(ring.to_coefficients(product)), ring.to_words(times_monomial(polys, power))
    )


@few
@given(seed=seeds)
def test_integers_come_back(both, seed):
    rng, half = np.random.default_rng(seed), both.parameters.modulus // 2
    integers = np.r_[rng.integers(-half, half, 100), -half, half, 0, 1, -1]
    ring, integers = both.ring, np.resize(integers, both.n)
    product = ring.to_words(ring.from_integers(integers)).astype(np.uint64)
    nothing = np.zeros((2, both.n), np.uint32)
    assert np.array_equal(ring.phases(product, nothing, ring.all_indices), integers)


def mixed(ring, ciphertext):
    return np.array([ring.to_coefficients(ciphertext[0]), ciphertext[1]])


@few
@given(seed=seeds)
def test_modulus_switching(both, seed):
    ciphertext, ring = both.random(seed), both.ring
    (theirs := both.load(ciphertext)).scale(2.0**40)
    theirs = sealio.residues(both.theirs.rescale_to_next(theirs).to_string(), 2, 1, both.n)
    ours = ring.switch_modulus(mixed(ring, ciphertext))
    assert np.array_equal(ring.to_words(ours), ring.to_words(mixed(ring, theirs)))


def phases_of(both, c0, c1):
    """Takes a mixed ciphertext."""
    product = both.key.ring.times(both.ring.to_words(c1))
    return both.ring.phases(product, both.ring.to_words(c0), both.ring.all_indices)


def test_modulus_switching_adds_the_noise_of_its_equation(both):
    zero = both.ours.rerandomise(both.ring.zero())
    expected = both.parameters.primes[1] * bounds.rounding_noise(both.parameters)
    assert phases_of(both, *both.ring.switch_modulus(zero)).std() == pytest.approx(expected, 0.1)


def test_the_authentication_servers_ciphertexts_have_seals_noise_and_a_fresh_uniform_half(both):
    ring, n = both.ring, both.n
    values = np.random.default_rng(0).integers(-(2**62), 2**62, n)
    replies = [encrypt(both.key, np.array([values] * 2)) for _ in range(2)]
    (ours, again), (later, _) = (
        ciphertexts_from_message(reply, both.parameters, 2) for reply in replies
    )
    secret = sealio.load_key_polynomial(both.context, both.key.ring.words)
    zero = seal.CKKSEncoder(both.context).encode(0.0, 1.0)
    theirs = seal.Encryptor(both.context, secret).encrypt_symmetric(zero).to_string()
    noise, other = (phases_of(both, *mixed(ring, part)) - values for part in (ours, again))
    seals = phases_of(both, *mixed(ring, sealio.residues(theirs, 2, 2, n)))
    assert noise.std() == pytest.approx(seals.std(), rel=0.1)
    assert abs(noise.mean()) < 0.4
    assert abs(np.corrcoef(noise, other)[0, 1]) < 0.1
    assert ((ours != again) & (ours != later)).mean() > 0.99
    assert (ours[1, 0] != ours[1, 1]).mean() > 0.99
    for row, prime in zip(ours[1], both.parameters.primes, strict=True):
        assert row.max() < prime
        assert stats.kstest(row / prime, "uniform").pvalue > 1e-8


def test_our_encryption_of_zero_has_seals_noise(both):
    def noise(ciphertext):
        return phases_of(both, *ciphertext)

    ours, again = (both.ours.rerandomise(both.ring.zero()) for _ in range(2))
    body = Encryptor(both.key.public).encrypt_phases(np.zeros(1, np.int64))
    c0, c1 = wire.ciphertext_from_bytes(body, both.parameters)
    theirs = (c0.astype(float), both.ring.from_coefficients(c1))
    assert noise(ours).std() == pytest.approx(noise(theirs).std(), rel=0.1)
    assert noise(ours).std() == pytest.approx(bounds.rounding_noise(both.parameters), rel=0.1)
    assert abs(noise(ours).mean()) < 3
    assert (both.ring.to_words(ours) != both.ring.to_words(again)).mean() > 0.99


def test_seals_bfv_decryptor_reads_our_ciphertexts_and_products(both):
    scheme, t = scheme_for("bfv", both.parameters, 512), both.parameters.plain_modulus
    context, ring = sealio.context(both.parameters, "bfv"), both.ring
    decryptor = seal.Decryptor(context, sealio.load_key_polynomial(context, both.key.ring.words))

    def decrypted(words):
        plain = decryptor.decrypt(loaded(context, words, ntt_form=False))
        return sealio.residues(plain.to_bytes(), plain.coeff_count()).astype(np.int64)

    a, b = scheme.templates(unit_vectors(np.random.default_rng(0).normal(size=(2, 512))))
    bodies = (scheme.encrypt(Encryptor(both.key.public), template[None]) for template in (a, b))
    first, second = (wire.ciphertext_from_bytes(body, both.parameters) for body in bodies)
    assert np.array_equal(decrypted(first), a * scheme.twist % t)
    product = ring.tensor(
        ring.from_coefficients(first), both.ours.reverse(ring.from_coefficients(second))
    )
    product = both.ours.relinearise(ring.multiply_constant(product, scheme.product_factor))
    score = decrypted(ring.to_words(ring.to_coefficients(ring.multiply_constant(product, 512))))[0]
    assert (
        score
        == round(scheme.unit * t / both.parameters.modulus / scheme.squared_length) * (a @ b) % t
    )


def test_a_wrong_shape_never_reaches_a_kernel(both):
    short = np.zeros((2, 2, both.n // 2))
    for call in (
        lambda: both.ring.tensor(short, short),
        lambda: both.ring.from_coefficients(short),
        lambda: both.ours.reverse(short),
        lambda: both.ours.relinearise(both.ring.zero()),
        lambda: both.ring.scan(
            [both.ring.tile(np.zeros((2, 2, 2, both.n)))], [both.ring.tile(both.ring.zero()[None])]
        ),
    ):
        with pytest.raises(ValueError, match=r"shape|cannot scan"):
            call()


@pytest.mark.skipif("NUMBA_CPU_NAME" in os.environ, reason="this is the run that it starts")
def test_the_same_holds_without_vector_or_fused_instructions():
    chosen = "128 and (transforms or relinearisation or automorphisms or largest)"
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", chosen]
    done = subprocess.run(
        command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
