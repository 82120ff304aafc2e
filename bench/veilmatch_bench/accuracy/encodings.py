"""The templates of a whole data set, kept small and compared a tile at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from veilmatch_bench.accuracy.samples import Samples
from veilmatch_core.arrays import Integers
from veilmatch_core.templates import Standardisation, TemplateKind, quartiles, signed_templates

Scores = NDArray[np.float32]
Rows = slice | Integers

_VALUES_FOR_EDGES = 1 << 22


@dataclass(frozen=True)
class Templates:
    """Rows whose similarity is 1 - (squared distance) / (2 * their mean squared norm).

    Where all rows have one norm, as veilmatch's do, that is the cosine. Whole numbers are
    multiplied exactly, so equal distances give equal scores.
    """

    values: NDArray[np.float32] | NDArray[np.int8]

    @cached_property
    def _half_norms(self) -> Scores:
        norms: Scores = np.einsum("ij,ij->i", self.values, self.values, dtype=np.float32)
        return norms / np.float32(2)

    @cached_property
    def _mean_norm(self) -> np.float32:
        return np.float32(2 * self._half_norms.mean(dtype=np.float64))

    def similarities(self, rows: Rows, columns: Rows) -> Scores:
        left, right = (np.asarray(self.values[i], dtype=np.float32) for i in (rows, columns))
        scores: Scores = left @ right.T
        scores -= self._half_norms[rows, None]
        scores -= self._half_norms[columns]
        scores /= self._mean_norm
        scores += 1
        return scores


def encode(
    kind: TemplateKind, samples: Samples, standardisation: Standardisation | None = None
) -> Templates:
    """The templates that the service encrypts."""
    if kind is TemplateKind.FLOAT:
        return Templates(np.vstack([units.astype(np.float32) for _, units in samples.units()]))
    ranked = (quartiles(units, standardisation, rows.start) for rows, units in samples.units())
    return _quantised(kind, ranked)


def encode_in_segments(kind: TemplateKind, samples: Samples) -> Templates:
    """The integer or binary templates of Kolberg et al.: four fixed segments of the feature space.

    The three edges are the quartiles of all values of the data set's unit vectors.
    """
    stride = -(-samples.embeddings.size // _VALUES_FOR_EDGES)
    pooled = np.vstack([units[::stride].astype(np.float32) for _, units in samples.units()])
    edges = np.quantile(pooled, [0.25, 0.5, 0.75])
    return _quantised(kind, (np.digitize(units, edges) for _, units in samples.units()))


def _quantised(kind: TemplateKind, segments: Iterable[Integers]) -> Templates:
    return Templates(np.vstack([signed_templates(kind, part).astype(np.int8) for part in segments]))
