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

Six = tuple[Vector, Vector, Vector, Vector, Vector, Vector]

BLOCKS_AT_ONCE = 16
QUERIES_AT_ONCE = 4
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
def _cut_query(halves: Array, query: Array, start: int, p: Vector) -> None:
    """Writes the 16-bit halves of Karatsuba's three factors, for a run of the query's entries."""
    for g in range(len(halves)):
        at = start + g * _PAIR
        prefetch(query, at + len(halves) * _PAIR)
        y0, y1 = load(query, at), load(query, at + WIDTH)
        _store_halves(halves, 3 * g * _PAIR, y0)
        _store_halves(halves, (3 * g + 1) * _PAIR, centre(y0 + y1, p))
        _store_halves(halves, (3 * g + 2) * _PAIR, y1)


@inlined
def _add_products(sums: Six, block: Array, at: int, halves: Array, y: int) -> Six:
    """Returns the sums with one entry's three products added, each as two exact halves."""
    x0, x2 = load(block, at), load(block, at + WIDTH)
    return (
        fma(x0, load(halves, y), sums[0]),
        fma(x0, load(halves, y + WIDTH), sums[1]),
        fma(x0 + x2, load(halves, y + 2 * WIDTH), sums[2]),
        fma(x0 + x2, load(halves, y + 3 * WIDTH), sums[3]),
        fma(x2, load(halves, y + 4 * WIDTH), sums[4]),
        fma(x2, load(halves, y + 5 * WIDTH), sums[5]),
    )


@inlined
def _add_run(totals: Array, row: int, sums: Six, p: Vector) -> None:
    """Joins the halves of a run's three sums, and adds them to this row of the totals."""
    for i, (high, low) in enumerate(((sums[0], sums[1]), (sums[2], sums[3]), (sums[4], sums[5]))):
        at = (3 * row + i) * WIDTH
        store(totals, at, fma(centre(high, p), splat(_HALF), load(totals, at)) + centre(low, p))


@inlined
def _finish(out: Array, at: int, totals: Array, row: int, p: Vector) -> None:
    """Writes the three polynomials that follow from a row of totals, and clears that row."""
    n, start = out.shape[-1], 3 * row * WIDTH
    first, last = load(totals, start), load(totals, start + 2 * WIDTH)
    store(out, at, centre(first, p))
    store(out, at + 2 * n, centre(load(totals, start + WIDTH) - first - last, p))
    store(out, at + 4 * n, centre(last, p))
    for i in range(3):
        store(totals, start + i * WIDTH, splat(0.0))


@kernel(
    writes("float64", 5),
    types.UniTuple(writes("int32", 4), BLOCKS_AT_ONCE),
    types.UniTuple(writes("int32", 4), QUERIES_AT_ONCE),
    reads("float64", 3),
)
def scan(out: Array, blocks: Array, queries: Array, tables: Array) -> None:
    """Writes the sum over g of blocks[b][g] * queries[k][g] to out[k, b], as a tensor product.

    The shape of `out` says how many of the tuples' entries count. The blocks are equally deep, and
    the queries at least as deep. Blocks go two at a time, which share the loads of a query. All
    queries use a run of entries while it is in the cache, so memory is read once for them all.
    """
    query_count, block_count, _, _, n = out.shape
    count, zero = blocks[0].shape[1], splat(0.0)
    run = min(count, _RUN)
    halves, totals = scratch(run, 3 * _PAIR), scratch(query_count * BLOCKS_AT_ONCE, 3 * WIDTH)
    totals[:] = 0
    stride = -(-_PAIR // query_count)  # Each query's turn prefetches a share of the next run.
    for t in range(len(blocks[0])):
        p = modulus(tables[t * WIDTH // n, 2, 0])
        for first in range(0, count, run):
            start = (t * count + first) * _PAIR
            for k in range(query_count):
                query = queries[k]
                query_start = (t * query.shape[1] + first) * _PAIR
                _cut_query(halves, query, query_start, p)
                for b in range(0, block_count, 2):
                    one, other = blocks[b], blocks[b + 1]
                    sums = others = (zero, zero, zero, zero, zero, zero)
                    for g in range(run):
                        at, y = start + g * _PAIR, 3 * g * _PAIR
                        ahead = start + run * _PAIR + (k * run + g) * stride
                        prefetch(one, ahead)
                        prefetch(other, ahead)
                        sums = _add_products(sums, one, at, halves, y)
                        others = _add_products(others, other, at, halves, y)
                    _add_run(totals, k * BLOCKS_AT_ONCE + b, sums, p)
                    _add_run(totals, k * BLOCKS_AT_ONCE + b + 1, others, p)
        for k in range(query_count):
            for b in range(block_count):
                at = 6 * n * (k * block_count + b) + t * WIDTH
                _finish(out, at, totals, k * BLOCKS_AT_ONCE + b, p)
