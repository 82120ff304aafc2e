"""The gallery scan: sums of ciphertext products, at about the speed that memory is read.

A *tiled* array holds G ciphertexts as int32, in the shape (2 primes * N / WIDTH tiles, G,
2 polynomials, WIDTH). So all that one output vector needs lies in one stretch of memory.
"""

from numba import types

from veilmatch_core.ring.simd import (
    WIDTH,
    Array,
    Vector,
    centre,
    fma,
    inlined,
    kernel,
    load,
    modulus,
    prefetch,
    reads,
    rint,
    scratch,
    splat,
    store,
    writes,
)

BLOCKS_AT_ONCE = 16
_RUN = 64  # Products of 32 by 15 bits: this many add up exactly in a float64.
_HALF = 65536.0
_PAIR = 2 * WIDTH
_TILES_AT_ONCE = 4


@kernel(writes("int32", 4), types.intp, reads("float64", 4), reads("float64", 3))
def tile(tiled: Array, start: int, ciphertexts: Array, tables: Array) -> None:
    """Writes the ciphertexts, centred, into the tiled array as its entries from `start` on."""
    count, n = tiled.shape[1], ciphertexts.shape[3]
    for first in range(0, len(tiled), _TILES_AT_ONCE):
        p = modulus(tables[first * WIDTH // n, 2, 0])
        for poly in range(2 * len(ciphertexts)):
            for t in range(first, first + _TILES_AT_ONCE):
                values = load(ciphertexts, 2 * poly * n + t * WIDTH)
                store(tiled, (2 * (t * count + start) + poly) * WIDTH, centre(values, p))


@kernel(writes("float64", 4), reads("int32", 4))
def untile(ciphertexts: Array, tiled: Array) -> None:
    """Writes every entry of the tiled array to `ciphertexts`."""
    count, n = len(ciphertexts), ciphertexts.shape[3]
    for first in range(0, len(tiled), _TILES_AT_ONCE):
        for poly in range(2 * count):
            for t in range(first, first + _TILES_AT_ONCE):
                values = load(tiled, (2 * t * count + poly) * WIDTH)
                store(ciphertexts, 2 * poly * n + t * WIDTH, values)


@inlined
def _store_halves(halves: Array, at: int, value: Vector) -> None:
    high = rint(value * splat(1 / _HALF))
    store(halves, at, high)
    store(halves, at + WIDTH, fma(high, splat(-_HALF), value))


@inlined
def _add_halves(sums: Array, at: int, high: Vector, low: Vector, p: Vector) -> None:
    store(sums, at, fma(centre(high, p), splat(_HALF), load(sums, at)) + centre(low, p))


@kernel(
    writes("float64", 4),
    types.UniTuple(writes("int32", 4), BLOCKS_AT_ONCE),
    reads("int32", 4),
    reads("float64", 3),
)
def scan(out: Array, blocks: Array, query: Array, tables: Array) -> None:
    """Writes the sum over g of blocks[b][g] * query[g] to out[b], as a tensor product.

    The blocks are equally deep, and the query at least as deep. The query is cut into 16-bit
    halves, so that each of Karatsuba's three products is two exact multiply-adds.
    """
    n, count = out.shape[3], blocks[0].shape[1]
    run, zero = min(count, _RUN), splat(0.0)
    halves, sums = scratch(run, 3 * _PAIR), scratch(len(out), 3 * WIDTH)
    for t in range(len(query)):
        p = modulus(tables[t * WIDTH // n, 2, 0])
        for at in range(0, sums.size, WIDTH):
            store(sums, at, zero)
        for first in range(0, count, run):
            for g in range(run):
                at = (t * query.shape[1] + first + g) * _PAIR
                prefetch(query, at + _RUN * _PAIR)
                y0, y1 = load(query, at), load(query, at + WIDTH)
                _store_halves(halves, 3 * g * _PAIR, y0)
                _store_halves(halves, (3 * g + 1) * _PAIR, centre(y0 + y1, p))
                _store_halves(halves, (3 * g + 2) * _PAIR, y1)
            start = (t * count + first) * _PAIR
            for b in range(len(out)):
                block = blocks[b]
                high0 = low0 = high1 = low1 = high2 = low2 = zero
                for g in range(run):
                    at, y = start + g * _PAIR, 3 * g * _PAIR
                    prefetch(block, at + _RUN * _PAIR)
                    x0, x2 = load(block, at), load(block, at + WIDTH)
                    x1 = x0 + x2
                    high0 = fma(x0, load(halves, y), high0)
                    low0 = fma(x0, load(halves, y + WIDTH), low0)
                    high1 = fma(x1, load(halves, y + 2 * WIDTH), high1)
                    low1 = fma(x1, load(halves, y + 3 * WIDTH), low1)
                    high2 = fma(x2, load(halves, y + 4 * WIDTH), high2)
                    low2 = fma(x2, load(halves, y + 5 * WIDTH), low2)
                _add_halves(sums, 3 * b * WIDTH, high0, low0, p)
                _add_halves(sums, (3 * b + 1) * WIDTH, high1, low1, p)
                _add_halves(sums, (3 * b + 2) * WIDTH, high2, low2, p)
        for b in range(len(out)):
            first_sum, last_sum = load(sums, 3 * b * WIDTH), load(sums, (3 * b + 2) * WIDTH)
            middle = load(sums, (3 * b + 1) * WIDTH) - first_sum - last_sum
            at = 6 * b * n + t * WIDTH
            store(out, at, centre(first_sum, p))
            store(out, at + 2 * n, centre(middle, p))
            store(out, at + 4 * n, centre(last_sum, p))
