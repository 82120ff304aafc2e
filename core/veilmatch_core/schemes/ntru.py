"""NTRU: each quartile as three bits, compared by Hamming distance. Counts are exact.

NTRU ciphertexts give the XOR of two templates. Its bits are counted in the ring of the other two
schemes: see `protocols.ntru_count`.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from veilmatch_core import ntru, templates
from veilmatch_core.arrays import Integers
from veilmatch_core.layout import Layout
from veilmatch_core.ntru import NtruCiphertexts
from veilmatch_core.parameters import Parameters
from veilmatch_core.schemes.base import PaddedRows, PadRows, Scheme
from veilmatch_core.templates import Standardisation, TemplateKind, UnitVectors

if TYPE_CHECKING:
    from veilmatch_core.encryption import Encryptor


class Ntru(Scheme):
    """A template is three planes of `dim` bits, and a page is eight separate ciphertexts."""

    name = "ntru"
    kind = TemplateKind.BINARY
    dimensions = range(4, 1025)
    has_index, planes = False, 3
    padded_type, largest_padded = np.dtype("u1"), 1

    def __init__(self, parameters: Parameters, dim: int) -> None:
        super().__init__(parameters, dim)
        self.bits, self.blocks = self.planes * dim, ntru.blocks_for(self.planes * dim)
        self.layout, self.lanes = Layout.for_single_scores(parameters.degree), 8
        self.ciphertext_bytes = ntru.packed_size(self.blocks)
        self.page_bytes = self.lanes * self.ciphertext_bytes
        self.rows_per_ring_ciphertext = parameters.degree // self.bits
        self.scale = 2**52 // self.bits  # The phase of one bit, so that `unit` is that of CKKS.
        self.unit = float(self.scale * self.bits << self.layout.levels)
        self.step = 4 / self.bits  # Templates of one weight differ in an even number of bits.
        any_template = templates.binary_templates(templates.quartile_of_rank(dim)[None])
        self.plane_weights: Integers = any_template.reshape(self.planes, dim).sum(axis=1)

    def _quantise(
        self, units: UnitVectors, standardisation: Standardisation | None, first_row: int | None
    ) -> Integers:
        return templates.binary_templates(templates.quartiles(units, standardisation, first_row))

    def encrypt(self, encryptor: "Encryptor", rows: Integers) -> bytes:
        """Returns an NTRU ciphertext of each of these templates, one after another."""
        return ntru.pack(ntru.encrypt(encryptor.public_key.ntru, ntru.with_spare_bits(rows)))

    def pads_from(self, words: NDArray[np.uint64]) -> PadRows:
        """Returns a uniform bit for each word."""
        return PadRows(words & np.uint64(1))

    def apply_pads(self, rows: Integers, pads: PadRows) -> PaddedRows:
        """Returns the templates' bits XOR their pads."""
        return PaddedRows(pads ^ rows.astype(np.uint64))

    def is_right_length(self, plane: int, squared_length: int) -> bool:
        """Returns whether the plane has its number of ones, which is the squared length of bits."""
        return squared_length == int(self.plane_weights[plane])

    def unpack(self, body: bytes, count: int) -> NtruCiphertexts:
        """Returns the `count` ciphertexts that `ntru.pack` wrote, and refuses any other length."""
        polynomials = ntru.unpack(body, self.blocks, count)
        return NtruCiphertexts(polynomials.reshape(count, self.blocks, ntru.DEGREE))
