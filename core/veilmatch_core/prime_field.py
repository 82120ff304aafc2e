"""Vectors modulo the prime P = 2^192 - 2^64 - 1, on NumPy alone, so that any client can run this.

A vector's values are unsigned little-endian integers, which the last axis of an array holds as
16-bit *limbs*. A product of two limbs, summed over a whole vector, is exact in a float64. So the
heavy work is matrix products, and Python's integers only combine their few results.
"""

from functools import cache
from typing import Any, NewType

import numpy as np
from numpy.typing import NDArray

from veilmatch_core.arrays import Floats

PRIME = 2**192 - 2**64 - 1
ELEMENT_BYTES = 24

Vectors = NewType("Vectors", NDArray[np.uint16])
"""Vectors of unsigned integers, of shape (vectors, values, limbs)."""

_VECTORS_AT_ONCE = 8  # Their limbs then stay in the processor's cache.


def from_bytes(body: bytes | memoryview, dim: int) -> Vectors:
    """Returns vectors of `dim` values, given as 24 little-endian bytes for each value."""
    return Vectors(np.frombuffer(body, "<u2").reshape(-1, dim, ELEMENT_BYTES // 2))


def from_words(words: NDArray[np.uint64]) -> Vectors:
    """Returns the rows of 64-bit words as vectors."""
    return Vectors(np.ascontiguousarray(words, "<u8").view("<u2").reshape(*words.shape, 4))


def elements_from_bytes(body: bytes, size: int = ELEMENT_BYTES) -> NDArray[Any]:
    """Returns Python integers, given as `size` little-endian bytes each."""
    starts = range(0, len(body), size)
    return np.array([int.from_bytes(body[at : at + size], "little") for at in starts], object)


def elements_to_bytes(elements: NDArray[Any]) -> bytes:
    """Returns Python integers modulo P, as 24 little-endian bytes each."""
    return b"".join((value % PRIME).to_bytes(ELEMENT_BYTES, "little") for value in elements.flat)


def inner_products(a: Vectors, b: Vectors) -> NDArray[Any]:
    """Returns the inner product of each vector of a with that of b, as exact Python integers."""
    sums = np.empty((len(a), a.shape[2], b.shape[2]))
    for at in _in_parts(len(a)):
        left = a[at].astype(np.float64)
        np.matmul(left.swapaxes(1, 2), b[at].astype(np.float64), out=sums[at])
    digits = sums.reshape(len(a), -1) @ _places_of_products(a.shape[2], b.shape[2])
    # Every fourth digit starts a 64-bit word, so each such run is a little-endian integer. The runs
    # of all vectors are added at once: a product leaves the top of its bytes zero.
    runs = digits.astype("<u8").reshape(-1, 4).T
    total = sum(int.from_bytes(run.tobytes(), "little") << 16 * i for i, run in enumerate(runs))
    return elements_from_bytes(total.to_bytes(2 * digits.size, "little"), 2 * digits.shape[1])


@cache
def _places_of_products(limbs: int, other_limbs: int) -> Floats:
    """Returns the matrix that adds the product of limbs i and j to digit i + j, in base 2^16.

    Four spare digits take what the sum over a vector carries.
    """
    places = np.add.outer(np.arange(limbs), np.arange(other_limbs)).ravel()
    return np.eye(limbs + other_limbs + 4)[places]


def scale_and_add(factor: int, words: Vectors, addends: Vectors) -> Vectors:
    """Returns factor * words + addends modulo P, for vectors of 64-bit and of 192-bit values.

    Each result is under 2^192. It is under P as well, but for a chance of 2^-128.
    """
    multiples = np.array([factor << 16 * limb for limb in range(4)], object)
    by_limb = np.frombuffer(elements_to_bytes(multiples), "<u4").reshape(4, 6).T.astype(np.float64)
    results = np.empty((*addends.shape[:2], 6), "<u4")
    for at in _in_parts(len(words)):
        # Row i holds digit i of every value, in base 2^32, before the carries.
        digits = (by_limb @ words[at].reshape(-1, 4).T.astype(np.float64)).astype(np.int64)
        digits += addends[at].view("<u4").reshape(-1, 6).T
        overflow = _carry(digits[-1:])  # With this taken out first, one pass is mostly enough.
        while True:
            digits[0:3:2] += overflow  # 2^192 is 2^64 + 1 modulo P.
            if not (overflow := _carry(digits)).any():
                break
        results[at].reshape(-1, 6)[:] = digits.T
    return Vectors(results.view("<u2"))


def _in_parts(count: int) -> list[slice]:
    return [slice(at, at + _VECTORS_AT_ONCE) for at in range(0, count, _VECTORS_AT_ONCE)]


def _carry(digits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Brings each digit under 2^32, in place, and returns what the last one carries out."""
    carry: NDArray[np.int64] = np.zeros_like(digits[0])
    for digit in digits:
        digit += carry
        carry = digit >> 32
        digit &= 0xFFFFFFFF
    return carry
