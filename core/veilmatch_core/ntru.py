"""NTRU's public operations, in the ring of ntruhps4096821, with the message in the top bit.

c = h * r + e + (q / 2) * m, so adding ciphertexts gives the XOR of their bits, and no carry shows
which bits were both 1. This is the project's own code, and has had no outside audit.
"""

import math
from typing import NewType

import numpy as np

from veilmatch_core import randomness, wire
from veilmatch_core.arrays import Integers
from veilmatch_core.errors import MalformedCiphertext

DEGREE = 821
MODULUS = 4096
BLOCK_BITS = 768  # The rest of a block is random: evaluation at x = 1 shows the block's parity.
KEY_WEIGHT = 510  # The number of coefficients of the secret g that are not zero.
_FFT_SIZE = 1728

NtruCiphertexts = NewType("NtruCiphertexts", Integers)
"""Encrypted templates, of shape (templates, blocks, DEGREE)."""


def blocks_for(bits: int) -> int:
    """Returns how many polynomials a template of this many bits takes."""
    return -(-bits // BLOCK_BITS)


def packed_size(blocks: int) -> int:
    """Returns how many bytes `pack` makes of this many polynomials."""
    return -(-blocks * DEGREE * 3 // 2)


def times(a: Integers, b: Integers, modulus: int = MODULUS) -> Integers:
    """Returns the products of polynomials, modulo x^DEGREE - 1 and a power of two.

    The floating-point FFT is exact at these sizes.
    """
    full = np.fft.irfft(np.fft.rfft(a, _FFT_SIZE) * np.fft.rfft(b, _FFT_SIZE), _FFT_SIZE)
    product: Integers = np.rint(full[..., :DEGREE] + full[..., DEGREE : 2 * DEGREE]).astype(
        np.int64
    )
    return product & (modulus - 1)


def random_bits(*shape: int) -> Integers:
    """Returns an array of this shape whose values are 0 or 1, each with the same chance."""
    count = math.prod(shape)
    coins = randomness.words(-(-count // 64)).view(np.uint8)
    return np.unpackbits(coins, count=count).astype(np.int64).reshape(shape)


def with_spare_bits(bits: Integers) -> Integers:
    """Returns rows of bits as messages (rows, blocks, DEGREE), filled up with random bits."""
    count, blocks = bits.shape[1], blocks_for(bits.shape[1])
    messages = random_bits(len(bits), blocks, DEGREE)
    for block in range(blocks):
        width = min(BLOCK_BITS, count - block * BLOCK_BITS)
        messages[:, block, :width] = bits[:, block * BLOCK_BITS :][:, :width]
    return messages


def without_spare_bits(messages: Integers, count: int) -> Integers:
    """Returns the first `count` bits that each message was made from, as rows."""
    return messages[:, :, :BLOCK_BITS].reshape(len(messages), -1)[:, :count]


def xor(a: NtruCiphertexts, b: NtruCiphertexts) -> NtruCiphertexts:
    """Returns encryptions of the XOR of the two sets of messages, with the noise of both."""
    return NtruCiphertexts((a + b) & (MODULUS - 1))


def flip(ciphertexts: NtruCiphertexts, messages: Integers) -> NtruCiphertexts:
    """Returns encryptions of the encrypted messages XOR these known ones, with the same noise."""
    return xor(ciphertexts, NtruCiphertexts(messages * (MODULUS // 2)))


def encrypt(public_key: Integers, messages: Integers) -> NtruCiphertexts:
    """Returns a fresh ciphertext of each polynomial of message bits."""
    r, e = randomness.within(1, 2, *messages.shape)
    return flip(NtruCiphertexts(times(public_key, r) + e), messages)


def pack(polynomials: Integers) -> bytes:
    """Returns 12 bits for each coefficient, least significant first.

    Given whole ciphertexts, of shape (templates, blocks, DEGREE), it starts each on a new byte.
    """
    values = polynomials.reshape(len(polynomials) if polynomials.ndim == 3 else 1, -1)
    count, length = values.shape
    padded = np.zeros((count, length + length % 2), np.uint16)
    padded[:, :length] = values & (MODULUS - 1)
    even, odd = padded[:, ::2], padded[:, 1::2]
    triples = np.stack([even, even >> 8 | odd << 4, odd >> 4], axis=-1).astype(np.uint8)
    return triples.reshape(count, -1)[:, : packed_size(length // DEGREE)].tobytes()


def unpack(body: bytes, blocks: int, count: int = 1) -> Integers:
    """Returns the rows of `count` packings of `blocks` polynomials, one after another.

    It refuses a wrong length or stray bits.
    """
    size = packed_size(blocks)
    wire.require_length(body, count * size)
    triples = np.zeros((count, size + -size % 3), np.uint16)
    triples[:, :size] = np.frombuffer(body, np.uint8).reshape(count, size)
    low, middle, high = triples[:, ::3], triples[:, 1::3], triples[:, 2::3]
    pairs = np.stack([low | (middle & 15) << 8, middle >> 4 | high << 4], axis=-1)
    values = pairs.reshape(count, -1)
    if values[:, blocks * DEGREE :].any():
        raise MalformedCiphertext("the ciphertext's padding is not zero")
    return values[:, : blocks * DEGREE].astype(np.int64).reshape(count * blocks, DEGREE)
