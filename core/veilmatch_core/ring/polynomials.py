"""The operations on polynomials that need no key. Shapes are checked here, before a kernel runs."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from veilmatch_core.arrays import Integers
from veilmatch_core.parameters import Parameters
from veilmatch_core.ring import decryption, pointwise, scan, switching, transform
from veilmatch_core.ring.forms import (
    Ciphertext,
    Ciphertexts,
    CoefficientCiphertext,
    MixedCiphertext,
    OnePrimeCiphertext,
    Polynomial,
    Residues,
    TensorProduct,
    TiledCiphertexts,
)
from veilmatch_core.ring.simd import WIDTH
from veilmatch_core.wire import KeyWords, Words

Encrypted = TypeVar("Encrypted", Ciphertext, TensorProduct)


def require_shape(array: NDArray[Any], *shape: int) -> None:
    """Raises ValueError unless the array has this shape, since kernels check no bounds."""
    if array.shape != shape:
        raise ValueError(f"expected an array of shape {shape}, not {array.shape}")


def times_monomial(coefficients: NDArray[Any], power: int) -> Residues:
    """Returns polynomials times X^power. Both are given by their coefficients, on the last axis."""
    n = coefficients.shape[-1]
    turns, by = divmod(power, n)
    sign, out = -1.0 if turns % 2 else 1.0, np.empty(coefficients.shape)
    np.multiply(coefficients[..., : n - by], sign, out=out[..., by:])
    np.multiply(coefficients[..., n - by :], -sign, out=out[..., :by])
    return out


class Ring:
    """The ring of one security level, with the tables that its transforms need."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.degree = n = parameters.degree
        self.all_indices = np.arange(n)
        primes = parameters.key_primes
        powers = [transform.root_powers(prime, n) for prime in primes]
        self.key_tables = np.stack(list(map(transform.table_for, primes, powers)))
        self._tables = self.key_tables[:2]
        self._second_inverse = pow(primes[1], -1, primes[0])
        self._powers = np.array(powers[:2], dtype=np.float64)
        self._reversed = transform.bit_reversed(n)
        self._exponents = 2 * self._reversed + 1  # Entry j holds the value at this root power.
        self.monomial = lru_cache(maxsize=64)(self._monomial)

    def _rows(self, array: NDArray[Any]) -> Residues:
        """Returns a float64 copy with one row for each polynomial and prime."""
        require_shape(array, *array.shape[:-1], self.degree)
        return np.array(array, dtype=np.float64, order="C").reshape(-1, self.degree)

    def _tables_of(self, polys: NDArray[Any]) -> Residues:
        return self._tables[: polys.shape[-2]]

    def zero(self) -> Ciphertext:
        """Returns the ciphertext (0, 0), which has the phase zero under every key."""
        return Ciphertext(np.zeros((2, 2, self.degree)))

    def from_coefficients(self, ciphertext: CoefficientCiphertext | Words) -> Ciphertext:
        """Returns the NTT form of a ciphertext that is given by its coefficients."""
        transform.forward_rows(rows := self._rows(ciphertext), self._tables)
        return Ciphertext(rows.reshape(ciphertext.shape))

    def to_coefficients(self, ciphertext: Ciphertext) -> CoefficientCiphertext:
        """Returns the coefficients of a ciphertext that is in NTT form."""
        transform.inverse_rows(rows := self._rows(ciphertext), self._tables_of(ciphertext))
        return CoefficientCiphertext(rows.reshape(ciphertext.shape))

    def from_small(self, coefficients: NDArray[Any]) -> Polynomial:
        """Returns the polynomial with these N integer coefficients, which must be under 2^40."""
        transform.forward_rows(rows := self._rows(np.stack([coefficients] * 2)), self._tables)
        return Polynomial(rows)

    def from_integers(self, coefficients: Integers) -> Polynomial:
        """Returns the polynomial with these N integer coefficients, which may have any size."""
        require_shape(coefficients, self.degree)
        rows = np.zeros((2, self.degree))
        pointwise.add_integers(rows, self.all_indices, coefficients, self._tables)
        transform.forward_rows(rows, self._tables)
        return Polynomial(rows)

    def add_to_phase(
        self,
        ciphertext: CoefficientCiphertext | MixedCiphertext,
        indices: Integers,
        integers: Integers,
    ) -> None:
        """Adds integers[i] to coefficient indices[i] of the ciphertext's phase, in place."""
        require_shape(ciphertext, 2, 2, self.degree)
        require_shape(integers, len(indices))
        pointwise.add_integers(ciphertext[0], indices, integers, self._tables)

    def add_to_mixed(self, mixed: MixedCiphertext, ciphertext: Ciphertext) -> None:
        """Adds the second ciphertext to the first, in place."""
        for array in (mixed, ciphertext):
            require_shape(array, 2, 2, self.degree)
        transform.add_to_mixed(mixed, ciphertext, self._tables)

    def to_words(self, polys: Residues) -> Words:
        """Returns the residues fully reduced, in the same shape, as they are sent and stored."""
        rows = np.ascontiguousarray(polys).reshape(math.prod(polys.shape[:-1]), polys.shape[-1])
        words = np.empty(polys.shape, dtype=np.uint32)
        pointwise.to_words(words.reshape(rows.shape), rows, self._tables_of(polys))
        return words

    def phases(self, product: KeyWords, c0: Words, indices: Integers) -> Integers:
        """Returns c0 + c1 * s at these indices, between -q/2 and q/2.

        It takes the product c1 * s in NTT form, and the coefficients of c0 at the indices.
        """
        require_shape(product, len(self._tables_of(product)), self.degree)
        require_shape(c0, len(product), len(indices))
        out = np.empty(len(indices), dtype=np.int64)
        decryption.phases(out, product, c0, indices, self._tables, self._second_inverse)
        return out

    def switch_modulus(self, ciphertext: MixedCiphertext) -> OnePrimeCiphertext:
        """Returns the ciphertext divided by the second prime and rounded, at half the size."""
        require_shape(ciphertext, 2, 2, self.degree)
        out = OnePrimeCiphertext(np.empty((2, 1, self.degree)))
        switching.switch_modulus(out, ciphertext, self._tables, self._second_inverse)
        return out

    def _monomial(self, power: int) -> Polynomial:
        """Returns X^power. Callers share the result through `monomial`, and must not change it."""
        exponents = self._exponents * power & (2 * self.degree - 1)
        return Polynomial(self._powers.take(exponents, axis=1))

    def galois_order(self, element: int) -> NDArray[np.uint32]:
        """Returns, for each entry of an NTT form, the entry that X -> X^element moves there."""
        sources = self._exponents * element % (2 * self.degree) // 2
        return np.array(self._reversed[sources], dtype=np.uint32)

    def multiply_plain(self, ciphertext: Ciphertext, plaintext: Polynomial) -> Ciphertext:
        """Returns a ciphertext whose phase is the given one's times the plaintext."""
        require_shape(ciphertext, 2, 2, self.degree)
        require_shape(plaintext, 2, self.degree)
        out = Ciphertext(np.empty(ciphertext.shape))
        pointwise.multiply(out, ciphertext, plaintext, self._tables)
        return out

    def multiply_constant(self, encrypted: Encrypted, constant: int) -> Encrypted:
        """Returns a ciphertext or a tensor product times an integer, modulo q."""
        require_shape(encrypted, len(encrypted), 2, self.degree)
        out, (first, second) = np.empty(encrypted.shape), self.parameters.primes
        residues = (constant % first, constant % second)
        pointwise.multiply_by_constant(out, encrypted, residues, self._tables)
        return cast(Encrypted, out)

    def tensor(self, a: Ciphertext, b: Ciphertext) -> TensorProduct:
        """Returns the product of two ciphertexts, whose phase is the product of their phases."""
        for array in (a, b):
            require_shape(array, 2, 2, self.degree)
        out = TensorProduct(np.empty((3, 2, self.degree)))
        pointwise.tensor(out, a, b, self._tables)
        return out

    def sum_and_difference(self, a: Ciphertext, b: Ciphertext, factor: Polynomial) -> None:
        """Replaces a by a + factor * b, and b by a - factor * b."""
        for array in (a, b):
            require_shape(array, 2, 2, self.degree)
        require_shape(factor, 2, self.degree)
        pointwise.sum_and_difference(a, b, factor, self._tables)

    def _tiled_shape(self, count: int) -> tuple[int, int, int, int]:
        return (2 * self.degree // WIDTH, count, 2, WIDTH)

    def empty_tiles(self, count: int) -> TiledCiphertexts:
        """Returns room for this many tiled ciphertexts, with no values in it yet."""
        return TiledCiphertexts(np.empty(self._tiled_shape(count), dtype=np.int32))

    def tile(self, ciphertexts: Ciphertexts) -> TiledCiphertexts:
        """Returns the ciphertexts in the compact form that `scan` reads."""
        self.tile_into(tiled := self.empty_tiles(len(ciphertexts)), 0, ciphertexts)
        return tiled

    def tile_into(self, tiled: TiledCiphertexts, start: int, ciphertexts: Ciphertexts) -> None:
        """Writes the ciphertexts into `tiled`, as its entries from `start` on."""
        require_shape(tiled, *self._tiled_shape(tiled.shape[1]))
        require_shape(ciphertexts, len(ciphertexts), 2, 2, self.degree)
        if not 0 <= start <= tiled.shape[1] - len(ciphertexts):
            raise ValueError(f"{len(ciphertexts)} from {start} do not fit shape {tiled.shape}")
        scan.tile(tiled, start, ciphertexts, self._tables)

    def untile(self, tiled: TiledCiphertexts, out: Ciphertexts) -> None:
        """Writes the tiled ciphertexts to `out` in their ordinary form."""
        require_shape(out, len(out), 2, 2, self.degree)
        require_shape(tiled, *self._tiled_shape(len(out)))
        scan.untile(out, tiled)

    def scan(
        self, blocks: Sequence[TiledCiphertexts], queries: Sequence[TiledCiphertexts]
    ) -> list[list[TensorProduct]]:
        """Returns for each query, and then each block, the sum over g of block[g] * query[g].

        It takes up to `scan.QUERIES_AT_ONCE` queries, and reads the blocks once for them all.
        """
        for tiled in (*blocks, *queries):
            require_shape(tiled, *self._tiled_shape(tiled.shape[1]))
        if not 0 < len(queries) <= scan.QUERIES_AT_ONCE:
            raise ValueError(f"cannot scan with {len(queries)} queries at once")
        shallowest = min(query.shape[1] for query in queries)
        products: dict[int, Residues] = {}
        for count in {block.shape[1] for block in blocks}:
            if count > shallowest or count.bit_count() != 1:
                raise ValueError(f"cannot scan a block of {count} with a query of {shallowest}")
            alike = [i for i, block in enumerate(blocks) if block.shape[1] == count]
            for start in range(0, len(alike), scan.BLOCKS_AT_ONCE):
                chosen = alike[start : start + scan.BLOCKS_AT_ONCE]
                out = np.empty((len(queries), len(chosen), 3, 2, self.degree))
                filled = _filled_up([blocks[i] for i in chosen], scan.BLOCKS_AT_ONCE)
                scan.scan(out, filled, _filled_up(queries, scan.QUERIES_AT_ONCE), self._tables)
                products.update(zip(chosen, out.swapaxes(0, 1), strict=True))
        return [[products[i][k] for i in range(len(blocks))] for k in range(len(queries))]


def _filled_up(arrays: Sequence[TiledCiphertexts], length: int) -> tuple[TiledCiphertexts, ...]:
    """Returns the arrays with the last one repeated, since a kernel's tuple has a fixed length."""
    return (*arrays, *[arrays[-1]] * (length - len(arrays)))


@cache
def ring_for(parameters: Parameters) -> Ring:
    """Returns the ring with these parameters, which is built once in each process."""
    return Ring(parameters)
