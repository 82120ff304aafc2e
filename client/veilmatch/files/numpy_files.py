"""Reads .npy and .npz files. A header is checked before its array is read, and no pickle is."""

import math
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from veilmatch.files.contents import Contents, Request
from veilmatch.files.ids import name_at
from veilmatch.files.names import (
    ID_NAMES,
    SUBJECT_NAMES,
    choose_embedding,
    listed,
    matching,
    names_an_embedding,
    plain,
)
from veilmatch.files.reading import MAX_ROWS, require_at_most, unpacking_limit
from veilmatch_core.errors import InvalidFile
from veilmatch_core.templates import as_rows
from veilmatch_service.folders import private_file

FORMAT_VERSION = 1
_VERSION_NAME = "format_version"
_DAMAGE = (
    *(ValueError, TypeError, SyntaxError, OverflowError, IndexError, tokenize.TokenError),
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
)


@contextmanager
def _refusing_damage(kind: str) -> Iterator[None]:
    """Replaces the libraries' errors, whose messages can quote the file's bytes."""
    try:
        yield
    except _DAMAGE:
        raise InvalidFile(f"not {kind} file, or a damaged one; save it again with NumPy") from None


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    old = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    return shape, dtype


def _read_array(stream: IO[bytes], size: int, what: str) -> NDArray[Any]:
    shape, dtype = _read_header(stream)
    if dtype.hasobject:
        raise InvalidFile(
            f"{what} holds pickled Python objects, which are never loaded; "
            "save numbers with .astype(float) and ids with .astype(str)"
        )
    claimed, held = math.prod(shape) * dtype.itemsize, size - stream.tell()
    if claimed != held:
        raise InvalidFile(
            f"the header of {what} announces {claimed:,} bytes, but {held:,} follow; "
            "the file is cut short, damaged, or holds several arrays"
        )
    if dtype.kind not in "bfiuSU":
        raise InvalidFile(f"{what} must hold real numbers or text, not {dtype.name}")
    if claimed == 0:
        raise InvalidFile(f"{what} is empty")
    require_at_most(max(shape, default=1), MAX_ROWS, "rows; split the file")
    stream.seek(0)
    values = npy.read_array(stream, allow_pickle=False)
    if dtype.kind == "U" and values.ravel("K").view(dtype.str[0] + "u4").max() > sys.maxunicode:
        raise InvalidFile(f"{what} holds damaged text")
    return values


def read_npy(path: Path, request: Request) -> Contents:
    """Returns the one array of an .npy file, which has no fields."""
    with path.open("rb") as stream, _refusing_damage("an .npy"):
        return Contents(_read_array(stream, path.stat().st_size, "the array"))


class _Archive:
    """Lists the arrays of an .npz, and unpacks only those that are asked for."""

    def __init__(self, archive: zipfile.ZipFile, most_bytes: int) -> None:
        self._archive, self._most_bytes = archive, most_bytes
        arrays = (info for info in archive.infolist() if info.filename.endswith(".npy"))
        self._members = {info.filename.removesuffix(".npy"): info for info in arrays}
        self.shapes: dict[str, tuple[int, ...]] = {}
        for name in self._members:
            with self._open(name) as stream:
                self.shapes[name] = _read_header(stream)[0]

    def _open(self, name: str) -> IO[bytes]:
        # Only for these methods does zipfile unpack no more than it is asked for.
        if self._members[name].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidFile(f"{name!r} is compressed in a way that NumPy does not write")
        return self._archive.open(self._members[name])

    def read(self, name: str) -> NDArray[Any]:
        size = self._members[name].file_size
        require_at_most(size, self._most_bytes, f"bytes unpacked for {name!r}; use numpy.savez")
        with self._open(name) as stream:
            return _read_array(stream, size, repr(name))


def _embeddings_name(shapes: dict[str, tuple[int, ...]], wanted: str | None) -> str:
    lengths = {
        name: shape[-1]
        for name, shape in shapes.items()
        if shape and (len(shape) > 1 or len(shapes) == 1 or names_an_embedding(name) or wanted)
    }
    if not lengths:
        raise InvalidFile(
            f"expected an array 'embeddings', but found {listed(shapes)}; choose with --embedding"
        )
    return choose_embedding(lengths, wanted)


def _values(array: NDArray[Any], name: str) -> list[Any]:
    if array.dtype.kind == "f" and (np.spacing(abs(array)) > 1).any():
        raise InvalidFile(f"{name!r} holds floats too large to be exact ids; save ids as text")
    return list(array.ravel().tolist())


def _fields(archive: _Archive, names: list[str], rows: int, request: Request) -> dict[str, Any]:
    """Reads the arrays that may be the subject or the group, and have a value for each row."""
    certain = [name for name in names if plain(name) in SUBJECT_NAMES]
    if request.subject is not None:
        certain = matching(request.subject, names)
    if certain:
        names = certain + (matching(request.group, names) if request.group else [])
    fields = {}
    for name in names:
        shape = archive.shapes[name]
        if math.prod(shape) == max(shape, default=1) == rows:
            fields[name] = _values(archive.read(name), name)
        elif (certain or plain(name) in ID_NAMES) and request.dim is None:
            raise InvalidFile(f"there are {rows} embeddings, but {name!r} has shape {shape}")
    return fields


def _model(archive: _Archive) -> str | None:
    for name in matching("model", archive.shapes):
        if math.prod(archive.shapes[name]) != 1:
            raise InvalidFile(f"'model' must be one name, not of shape {archive.shapes[name]}")
        return name_at("'model'", archive.read(name).item(), "model name")
    return None


def read_npz(path: Path, request: Request) -> Contents:
    """Returns the embeddings of an .npz file, with its other arrays as fields."""
    with _refusing_damage("an .npz"), zipfile.ZipFile(path) as opened:
        archive = _Archive(opened, unpacking_limit(path))
        ours = _VERSION_NAME in archive.shapes
        if ours and archive.read(_VERSION_NAME).tolist() != FORMAT_VERSION:
            raise InvalidFile(f"its format is not version {FORMAT_VERSION}; upgrade veilmatch")
        name = _embeddings_name(archive.shapes, request.embedding)
        embeddings = archive.read(name)
        others = [other for other in archive.shapes if other not in (name, _VERSION_NAME)]
        rows = len(as_rows(embeddings))
        wanted = request.labelled and (rows > 1 or request.dim is None)
        fields = _fields(archive, others, rows, request) if wanted else {}
        return Contents(embeddings, fields, model=_model(archive), exact_ids=ours)


def write_npz(path: Path, embeddings: NDArray[Any], subjects: list[str], model: str | None) -> None:
    """Replaces `path` in one step with a file that only its owner can read."""
    arrays: dict[str, Any] = {
        _VERSION_NAME: FORMAT_VERSION,
        "embeddings": embeddings,
        "subjects": subjects,
    }
    if model is not None:
        arrays["model"] = model
    with private_file(path, replace=True) as file:
        np.savez(file, allow_pickle=False, **arrays)
