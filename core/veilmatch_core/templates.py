"""From an embedding to the template that is encrypted, and how templates compare in the clear.

All templates of one kind and dimension have the same norm, so every *similarity* here is a
cosine: 1 for equal templates, and for unrelated ones about 0 (bits: 1/6).
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NewType

import numpy as np
from numpy.typing import NDArray

from veilmatch_core.arrays import Floats, Integers
from veilmatch_core.errors import InvalidEmbedding, WrongDimension

UnitVectors = NewType("UnitVectors", Floats)
"""Embeddings that were checked and scaled to length 1, one in each row."""

_NORMAL_QUARTILES = np.array([-0.6744897501960817, 0.0, 0.6744897501960817])


class TemplateKind(StrEnum):
    """This says how a scheme quantises an embedding."""

    FLOAT = "float"  # CKKS: the unit vector
    INTEGER = "integer"  # BFV: each value's quartile within its own vector, as -3, -1, 1, 3
    BINARY = "binary"  # NTRU: each quartile as 000, 100, 110 or 111


@dataclass(frozen=True)
class Standardisation:
    """The mean and spread of a model's unit vectors are taken out before they are ranked."""

    mean: Floats
    spread: Floats


def as_numbers(embeddings: Any) -> NDArray[Any]:
    """Returns an array, nested lists or a tensor as real numbers, copied only if needed."""
    if hasattr(embeddings, "detach"):  # A PyTorch tensor, perhaps with gradients or on a GPU.
        embeddings = embeddings.detach().cpu().double()
    try:
        values = np.asarray(embeddings)
    except (TypeError, ValueError):
        raise InvalidEmbedding("embeddings must be rows of numbers, all of one length") from None
    if values.dtype.kind not in "fiu":
        raise InvalidEmbedding(f"an embedding must hold real numbers, not {values.dtype.name}")
    return values


def as_rows(embeddings: Any, dim: int | None = None) -> NDArray[Any]:
    """Returns embeddings as an array (rows, dim), of which a single vector is one row."""
    values = as_numbers(embeddings)
    if values.ndim == 0 or (values.ndim > 2 and any(n != 1 for n in values.shape[1:-1])):
        raise InvalidEmbedding(f"expected a vector or rows of vectors, not shape {values.shape}")
    if values.ndim == 1:
        values = values[None]
    rows = values.reshape(len(values), values.shape[-1])
    if dim is not None and rows.shape[1] == 1 and len(rows) == dim:
        rows = rows.T
    if dim is not None and rows.shape[1] != dim:
        raise WrongDimension(
            f"the embedding has {rows.shape[1]} values, the gallery holds {dim}; "
            "use the model that the gallery was made for"
        )
    return rows


def _refuse(bad: NDArray[np.bool_] | np.bool_, cause: str, first_row: int | None) -> None:
    if bad.any():
        several = first_row is not None or bad.size > 1
        row = (first_row or 0) + int(bad.argmax()) + 1
        raise InvalidEmbedding(f"{f'embedding {row}' if several else 'the embedding'} {cause}")


def unit_vectors(rows: NDArray[Any], first_row: int | None = None) -> UnitVectors:
    """Returns the rows scaled to length 1, and refuses one that is constant or not finite.

    Errors count rows from `first_row`, for a batch within a file.
    """
    values = rows.astype(np.float64)
    high, low = values.max(axis=1, initial=-np.inf), values.min(axis=1, initial=np.inf)
    largest = np.maximum(high, -low)  # A NaN anywhere in the row comes through.
    _refuse(~(largest < np.inf), "contains NaN or infinity", first_row)
    _refuse(largest <= 0, "is all zeros", first_row)
    _refuse(high == low, "is constant: all its values are equal", first_row)
    values /= largest[:, None]  # So that the squares neither overflow nor vanish.
    values /= np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]
    return UnitVectors(values)


def _refuse_ties(values: Floats, first_row: int | None) -> None:
    """Ties across a quartile's edge are ranked by position, which says nothing about a face."""
    dim, ordered = values.shape[1], np.sort(values, axis=1)
    tied = np.zeros(values.shape, dtype=np.bool_)
    for quarter in (1, 2, 3):
        edge = -(-quarter * dim // 4)
        below = ordered[:, edge - 1 : edge]
        tied |= (ordered == below) & (ordered[:, edge : edge + 1] == below)
    _refuse(tied.sum(axis=1) > dim // 4, "has too many equal values to be ranked", first_row)


def quartile_of_rank(dim: int) -> Integers:
    """Returns the quartile, 0 to 3, of a vector's smallest value, of the next one, and so on."""
    return np.arange(dim) * 4 // dim


def quartiles(
    units: UnitVectors, standardisation: Standardisation | None = None, first_row: int | None = None
) -> Integers:
    """Returns each value's quartile, 0 to 3, within its own row. It refuses too many ties.

    No refusal depends on the standardisation. Whoever relays a challenge can make one up, and
    would read a value of the embedding from whether the device answers.
    """
    values: Floats = units
    _refuse_ties(values, first_row)
    if standardisation is not None:
        values = (units - standardisation.mean) / standardisation.spread
    ranked = np.empty(units.shape, dtype=np.int64)
    order = np.argsort(values, axis=1, kind="stable")
    np.put_along_axis(ranked, order, quartile_of_rank(units.shape[1])[None], axis=1)
    return ranked


def integer_templates(ranked: Integers) -> Integers:
    """Returns the quartiles as the values -3, -1, 1 and 3."""
    return 2 * ranked - 3


def binary_templates(ranked: Integers) -> Integers:
    """Returns rows of quartiles as three planes of bits: quartile > 0, > 1 and > 2."""
    return np.hstack([ranked > plane for plane in range(3)]).astype(np.int64)


def signed_templates(kind: TemplateKind, ranked: Integers) -> Integers:
    """Returns integer or binary templates of these quartiles, with each bit as -1 or 1."""
    if kind is TemplateKind.INTEGER:
        return integer_templates(ranked)
    return 2 * binary_templates(ranked) - 1


def clear_templates(
    kind: TemplateKind, embeddings: Any, standardisation: Standardisation | None = None
) -> UnitVectors:
    """Returns templates as unit rows, so that `a @ b.T` is what the service computes encrypted.

    For bits that is 1 - 2 * (Hamming distance) / (number of bits).
    """
    units = unit_vectors(as_rows(embeddings))
    if kind is TemplateKind.FLOAT:
        return units
    values = signed_templates(kind, quartiles(units, standardisation))
    return UnitVectors(values / np.linalg.norm(values, axis=1, keepdims=True))


def similarity_at_cosine(kind: TemplateKind, cosine: float) -> float:
    """Returns the mean similarity of the templates of two Gaussian vectors with this cosine.

    A quartile is a sum of three signs, and the mean product of two signs grows with the cosine at
    four times the bivariate normal density. That is integrated down from 1, over the angle.
    """
    if kind is TemplateKind.FLOAT:
        return cosine
    nodes, weights = np.polynomial.legendre.leggauss(64)
    half = np.arccos(cosine) / 2
    if half == 0:
        return 1.0
    angles = (nodes + 1) * half
    a, b = _NORMAL_QUARTILES[:, None, None], _NORMAL_QUARTILES[None, :, None]
    density = np.exp(-(a * a + b * b - 2 * a * b * np.cos(angles)) / (2 * np.sin(angles) ** 2))
    loss = (2 / np.pi) * half * (density @ weights)
    return float(1 - (loss.sum() / 5 if kind is TemplateKind.INTEGER else loss.trace() / 3))
