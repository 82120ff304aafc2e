"""The NTRU count: from an encrypted XOR of two templates to a score like that of CKKS and BFV.

NTRU ciphertexts add up to the XOR of their bits, but cannot count those bits. So the bits move to
the ring of the other schemes, under a one-time pad.

    database server        pad     -> NTRU ciphertexts of the bits XOR a fresh pad
    authentication server  recode  -> a ring ciphertext with each padded bit as a sign
    database server        count

A padded bit's sign times the pad's sign is the bit's own sign. So the inner product of the two is
the number of equal bits minus that of different ones, which is equation 9. The authentication
server decrypts only uniform bits. It does see their noise, by which it can recognise a stored
template, though not read it. See docs/protocol.md, "The NTRU count".
"""

import numpy as np

from veilmatch_core import ntru
from veilmatch_core.arrays import Integers
from veilmatch_core.keys import PublicKey
from veilmatch_core.ntru import NtruCiphertexts
from veilmatch_core.ring import Ciphertext, Ciphertexts, ring_for, times_monomial
from veilmatch_core.schemes import Ntru


def pad(public_key: PublicKey, ciphertexts: NtruCiphertexts) -> tuple[Integers, NtruCiphertexts]:
    """Database server: returns fresh pads, and the ciphertexts plus encryptions of those pads.

    This is the only way in which an NTRU ciphertext leaves for the authentication server.
    """
    pads = ntru.random_bits(*ciphertexts.shape)
    return pads, ntru.xor(ciphertexts, ntru.encrypt(public_key.ntru, pads))


def recode(scheme: Ntru, padded_messages: Integers) -> Integers:
    """Authentication server: returns rows of N phases to encrypt, given the bits that it decrypted.

    A 0 becomes the phase +scale and a 1 becomes -scale. Each row holds as many templates as fit.
    """
    signs = _signs(scheme, padded_messages)
    phases = np.zeros((recoded_count(scheme, len(signs)), scheme.parameters.degree), np.int64)
    for i, template in enumerate(signs):
        row, start = _location(scheme, i)
        phases[row, start : start + scheme.bits] = scheme.scale * template
    return phases


def recoded_count(scheme: Ntru, templates: int) -> int:
    """Returns how many ring ciphertexts `recode` makes of this many templates."""
    return -(-templates // scheme.rows_per_ring_ciphertext)


def count(
    scheme: Ntru, pads: Integers, recoded: Ciphertexts, bits: range | None = None
) -> list[Ciphertext]:
    """Database server: returns for each template scale * (zeros - ones), in coefficient 0.

    It counts all of a template's bits, or else those in the given range.
    """
    ring, bits, counts = ring_for(scheme.parameters), bits or range(scheme.bits), []
    for i, signs in enumerate(_signs(scheme, pads)):
        row, start = _location(scheme, i)
        # The sign of bit k goes to X^-(start + k), which brings that bit to coefficient 0.
        backwards = np.zeros(ring.degree)
        backwards[: len(bits)] = signs[bits.start : bits.stop][::-1]
        factor = ring.from_small(times_monomial(backwards, 1 - start - bits.stop))
        counts.append(ring.multiply_plain(recoded[row], factor))
    return counts


def _signs(scheme: Ntru, messages: Integers) -> Integers:
    return 1 - 2 * ntru.without_spare_bits(messages, scheme.bits)


def _location(scheme: Ntru, template: int) -> tuple[int, int]:
    """Returns the ring ciphertext that holds this template's signs, and their first index."""
    row, within_row = divmod(template, scheme.rows_per_ring_ciphertext)
    return row, within_row * scheme.bits
