"""NumPy's .npy and .npz. Each header is checked before its array is read, and nothing unpickled."""

import math
import os
import sys
import tempfile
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

from veilmatch.files.contents import (
    EMBEDDING_NAMES,
    MODEL_NAMES,
    SUBJECT_NAMES,
    Contents,
    find_name,
)
from veilmatch.files.reading import MAX_FILE_BYTES, MAX_ROWS, name_at, require_at_most
from veilmatch_core.errors import InvalidFile
from veilmatch_core.templates import as_rows

FORMAT_VERSION = 1
MAX_EXPANSION = 50
_ALWAYS_UNPACKED_BYTES = 64 * 2**20
_VERSION_NAME = "format_version"
_DAMAGE = (
    *(ValueError, TypeError, SyntaxError, OverflowError, IndexError, tokenize.TokenError),
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
)


@contextmanager
def _refusing_damage(kind: str) -> Iterator[None]:
    """The libraries' own messages can quote the file's bytes, so they are left out."""
    try:
        yield
    except _DAMAGE:
        raise InvalidFile(f"not {kind} file, or a damaged one; save it again with NumPy") from None


def _read_array(stream: IO[bytes], size: int, what: str) -> NDArray[Any]:
    old = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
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
    if dtype.kind not in "fiuSU":
        raise InvalidFile(f"{what} must hold real numbers or text, not {dtype.name}")
    if claimed == 0:
        raise InvalidFile(f"{what} is empty")
    require_at_most(max(shape, default=1), MAX_ROWS, "rows; split the file")
    stream.seek(0)
    values = npy.read_array(stream, allow_pickle=False)
    if dtype.kind == "U" and values.ravel("K").view(dtype.str[0] + "u4").max() > sys.maxunicode:
        raise InvalidFile(f"{what} holds damaged text")
    return values


def read_npy(path: Path) -> Contents:
    with path.open("rb") as stream, _refusing_damage("an .npy"):
        return Contents(_read_array(stream, path.stat().st_size, "the array"))


def _name(place: str, value: object, what: str) -> str:
    try:
        return name_at(place, value.decode() if isinstance(value, bytes) else value, what)
    except UnicodeDecodeError:
        raise InvalidFile(f"{place} is not UTF-8 text") from None


def _subjects(values: NDArray[Any], array: str, rows: int) -> list[str]:
    if values.size != rows or max(values.shape, default=1) != rows:
        raise InvalidFile(f"there are {rows} embeddings, but {array!r} has shape {values.shape}")
    names = enumerate(values.ravel().tolist(), 1)
    return [_name(f"{array!r}, row {row}", name, "subject id") for row, name in names]


def _model(values: NDArray[Any]) -> str:
    if values.size != 1:
        raise InvalidFile(f"'model' must be one name, not of shape {values.shape}")
    return _name("'model'", values.item(), "model name")


def read_npz(path: Path, labelled: bool) -> Contents:
    most = min(MAX_FILE_BYTES, _ALWAYS_UNPACKED_BYTES + MAX_EXPANSION * path.stat().st_size)
    with _refusing_damage("an .npz"), zipfile.ZipFile(path) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}

        def read(name: str) -> NDArray[Any]:
            info = members[name]
            require_at_most(info.file_size, most, f"bytes unpacked for {name!r}; use numpy.savez")
            # Only for these methods does zipfile unpack no more than it is asked for.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InvalidFile(f"{name!r} is compressed in a way that NumPy does not write")
            with archive.open(info) as stream:
                return _read_array(stream, info.file_size, repr(name))

        if _VERSION_NAME in members and read(_VERSION_NAME).tolist() != FORMAT_VERSION:
            raise InvalidFile(f"its format is not version {FORMAT_VERSION}; upgrade veilmatch")
        only = next(iter(members)) if len(members) == 1 else None
        name = find_name(members, EMBEDDING_NAMES) or only
        if name is None:
            raise InvalidFile(f"expected an array 'embeddings', but found {list(members)[:8]}")
        embeddings = read(name)
        subjects = model = None
        if labelled and (name := find_name(members, SUBJECT_NAMES)):
            subjects = _subjects(read(name), name, len(as_rows(embeddings)))
        if name := find_name(members, MODEL_NAMES):
            model = _model(read(name))
        return Contents(embeddings, subjects, model)


def write_npz(path: Path, contents: Contents) -> None:
    """Replaces `path` in one step with a file that only its owner can read."""
    arrays: dict[str, Any] = {
        _VERSION_NAME: FORMAT_VERSION,
        "embeddings": contents.embeddings,
        "subjects": contents.subjects,
    }
    if contents.model is not None:
        arrays["model"] = contents.model
    descriptor, name = tempfile.mkstemp(dir=path.parent, suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            np.savez(stream, allow_pickle=False, **arrays)
            stream.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
