"""Unlinkability as Gomez-Barrero, Galbally, Rathgeb and Busch measure it."""

import math

import numpy as np
from numpy.typing import ArrayLike

from veilmatch_bench.accuracy.fisher import checked_scores
from veilmatch_core.errors import InvalidArgument


def d_sys(
    mated: ArrayLike, non_mated: ArrayLike, *, omega: float = 1.0, bins: int | None = None
) -> float:
    """From 0, where a linkage score says nothing of whether two templates are one person's, to 1.

    It is the mean over mated scores of max(0, 2 * omega * LR / (1 + omega * LR) - 1). LR is the
    ratio of the mated to the non-mated density, and `omega` the prior odds of a mated pair.
    The densities are histograms, by default of twice the cube root of the smaller count of bins.
    Their noise lifts the result above 0: compare it with that for shuffled labels.
    """
    classes = [checked_scores(mated, "mated"), checked_scores(non_mated, "non-mated")]
    if any(scores.shape[1] != 1 for scores in classes):
        raise InvalidArgument("D_sys takes one score for each comparison")
    if bins is None:
        bins = math.ceil(2 * math.cbrt(min(map(len, classes))))
    if not (0 < omega < math.inf and bins >= 1):
        raise InvalidArgument(f"omega and bins must be positive, not {omega} and {bins}")
    edges = np.histogram_bin_edges(np.concatenate(classes), bins)
    p, q = (np.histogram(scores, edges)[0] / len(scores) for scores in classes)
    linkable = omega * p > q
    p, q = p[linkable], q[linkable]
    return float(p @ ((omega * p - q) / (omega * p + q)))
