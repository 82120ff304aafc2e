"""NTRU's secret key, with the key distribution of ntruhps4096821."""

from dataclasses import dataclass, field

import numpy as np

from veilmatch_core import ntru, randomness
from veilmatch_core.arrays import Integers
from veilmatch_core.ntru import DEGREE, KEY_WEIGHT, MODULUS, NtruCiphertexts, times


@dataclass(frozen=True, eq=False)
class NtruSecret:
    """The ternary polynomial f, with its inverse modulo 2."""

    f: Integers = field(repr=False)
    inverse_mod_2: Integers = field(repr=False)

    def to_bytes(self) -> bytes:
        """Returns both polynomials in the clear, as a key file holds them."""
        return ntru.pack(np.stack([self.f, self.inverse_mod_2]))

    @classmethod
    def from_bytes(cls, body: bytes) -> "NtruSecret":
        """Returns the secret that `to_bytes` wrote."""
        f, inverse_mod_2 = ntru.unpack(body, 2)
        return cls((f + 1) % MODULUS - 1, inverse_mod_2)

    def decrypt(self, ciphertexts: NtruCiphertexts) -> tuple[Integers, Integers]:
        """Returns the messages and the noise, since f * c is noise plus (q / 2) * f * m."""
        lifted = times(self.f, ciphertexts) + MODULUS // 4
        noise = (lifted & (MODULUS // 2 - 1)) - MODULUS // 4
        return times(lifted // (MODULUS // 2) & 1, self.inverse_mod_2, 2), noise


def _squared(a: Integers, count: int) -> Integers:
    """Returns a^(2^count) modulo 2, where squaring only permutes the coefficients."""
    return a[np.arange(DEGREE) * pow(2, -count, DEGREE) % DEGREE]


def _inverse_mod_2(f: Integers) -> Integers:
    """Returns f^(2^820 - 2) modulo 2, which is the inverse of f if it has one.

    In Itoh and Tsujii's way, `power` is f^(2^k - 1), and k goes to 819 one binary digit at a time.
    """
    power, k = f & 1, 1
    for digit in f"{DEGREE - 2:b}"[1:]:
        power, k = times(power, _squared(power, k), 2), 2 * k
        if digit == "1":
            power, k = times(f, _squared(power, 1), 2), k + 1
    return _squared(power, 1)


def generate() -> tuple[NtruSecret, Integers]:
    """Returns a new secret, and the public key g / f that goes with it.

    f is plain ternary: with f = 1 + 2F and an even modulus, the public key would give away g mod 2.
    """
    one = np.eye(1, DEGREE, dtype=np.int64)[0]
    while True:
        f = randomness.within(1, DEGREE)
        inverse_mod_2 = _inverse_mod_2(f)
        if (times(f, inverse_mod_2, 2) == one).all():
            break
    inverse = inverse_mod_2
    for _ in range(4):  # Each step of Newton's iteration doubles the bits that are right.
        inverse = times(inverse, 2 * one - times(f, inverse))
    shuffle = np.argsort(randomness.within(2**62, DEGREE))
    g = np.repeat([1, -1, 0], [KEY_WEIGHT // 2, KEY_WEIGHT // 2, DEGREE - KEY_WEIGHT])[shuffle]
    return NtruSecret(f, inverse_mod_2), times(g, inverse)
