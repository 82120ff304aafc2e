"""Arrays of secret random values, from the operating system.

Each call stretches a fresh system seed with AES-256, so no state exists for a fork to copy.
"""

import math
import os

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from veilmatch_core.templates import Integers


def _words(count: int) -> NDArray[np.uint64]:
    stream = Cipher(algorithms.AES(os.urandom(32)), modes.CTR(bytes(16))).encryptor()
    return np.frombuffer(stream.update(bytes(8 * count)), dtype=np.uint64)


def between(low: int, high: int, *shape: int) -> Integers:
    """Uniform on low to high, both included. Words that would bias the result are drawn again."""
    span, count = high - low + 1, math.prod(shape)
    largest = np.uint64(2**64 - 2**64 % span - 1)
    words = _words(count)
    while words.max(initial=0) > largest:
        words = words[words <= largest]
        words = np.concatenate([words, _words(count - len(words))])
    remainders = words - words // np.uint64(span) * np.uint64(span)  # Faster than NumPy's %.
    return (remainders.view(np.int64) + low).reshape(shape)


def within(bound: int, *shape: int) -> Integers:
    """Uniform on -bound to bound."""
    return between(-bound, bound, *shape)


def binomial(bound: int, *shape: int) -> Integers:
    """Centred binomial on -bound to bound, with variance bound / 2. Needs bound <= 32."""
    coins = _words(math.prod(shape)) >> np.uint64(64 - 2 * bound)
    return np.asarray(np.bitwise_count(coins), dtype=np.int64).reshape(shape) - bound
