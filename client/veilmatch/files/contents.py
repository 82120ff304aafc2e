"""What a file of embeddings holds in any format, and the names that people give its parts."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from veilmatch_core.errors import InvalidFile

# Each tuple is in order of preference: beside `subject`, an `id` is taken for the row's own.
SUBJECT_NAMES = ("subject", "subjectid", "identity", "person", "personid", "label", "name", "id")
EMBEDDING_NAMES = ("embedding", "vector", "feature", "descriptor", "encoding")
MODEL_NAMES = ("model",)


class Contents(NamedTuple):
    embeddings: NDArray[Any]
    subjects: list[str] | None = None
    model: str | None = None


def find_name(names: Iterable[str], wanted: tuple[str, ...]) -> str | None:
    """The name that stands for the earliest of `wanted`, whatever its case, spacing or plural."""
    plain = [(re.sub(r"[\W_]", "", name.casefold()).removesuffix("s"), name) for name in names]
    for word in wanted:
        found = [name for key, name in plain if key == word]
        if len(found) > 1:
            raise InvalidFile(f"both {found[0]!r} and {found[1]!r} name the {word}; keep one")
        if found:
            return found[0]
    return None
