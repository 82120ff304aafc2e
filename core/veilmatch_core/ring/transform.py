"""The negacyclic number-theoretic transform, in SEAL's order, two stages to a pass.

A *table* holds one prime's constants: row 0 the forward twiddles, row 1 the inverse ones and
row 2 the prime and 1/N.
"""

import numpy as np
from numba import types

from veilmatch_core.arrays import Integers
from veilmatch_core.ring.forms import Residues
from veilmatch_core.ring.simd import (
    QUAD,
    WIDTH,
    Array,
    Vector,
    centre,
    inlined,
    kernel,
    load,
    load_quads,
    modulus,
    mulmod,
    reads,
    scratch,
    splat,
    splat_quads,
    store,
    store_quads,
    transposed,
    writes,
)

Four = tuple[Vector, Vector, Vector, Vector]
_SQUARE = QUAD * QUAD  # The last two passes stay within this many values, as rows, then as columns.


def bit_reversed(count: int) -> Integers:
    """Returns 0 to count - 1, each with its bits in reverse order, for a power of two."""
    order = np.zeros(1, dtype=np.int64)
    while len(order) < count:
        order = np.concatenate([2 * order, 2 * order + 1])
    return order


def root_powers(prime: int, degree: int) -> Integers:
    """Returns all 2N powers of the smallest primitive 2N-th root of unity, which SEAL takes."""
    candidates = (pow(base, (prime - 1) // (2 * degree), prime) for base in range(2, prime))
    root = next(root for root in candidates if pow(root, degree, prime) == prime - 1)
    powers = [1]
    for _ in range(2 * degree - 1):
        powers.append(powers[-1] * root % prime)
    smallest = powers.index(min(powers[1::2]))
    return np.array(powers)[np.arange(2 * degree) * smallest % (2 * degree)]


def table_for(prime: int, powers: Integers) -> Residues:
    """Returns the table of a prime, given the powers of its root of unity."""
    degree = len(powers) // 2
    exponents = bit_reversed(degree)
    table = np.zeros((3, degree))
    table[:2] = (powers[np.stack([exponents, -exponents])] + prime // 2) % prime - prime // 2
    # The last stage reads a vector of even twiddles, then the odd ones between them.
    last = table[:2, degree // 2 :]
    last[:] = last.reshape(2, -1, WIDTH, 2).swapaxes(2, 3).reshape(2, -1)
    table[2, :2] = prime, pow(degree, -1, prime)
    return table


@inlined
def _load_four(x: Array, at: int, gap: int) -> Four:
    return load(x, at), load(x, at + gap), load(x, at + 2 * gap), load(x, at + 3 * gap)


@inlined
def _store_four(x: Array, at: int, gap: int, values: Four) -> None:
    store(x, at, values[0])
    store(x, at + gap, values[1])
    store(x, at + 2 * gap, values[2])
    store(x, at + 3 * gap, values[3])


@inlined
def _load_squares(x: Array, at: int) -> Four:
    """Returns the four rows of as many squares as a vector has quads."""
    a, b = load_quads(x, at, _SQUARE), load_quads(x, at + QUAD, _SQUARE)
    return a, b, load_quads(x, at + 2 * QUAD, _SQUARE), load_quads(x, at + 3 * QUAD, _SQUARE)


@inlined
def _store_squares(x: Array, at: int, rows: Four) -> None:
    store_quads(x, at, _SQUARE, rows[0])
    store_quads(x, at + QUAD, _SQUARE, rows[1])
    store_quads(x, at + 2 * QUAD, _SQUARE, rows[2])
    store_quads(x, at + 3 * QUAD, _SQUARE, rows[3])


@inlined
def _split(x: Four, w: Vector, left: Vector, right: Vector, p: Vector) -> Four:
    """Two Cooley-Tukey stages."""
    c, d = mulmod(x[2], w, p), mulmod(x[3], w, p)
    a, b, c, d = x[0] + c, mulmod(x[1] + d, left, p), x[0] - c, mulmod(x[1] - d, right, p)
    return a + b, a - b, c + d, c - d


@inlined
def _join(x: Four, w: Vector, left: Vector, right: Vector, p: Vector) -> Four:
    """Two Gentleman-Sande stages."""
    a, b, c, d = (
        x[0] + x[1],
        mulmod(x[0] - x[1], left, p),
        x[2] + x[3],
        mulmod(x[2] - x[3], right, p),
    )
    return a + c, b + d, mulmod(a - c, w, p), mulmod(b - d, w, p)


@inlined
def _group_twiddles(tables: Array, row: int, k: int) -> tuple[Vector, Vector, Vector]:
    flat = tables.flat
    return splat(flat[row + k]), splat(flat[row + 2 * k]), splat(flat[row + 2 * k + 1])


@inlined
def _square_twiddles(tables: Array, row: int, k: int) -> tuple[Vector, Vector, Vector]:
    left, right = splat_quads(tables, row + 2 * k, 2), splat_quads(tables, row + 2 * k + 1, 2)
    return splat_quads(tables, row + k, 1), left, right


@inlined
def _last_twiddles(tables: Array, row: int, k: int) -> tuple[Vector, Vector, Vector]:
    return load(tables, row + k), load(tables, row + 2 * k), load(tables, row + 2 * k + WIDTH)


@kernel(writes("float64", 2), types.intp, reads("float64", 3), types.intp)
def forward(x: Array, row: int, tables: Array, prime: int) -> None:
    """Turns x[row] from coefficients into NTT form. Each stage adds at most p to |x|."""
    n, p = x.shape[1], modulus(tables[prime, 2, 0])
    base, twiddles, groups = row * n, 3 * prime * n, 1
    if n & 0x55555555 == 0:  # An odd number of stages.
        w, groups = splat(tables[prime, 0, 1]), 2
        for at in range(base, base + n // 2, WIDTH):
            a, b = load(x, at), mulmod(load(x, at + n // 2), w, p)
            store(x, at, a + b)
            store(x, at + n // 2, a - b)
    while groups < n // _SQUARE:
        gap = n // (4 * groups)
        for group in range(groups):
            w, left, right = _group_twiddles(tables, twiddles, groups + group)
            for step in range(gap // WIDTH):
                at = base + 4 * gap * group + WIDTH * step
                _store_four(x, at, gap, _split(_load_four(x, at, gap), w, left, right, p))
        groups *= 4
    for square in range(0, groups, WIDTH // QUAD):
        at = base + _SQUARE * square
        w, left, right = _square_twiddles(tables, twiddles, groups + square)
        _store_four(x, at, WIDTH, transposed(*_split(_load_squares(x, at), w, left, right, p)))
    for square in range(0, groups, WIDTH // QUAD):
        at = base + _SQUARE * square
        w, left, right = _last_twiddles(tables, twiddles, 4 * (groups + square))
        _store_squares(x, at, transposed(*_split(_load_four(x, at, WIDTH), w, left, right, p)))


@kernel(writes("float64", 2), types.intp, reads("float64", 3), types.intp)
def inverse(x: Array, row: int, tables: Array, prime: int) -> None:
    """Turns x[row] from NTT form into centred coefficients. It needs |x| < 2^39."""
    n, p = x.shape[1], modulus(tables[prime, 2, 0])
    base, twiddles, groups = row * n, (3 * prime + 1) * n, n // _SQUARE
    for square in range(0, groups, WIDTH // QUAD):
        at = base + _SQUARE * square
        w, left, right = _last_twiddles(tables, twiddles, 4 * (groups + square))
        _store_four(x, at, WIDTH, _join(transposed(*_load_squares(x, at)), w, left, right, p))
    for square in range(0, groups, WIDTH // QUAD):
        at = base + _SQUARE * square
        w, left, right = _square_twiddles(tables, twiddles, groups + square)
        _store_squares(x, at, _join(transposed(*_load_four(x, at, WIDTH)), w, left, right, p))
    while groups >= 4:
        groups //= 4
        gap = n // (4 * groups)
        for group in range(groups):
            w, left, right = _group_twiddles(tables, twiddles, groups + group)
            for step in range(gap // WIDTH):
                at = base + 4 * gap * group + WIDTH * step
                _store_four(x, at, gap, _join(_load_four(x, at, gap), w, left, right, p))
    if groups == 2:
        w = splat(tables[prime, 1, 1])
        for at in range(base, base + n // 2, WIDTH):
            a, b = load(x, at), load(x, at + n // 2)
            store(x, at, a + b)
            store(x, at + n // 2, mulmod(a - b, w, p))
    scale = splat(tables[prime, 2, 1])
    for at in range(base, base + n, WIDTH):
        store(x, at, centre(mulmod(load(x, at), scale, p), p))


@kernel(writes("float64", 2), reads("float64", 3))
def forward_rows(x: Array, tables: Array) -> None:
    """Applies `forward` to every row, with the tables taken in turn."""
    for row in range(len(x)):
        forward(x, row, tables, row % len(tables))


@kernel(writes("float64", 2), reads("float64", 3))
def inverse_rows(x: Array, tables: Array) -> None:
    """Applies `inverse` to every row, with the tables taken in turn."""
    for row in range(len(x)):
        inverse(x, row, tables, row % len(tables))


@kernel(writes("float64", 3), reads("float64", 3), reads("float64", 3))
def add_to_mixed(mixed: Array, ciphertext: Array, tables: Array) -> None:
    """Adds a ciphertext in NTT form to one in mixed form."""
    n = mixed.shape[2]
    c0 = scratch(2, n)
    for at in range(0, 2 * n, WIDTH):
        store(c0, at, load(ciphertext, at))
    inverse_rows(c0, tables)
    for at in range(0, 2 * n, WIDTH):
        store(mixed, at, load(mixed, at) + load(c0, at))
        store(mixed, 2 * n + at, load(mixed, 2 * n + at) + load(ciphertext, 2 * n + at))
