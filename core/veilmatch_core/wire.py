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
KeyWords = NDArray[np.uint64]

SEED_BYTES = 32
_SPARE_WORDS = 128  # Two or fewer are expected to be out of range.


def require_length(body: bytes, expected: int, what: str = "ciphertext") -> None:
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


def polynomial_from_bytes(body: bytes, primes: Sequence[int], count: int) -> Words:
    """(primes, count) little-endian 32-bit words."""
    return _residues(body, "<u4", (len(primes), count), primes, "ciphertext")


def polynomial_from_seed(seed: bytes, parameters: Parameters) -> Words:
    """(2 primes, N) uniform residues: for each prime, the first words of AES that are under it."""
    drawn = parameters.degree + _SPARE_WORDS
    words = np.frombuffer(randomness.stream_from(seed).update(bytes(8 * drawn)), "<u4")
    rows = zip(words.reshape(2, drawn), parameters.primes, strict=True)
    return np.array([row[row < prime][: parameters.degree] for row, prime in rows])


def seeded_from_bytes(body: bytes, parameters: Parameters) -> tuple[Words, Words]:
    """c0 as words, then the seed of c1."""
    require_length(body, 8 * parameters.degree + SEED_BYTES)
    c0 = polynomial_from_bytes(body[:-SEED_BYTES], parameters.primes, parameters.degree)
    return c0, polynomial_from_seed(body[-SEED_BYTES:], parameters)


def ciphertext_from_bytes(body: bytes, parameters: Parameters) -> Words:
    """(2 polynomials, 2 primes, N) little-endian 32-bit words."""
    return _residues(body, "<u4", (2, 2, parameters.degree), parameters.primes, "ciphertext")


def key_from_bytes(body: bytes, parameters: Parameters, *count: int) -> KeyWords:
    """(*count, 3 primes, N) little-endian 64-bit words."""
    return _residues(body, "<u8", (*count, 3, parameters.degree), parameters.key_primes, "key")
