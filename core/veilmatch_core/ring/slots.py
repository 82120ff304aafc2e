"""The kernel of the hidden comparison: ciphertexts times plaintexts that are given as slots."""

import numpy as np

from veilmatch_core.ring.simd import (
    WIDTH,
    Array,
    kernel,
    load,
    modulus,
    mulmod,
    reads,
    store,
    writes,
)
from veilmatch_core.ring.transform import forward, inverse

_SLOTS = 3  # The slot modulus's table follows the three primes'.


@kernel(
    writes("float64", 3),
    reads("float64", 4),
    reads("float64", 2),
    reads("int64", 1),
    reads("float64", 3),
)
def pick_and_multiply(
    out: Array, ciphertexts: Array, factors: Array, picks: Array, tables: Array
) -> None:
    """Slot j of out += slot j of ciphertexts[picks[j]] times factors[picks[j], j]."""
    n = len(picks)
    work = np.empty((2, n))
    for i in range(len(ciphertexts)):
        for j in range(n):
            work[0, j] = factors[i, j] * (picks[j] == i)
        inverse(work, 0, tables, _SLOTS)
        for j in range(0, n, WIDTH):
            store(work, n + j, load(work, j))
        for prime in range(2):
            forward(work, prime, tables, prime)
            p = modulus(tables[prime, 2, 0])
            for at in range(prime * n, prime * n + n, WIDTH):
                plain = load(work, at)
                for to in (at, at + 2 * n):
                    store(
                        out, to, load(out, to) + mulmod(load(ciphertexts, 4 * i * n + to), plain, p)
                    )
