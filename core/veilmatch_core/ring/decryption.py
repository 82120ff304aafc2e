"""The kernel that finishes a decryption, once SEAL has multiplied c1 by the secret key."""

from typing import Any

import numpy as np
from numba import types

from veilmatch_core.ring.simd import Array, inlined, kernel, reads, scratch, writes
from veilmatch_core.ring.transform import inverse_rows


@inlined
def _centred(value: Any, p: float) -> Any:
    return np.int64(value - np.rint(value * (1 / p)) * p)


@kernel(
    writes("int64", 1),
    reads("uint64", 2),
    reads("uint32", 2),
    reads("int64", 1),
    reads("float64", 3),
    types.int64,
)
def phases(
    out: Array, product: Array, c0: Array, indices: Array, tables: Array, second_inverse: int
) -> None:
    """Writes product + c0 at the indices to `out`, between -q/2 and q/2.

    A phase that has the first prime only is multiplied by the second, which restores its scale.
    """
    primes, n = product.shape
    work, first, second = scratch(primes, n), tables[0, 2, 0], tables[1, 2, 0]
    for i in range(primes):
        for j in range(n):
            work[i, j] = np.int64(product[i, j])
    inverse_rows(work, tables)
    for j in range(len(out)):
        at = np.uint64(indices[j]) & np.uint64(n - 1)
        high, low = _centred(work[0, at] + c0[0, j], first), 0
        if primes == 2:  # The Chinese remainder theorem.
            low = _centred(work[1, at] + c0[1, j], second)
            multiple = _centred(high - low, first) * second_inverse
            high = _centred(multiple - np.int64(multiple / first) * np.int64(first), first)
        out[j] = high * np.int64(second) + low
