"""Where templates and their scores sit among a polynomial's coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from veilmatch_core.arrays import Integers

MAX_LANES = 32
MAX_LEVELS = 9  # Each level of ring packing doubles a score, and more would overflow CKKS.


@dataclass(frozen=True)
class Layout:
    """A *page* holds one template in each *lane* of `width` coefficients.

    Ring packing gathers the scores of up to 2^levels pages, a *segment*, into one ciphertext.
    """

    degree: int
    width: int

    @classmethod
    def for_dimension(cls, degree: int, dim: int) -> "Layout":
        """Returns the layout with the narrowest lanes that hold `dim` values."""
        return cls(degree, max(1 << (dim - 1).bit_length(), degree // MAX_LANES))

    @classmethod
    def for_single_scores(cls, degree: int) -> "Layout":
        """Returns the layout that packs the most ciphertexts which hold one score each."""
        return cls(degree, 1 << MAX_LEVELS)

    @property
    def lanes(self) -> int:
        """This is the number of templates that a page holds."""
        return self.degree // self.width

    @property
    def levels(self) -> int:
        """This is the number of packing steps that a page's scores go through."""
        return min(MAX_LEVELS, self.width.bit_length() - 1)

    @property
    def segment_pages(self) -> int:
        """This is the number of pages in a full segment."""
        return 1 << self.levels

    @property
    def segment_lanes(self) -> int:
        """This is the number of templates in a full segment."""
        return self.segment_pages * self.lanes

    def shift(self, level: int) -> int:
        """Returns how far the packing step at this level moves its second input."""
        return self.width >> (level + 1)

    def galois_element(self, level: int) -> int:
        """Returns the g for which X -> X^g negates the odd multiples of this level's shift.

        That automorphism leaves the even multiples as they are.
        """
        return self.degree // self.shift(level) + 1

    def score_indices(self, pages: int) -> Integers:
        """Returns, by page and lane, the coefficient that holds a template's packed score."""
        return self._score_indices[:pages]

    @cached_property
    def _score_indices(self) -> Integers:
        numbers = np.arange(self.segment_pages)
        offsets = sum((numbers >> level & 1) * self.shift(level) for level in range(self.levels))
        return np.add.outer(offsets, self.width * np.arange(self.lanes)).astype(np.int64)
