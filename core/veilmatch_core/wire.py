"""Bytes to residues. Length and range are checked here, before any kernel or SEAL sees them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilmatch_core.errors import MalformedCiphertext
from veilmatch_core.parameters import Parameters

Words = NDArray[np.uint32]
KeyWords = NDArray[np.uint64]


def require_length(body: bytes, expected: int, what: str = "ciphertext") -> None:
    if len(body) != expected:
        raise MalformedCiphertext(f"the {what} has {len(body)} bytes, and should have {expected}")


def _residues(
    body: bytes, dtype: str, shape: tuple[int, ...], primes: Sequence[int], what: str
) -> NDArray[Any]:
    require_length(body, math.prod(shape) * np.dtype(dtype).itemsize, what)
    residues = np.frombuffer(body, dtype=dtype).reshape(shape)
    if (residues.max(axis=-1, initial=0) >= np.array(primes, dtype=dtype)).any():
        raise MalformedCiphertext(f"the {what} has a residue that is out of range")
    return residues


def polynomial_from_bytes(body: bytes, parameters: Parameters, count: int | None = None) -> Words:
    """(2 primes, count) little-endian 32-bit words. All N positions by default."""
    shape = (2, parameters.degree if count is None else count)
    return _residues(body, "<u4", shape, parameters.primes, "ciphertext")


def ciphertext_from_bytes(body: bytes, parameters: Parameters) -> Words:
    """(2 polynomials, 2 primes, N) little-endian 32-bit words."""
    return _residues(body, "<u4", (2, 2, parameters.degree), parameters.primes, "ciphertext")


def key_from_bytes(body: bytes, parameters: Parameters, *count: int) -> KeyWords:
    """(*count, 3 primes, N) little-endian 64-bit words."""
    return _residues(body, "<u8", (*count, 3, parameters.degree), parameters.key_primes, "key")
