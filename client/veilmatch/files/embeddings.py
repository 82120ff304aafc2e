"""Reading and writing embeddings. A file's suffix chooses its format."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from veilmatch.files.contents import Contents
from veilmatch.files.csv_files import labelled_table, unlabelled_table
from veilmatch.files.json_files import read_json, read_json_lines
from veilmatch.files.numpy_files import read_npy, read_npz, write_npz
from veilmatch.files.reading import MAX_COLUMNS, numbered_lines, open_text, reading, require_at_most
from veilmatch.files.tables import Table
from veilmatch_core.errors import InvalidArgument, InvalidEmbedding, InvalidFile
from veilmatch_core.names import checked_name
from veilmatch_core.templates import as_rows

SUFFIXES = (".npz", ".npy", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson")


@dataclass(frozen=True, repr=False, eq=False)
class Labelled:
    """Embeddings (rows, dim) in their stored type, and the subject of each row."""

    subjects: list[str]
    embeddings: NDArray[Any]
    model: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "subjects", [checked_name(name) for name in self.subjects])
        object.__setattr__(self, "embeddings", as_rows(self.embeddings))
        if self.model is not None:
            object.__setattr__(self, "model", checked_name(self.model, "model name"))
        if len(self.subjects) != len(self.embeddings):
            raise InvalidEmbedding(
                f"{len(self.embeddings)} embeddings but {len(self.subjects)} subjects; "
                "each row needs one subject"
            )


@dataclass(frozen=True, repr=False, eq=False)
class Unlabelled:
    """Embeddings (rows, dim) in their stored type."""

    embeddings: NDArray[Any]
    model: str | None = None


def _contents(path: Path, labelled: bool, dim: int | None = None) -> Contents:
    match path.suffix.lower():
        case ".npy":
            return read_npy(path)
        case ".npz":
            return read_npz(path, labelled)
        case ".json":
            return read_json(path, labelled)
        case ".jsonl" | ".ndjson":
            return read_json_lines(path, labelled)
        case ".csv" | ".tsv" | ".txt":
            with open_text(path) as text:
                table = Table(numbered_lines(text))
                return labelled_table(table) if labelled else unlabelled_table(table, dim)
    raise InvalidFile(f"the name of a file of embeddings ends in one of {', '.join(SUFFIXES)}")


def _rows(embeddings: NDArray[Any], dim: int | None = None) -> NDArray[Any]:
    rows = as_rows(embeddings)
    rows = as_rows(rows.T if rows.shape[1] == 1 else rows, dim)
    require_at_most(rows.shape[1], MAX_COLUMNS, "values in an embedding")
    return rows


def read_labelled(path: str | PathLike[str]) -> Labelled:
    """Embeddings with their subjects. Raises InvalidFile or LimitExceeded."""
    with reading(Path(path)):
        embeddings, subjects, model = _contents(Path(path), labelled=True)
        if subjects is None:
            raise InvalidFile(
                "the file names no subjects; use an .npz with 'embeddings' and 'subjects', "
                "or a CSV with the subject in the first column"
            )
        return Labelled(subjects, _rows(embeddings), model)


def read_embeddings(path: str | PathLike[str], dim: int | None = None) -> Unlabelled:
    """One or several embeddings. Any labels in the file are left out.

    Raises InvalidFile or LimitExceeded, or WrongDimension if their length is not `dim`.
    """
    with reading(Path(path)):
        embeddings, _, model = _contents(Path(path), labelled=False, dim=dim)
        return Unlabelled(_rows(embeddings, dim), model)


def write_labelled(path: str | PathLike[str], labelled: Labelled) -> None:
    """Writes an .npz that only its owner can read. A failure leaves an earlier file as it was."""
    if Path(path).suffix.lower() != ".npz":
        raise InvalidArgument(f"{path}: embeddings are written as .npz; end the name in .npz")
    try:
        write_npz(Path(path), Contents(labelled.embeddings, labelled.subjects, labelled.model))
    except OSError as error:
        raise InvalidFile(f"{path}: cannot be written: {error.strerror}") from None
