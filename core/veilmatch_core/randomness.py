"""Arrays of secret random values, from the operating system.

A large draw takes a fresh seed from the system and stretches it with AES-256. No state outlives a
draw, so threads and forked processes cannot repeat one another.
"""

import math
import os

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from numpy.typing import NDArray

from veilmatch_core.arrays import Integers

SEED_BYTES = 32
_FEW_WORDS = 64  # The system gives this many in less time than it takes to set up AES.
_FROM_ZERO = modes.CTR(bytes(16))
_ZEROS = memoryview(bytes(1 << 16))


def stream_from(seed: bytes) -> CipherContext:
    """Returns AES in counter mode under the seed. Encrypting zeros with it gives its key stream."""
    return Cipher(algorithms.AES(seed), _FROM_ZERO).encryptor()


def take_from(stream: CipherContext, size: int) -> memoryview:
    """Returns the next bytes of a key stream, without the two copies that `update` would need."""
    taken = np.empty(size, np.uint8).data
    for at in range(0, size, len(_ZEROS)):
        stream.update_into(_ZEROS[: size - at], taken[at:])
    return taken


def words(count: int) -> NDArray[np.uint64]:
    """Returns this many uniform 64-bit words."""
    if count <= _FEW_WORDS:
        return np.frombuffer(os.urandom(8 * count), np.uint64)
    return np.frombuffer(take_from(stream_from(os.urandom(SEED_BYTES)), 8 * count), np.uint64)


def between(low: int, high: int, *shape: int) -> Integers:
    """Returns an array of this shape whose values are uniform from low to high, both included."""
    span, count = high - low + 1, math.prod(shape)
    largest = np.uint64(2**64 - 2**64 % span - 1)
    drawn = words(count)
    while drawn.max(initial=0) > largest:  # Such words would bias the result.
        drawn = drawn[drawn <= largest]
        drawn = np.concatenate([drawn, words(count - len(drawn))])
    multiples = drawn // np.uint64(span)  # Faster than NumPy's %.
    multiples *= np.uint64(span)
    values: Integers = np.subtract(drawn, multiples, out=multiples).view(np.int64).reshape(shape)
    values += low
    return values


def within(bound: int, *shape: int) -> Integers:
    """Returns an array of this shape whose values are uniform from -bound to bound."""
    return between(-bound, bound, *shape)


def binomial(bound: int, *shape: int) -> NDArray[np.int8]:
    """Returns centred binomial values from -bound to bound, whose variance is bound / 2.

    The bound is at most 32.
    """
    coins = words(math.prod(shape)) >> np.uint64(64 - 2 * bound)
    return np.asarray(np.bitwise_count(coins).view(np.int8).reshape(shape) - bound)
