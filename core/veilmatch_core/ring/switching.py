"""Kernels that divide out a prime, in SEAL's steps exactly.

`unscale` holds that prime's inverse modulo each one that remains.
"""

from numba import types

from veilmatch_core.ring.simd import (
    WIDTH,
    Array,
    Vector,
    centre,
    inlined,
    kernel,
    load,
    modulus,
    mulmod,
    positive,
    reads,
    scratch,
    splat,
    store,
    writes,
)
from veilmatch_core.ring.transform import forward, inverse

_SPECIAL = 2


@inlined
def _copy_row(target: Array, target_row: int, source: Array, source_row: int, n: int) -> None:
    for j in range(0, n, WIDTH):
        store(target, target_row * n + j, load(source, source_row * n + j))


@inlined
def _with_key(first: Vector, second: Vector, key: Array, at: int, n: int, p: Vector) -> Vector:
    return mulmod(first, load(key, at), p) + mulmod(second, load(key, at + 6 * n), p)


@kernel(
    writes("float64", 3),
    reads("float64", 2),
    reads("float64", 4),
    reads("float64", 3),
    reads("float64", 1),
)
def switch_key(out: Array, poly: Array, key: Array, tables: Array, unscale: Array) -> None:
    """Adds round(sum over d of digit(poly, d) * key[d] / special prime) to `out`, in NTT form.

    The digits are the polynomial's two residues. The key is (2 digits, 2, 3 primes, N).
    """
    n = poly.shape[1]
    work = scratch(5, n)  # Rows 0 and 1: the digits. 2 and 3: the special residues. 4: spare.
    for d in range(2):
        _copy_row(work, d, poly, d, n)
        inverse(work, d, tables, d)
        p = modulus(tables[d, 2, 0])
        for j in range(0, n, WIDTH):
            digit = positive(load(work, d * n + j), p)
            store(work, d * n + j, digit)
            store(work, (2 + d) * n + j, digit)
        forward(work, 2 + d, tables, _SPECIAL)
        forward(work, d, tables, 1 - d)
    p = modulus(tables[_SPECIAL, 2, 0])
    for j in range(0, n, WIDTH):
        first, second = load(work, 2 * n + j), load(work, 3 * n + j)
        store(work, 2 * n + j, _with_key(first, second, key, 2 * n + j, n, p))
        store(work, 3 * n + j, _with_key(first, second, key, 5 * n + j, n, p))
    for c in range(2):
        inverse(work, 2 + c, tables, _SPECIAL)
        for i in range(2):
            _copy_row(work, 4, work, 2 + c, n)
            forward(work, 4, tables, i)
            p, factor = modulus(tables[i, 2, 0]), splat(unscale[i])
            for j in range(0, n, WIDTH):
                own, other = load(poly, i * n + j), load(work, (1 - i) * n + j)
                first, second = (own, other) if i == 0 else (other, own)
                wide = _with_key(first, second, key, (3 * c + i) * n + j, n, p)
                switched = mulmod(wide - load(work, 4 * n + j), factor, p)
                at = (2 * c + i) * n + j
                store(out, at, centre(load(out, at) + switched, p))


@kernel(
    writes("float64", 3),
    reads("float64", 3),
    reads("uint32", 1),
    reads("float64", 4),
    reads("float64", 3),
    reads("float64", 1),
)
def automorphism(
    out: Array, ciphertext: Array, order: Array, key: Array, tables: Array, unscale: Array
) -> None:
    """Takes entry j from order[j], and switches the key back. `out` may be the ciphertext."""
    n = len(order)
    moved = scratch(2, n)
    for c in range(2):
        for j in range(n):
            source = order[j]
            moved[0, j], moved[1, j] = ciphertext[c, 0, source], ciphertext[c, 1, source]
        for j in range(0, 2 * n, WIDTH):
            store(out, 2 * c * n + j, splat(0.0) if c else load(moved, j))
    switch_key(out, moved, key, tables, unscale)


@kernel(
    writes("float64", 3),
    reads("float64", 3),
    reads("int8", 1),
    reads("int8", 2),
    reads("float64", 3),
    reads("float64", 1),
)
def encrypt_zero(
    out: Array, public_key: Array, ternary: Array, errors: Array, tables: Array, unscale: Array
) -> None:
    """Writes round((ternary * public key + errors) / special prime) to `out`, in mixed form."""
    n = len(ternary)
    work = scratch(4, n)  # Rows 0 and 1: the special residues. 2: the ternary. 3: spare.
    for i in range(_SPECIAL, -1, -1):
        _copy_row(work, 2, ternary, 0, n)
        forward(work, 2, tables, i)
        p = modulus(tables[i, 2, 0])
        for c in range(2):
            row = c if i == _SPECIAL else 3
            for j in range(0, n, WIDTH):
                key = load(public_key, (3 * c + i) * n + j)
                store(work, row * n + j, mulmod(load(work, 2 * n + j), key, p))
            inverse(work, row, tables, i)
            for j in range(0, n, WIDTH):
                wide = load(work, row * n + j) + load(errors, c * n + j)
                if i == _SPECIAL:
                    store(work, row * n + j, centre(wide, p))
                else:
                    rounded = mulmod(wide - load(work, c * n + j), splat(unscale[i]), p)
                    store(out, (2 * c + i) * n + j, rounded)
    for i in range(2):
        forward(out[1], i, tables, i)


@kernel(writes("float64", 3), reads("float64", 3), reads("float64", 3), types.float64)
def switch_modulus(out: Array, mixed: Array, tables: Array, unscale: float) -> None:
    """Writes round(mixed / second prime) to `out`, in mixed form."""
    n = mixed.shape[2]
    first, second, factor = modulus(tables[0, 2, 0]), modulus(tables[1, 2, 0]), splat(unscale)
    remainders = scratch(2, n)
    for c in range(2):
        for j in range(0, n, WIDTH):
            store(remainders, c * n + j, centre(load(mixed, (2 * c + 1) * n + j), second))
    inverse(remainders, 1, tables, 1)
    forward(remainders, 1, tables, 0)
    for c in range(2):
        for j in range(0, n, WIDTH):
            multiple = load(mixed, 2 * c * n + j) - load(remainders, c * n + j)
            store(out, c * n + j, mulmod(multiple, factor, first))
