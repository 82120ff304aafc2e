"""How fast it is: three real processes, timed through the SDK beside baselines in the same run.

    results = run(Plan(sizes=(1024, 16384)))

Every timed answer is checked against the clear one.
"""

from veilmatch_bench.timing.plan import Plan
from veilmatch_bench.timing.results import Results
from veilmatch_bench.timing.run import run

__all__ = ["Plan", "Results", "run"]
