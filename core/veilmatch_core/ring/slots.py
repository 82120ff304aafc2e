"""The kernels of the hidden comparison, whose plaintexts are N *slots* modulo t."""

import numpy as np
from numba import types

from veilmatch_core.ring.simd import (
    WIDTH,
    Array,
    inlined,
    kernel,
    load,
    modulus,
    mulmod,
    positive,
    reads,
    store,
    writes,
)
from veilmatch_core.ring.transform import forward, inverse

_SLOTS = 3  # The slot modulus's table follows the three primes'.


@inlined
def _to_ring(work: Array, tables: Array) -> None:
    """From slots in row 0 to a polynomial with centred coefficients."""
    n = work.shape[1]
    inverse(work, 0, tables, _SLOTS)
    for j in range(0, n, WIDTH):
        store(work, n + j, load(work, j))
    for prime in range(2):
        forward(work, prime, tables, prime)


@kernel(writes("float64", 3), reads("int32", 2), reads("float64", 3))
def encode(out: Array, slots: Array, tables: Array) -> None:
    n = slots.shape[1]
    for i in range(len(slots)):
        for j in range(0, n, WIDTH):
            store(out, 2 * i * n + j, load(slots, i * n + j))
        _to_ring(out[i], tables)


@kernel(writes("int32", 1), reads("int64", 1), types.float64, reads("float64", 3))
def decode(slots: Array, phases: Array, scale: float, tables: Array) -> None:
    """The slots of the polynomial round(phases * scale), from 0 to t - 1."""
    n, t = len(phases), modulus(tables[_SLOTS, 2, 0])
    work = np.empty((1, n))
    for j in range(n):
        work[0, j] = np.rint(phases[j] * scale)
    forward(work, 0, tables, _SLOTS)
    for j in range(0, n, WIDTH):
        store(slots, j, positive(load(work, j), t))


@kernel(
    writes("float64", 3),
    reads("float64", 4),
    reads("int32", 2),
    reads("int32", 1),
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
            work[0, j] = np.int32(factors[i, j] * (picks[j] == i))
        _to_ring(work, tables)
        for prime in range(2):
            p = modulus(tables[prime, 2, 0])
            for at in range(prime * n, prime * n + n, WIDTH):
                plain = load(work, at)
                for to in (at, at + 2 * n):
                    product = mulmod(load(ciphertexts, 4 * i * n + to), plain, p)
                    store(out, to, load(out, to) + product)
