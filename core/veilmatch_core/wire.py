"""Bytes to residues. Length and range are checked here, before any kernel or SEAL sees them."""

import math
import operator
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilmatch_core import randomness
from veilmatch_core.errors import MalformedCiphertext
from veilmatch_core.parameters import Parameters

Words = NDArray[np.uint32]
"""Fully reduced residues modulo the primes of q, with one row for each polynomial and prime."""

KeyWords = NDArray[np.uint64]
"""Fully reduced residues as SEAL holds them, wide enough for the special prime of keys."""


def require_length(body: bytes, expected: int, what: str = "ciphertext") -> None:
    """Raises MalformedCiphertext, which names what the bytes are, unless they have this length."""
    if len(body) != expected:
        raise MalformedCiphertext(f"the {what} has {len(body)} bytes, and should have {expected}")


def _residues(
    body: bytes, dtype: str, shape: tuple[int, ...], primes: Sequence[int], what: str
) -> NDArray[Any]:
    require_length(body, math.prod(shape) * np.dtype(dtype).itemsize, what)
    residues = np.frombuffer(body, dtype=dtype).reshape(shape)
    if any(map(operator.ge, residues.max(axis=-1, initial=0).flat, cycle(primes))):
        raise MalformedCiphertext(f"the {what} has a residue that is out of range")
    return residues


def words_from_bytes(body: bytes, primes: Sequence[int], *shape: int) -> Words:
    """Returns little-endian 32-bit words in this shape, whose rows take the primes in turn."""
    return _residues(body, "<u4", shape, primes, "ciphertext")


def ciphertext_from_bytes(body: bytes, parameters: Parameters) -> Words:
    """Returns a ciphertext's little-endian 32-bit words, of shape (2, 2 primes, N)."""
    return words_from_bytes(body, parameters.primes, 2, 2, parameters.degree)


def key_from_bytes(body: bytes, parameters: Parameters, *count: int) -> KeyWords:
    """Returns a key's little-endian 64-bit words, of shape (*count, 3 primes, N)."""
    return _residues(body, "<u8", (*count, 3, parameters.degree), parameters.key_primes, "key")


def polynomials_from_seed(seed: bytes, parameters: Parameters, count: int) -> Words:
    """Returns `count` uniform polynomials: the seed's stream, less the words that are too large."""
    require_length(seed, randomness.SEED_BYTES, "seed")
    stream, n = randomness.stream_from(seed), parameters.degree
    polynomials = np.empty((count, 2, n), dtype=np.uint32)
    for row, prime in zip(polynomials.reshape(-1, n), cycle(parameters.primes)):
        row[:] = np.frombuffer(stream.update(bytes(4 * n)), "<u4")
        while len(beyond := (row >= prime).nonzero()[0]):
            row[beyond] = np.frombuffer(stream.update(bytes(4 * len(beyond))), "<u4")
    return polynomials
