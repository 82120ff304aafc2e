"""A gallery that grows: import, then search at each size."""

import time

from veilmatch_bench.timing.crowd import Crowd
from veilmatch_bench.timing.results import Figure, Results
from veilmatch_bench.timing.schemes import both_ways

_ROWS_AT_ONCE = 100_000  # Only these are in this process's memory at a time.


def grow(results: Results, crowd: Crowd, size: int) -> None:
    """To this many templates, of which the plan's share is then erased."""
    seconds, count = 0.0, size - crowd.size
    while crowd.size < size:
        newcomers = crowd.newcomers(min(_ROWS_AT_ONCE, size - crowd.size))
        started = time.perf_counter()
        crowd.gallery.enrol_many(*newcomers)
        seconds += time.perf_counter() - started
    if count > 0:
        what = f"Import, {crowd.gallery.scheme}, from {size - count:,} to {size:,}"
        results.figures.append(Figure(what, count / seconds, "templates/s"))
    crowd.erase(min(int(results.plan.erased * size), size - 8))


def measure(results: Results, crowd: Crowd, size: int) -> None:
    grow(results, crowd, size)
    results.measurements += both_ways(results.plan, "search", crowd, crowd.search)
