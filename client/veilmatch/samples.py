"""What callers pass as a face: an embedding, a file of them, a photo, or a device's answer."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from veilmatch.photos import FaceModel, is_photo
from veilmatch.photos.samples import checked_path
from veilmatch_core.errors import InvalidEmbedding
from veilmatch_core.templates import as_rows
from veilmatch_service.challenges import ANSWER

Face = Any  # An array, list or tensor; a path; a photo in any of its forms; or Sealed.


class Embeddings(NamedTuple):
    rows: NDArray[Any]
    model: str | None  # The pin of the model that made them, where that is known.


@dataclass(frozen=True)
class Sealed:
    """A device's answer to `Gallery.challenge`, which stands in for a face in that one call."""

    answer: str = field(repr=False)

    def __post_init__(self) -> None:
        ANSWER.checked(self.answer)


def embeddings_of(face: Face, dim: int, face_model: Callable[[], FaceModel]) -> Embeddings:
    if isinstance(face, Embeddings):
        return Embeddings(as_rows(face.rows, dim), face.model)
    if is_photo(face):
        model = face_model()
        return Embeddings(as_rows(model.embed(face), dim), model.pin)
    if isinstance(face, str | os.PathLike):
        from veilmatch.files import read_embeddings

        saved = read_embeddings(checked_path(face), dim)
        return Embeddings(saved.embeddings, saved.model)
    if isinstance(face, Sealed):
        raise InvalidEmbedding("only enrol, verify, require_match and identify take an answer")
    return Embeddings(as_rows(face, dim), None)


def require_one(embeddings: Embeddings) -> Embeddings:
    if len(embeddings.rows) != 1:
        raise InvalidEmbedding(f"expected one embedding, and got {len(embeddings.rows)}")
    return embeddings
