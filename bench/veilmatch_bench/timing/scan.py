"""The scan alone, with no server: its cost for one probe, and for probes that share a pass."""

from functools import partial

import numpy as np

from veilmatch_bench.timing.clock import Trial, timed
from veilmatch_bench.timing.results import Figure, Results
from veilmatch_core.layout import Layout
from veilmatch_core.parameters import parameters_for
from veilmatch_core.ring import TiledCiphertexts, ring_for
from veilmatch_core.ring.scan import BLOCKS_AT_ONCE, QUERIES_AT_ONCE
from veilmatch_dbserver.index.blocks import best_depth


def measure(results: Results, size: int) -> None:
    """Times one call of the kernel, on random blocks as deep as those of a gallery of this size."""
    plan, random = results.plan, np.random.default_rng(0)
    ring = ring_for(parameters_for(plan.security_levels[0]))
    layout = Layout.for_dimension(ring.degree, plan.dim)
    pages = 1 << best_depth(layout, size // layout.lanes)
    shape = ring.empty_tiles(pages).shape
    blocks, orbits = (
        [TiledCiphertexts(random.integers(2**30, size=shape, dtype=np.int32)) for _ in range(count)]
        for count in (BLOCKS_AT_ONCE, QUERIES_AT_ONCE)
    )
    [[expected]] = ring.scan(blocks[:1], orbits[:1])
    segments = BLOCKS_AT_ONCE * pages / layout.segment_pages

    def trial(probes: int, _: int) -> Trial[bool]:
        scan = partial(ring.scan, blocks, orbits[:probes])
        return lambda: np.array_equal(scan()[0][0], expected), bool

    for probes in (1, QUERIES_AT_ONCE):
        timing, _ = timed(plan, partial(trial, probes))
        what = f"Scan of a segment for each probe, {probes} at once, {size:,} templates"
        results.figures.append(Figure(what, timing.median_ms / probes / segments, "ms"))
