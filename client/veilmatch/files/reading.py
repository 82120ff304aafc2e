"""What every reader shares: the limits of size, lines of text, and errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from veilmatch_core.errors import (
    InvalidArgument,
    InvalidEmbedding,
    InvalidFile,
    LimitExceeded,
    WrongDimension,
)
from veilmatch_core.names import checked_name

MAX_FILE_BYTES = 16 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_LINE_LENGTH = 2**20


def require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitExceeded(f"more than the limit of {limit:,} {what}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Checks the file's size, and puts its name before every failure to read it."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise InvalidFile("not a regular file")
        if size == 0:
            raise InvalidFile("the file is empty")
        require_at_most(size, MAX_FILE_BYTES, "bytes in a file; split it")
        yield
    except OSError as error:
        raise InvalidFile(f"{path}: {error.strerror or 'cannot be read'}") from None
    except MemoryError:
        raise LimitExceeded(f"{path}: too large for this machine's memory; split it") from None
    except UnicodeDecodeError:
        raise InvalidFile(f"{path}: not UTF-8 text; save it again as UTF-8") from None
    except (InvalidFile, LimitExceeded, WrongDimension) as error:
        raise type(error)(f"{path}: {error}") from None
    except InvalidEmbedding as error:
        raise InvalidFile(f"{path}: {error}") from None


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig")


def numbered_lines(text: TextIO) -> Iterator[tuple[int, str]]:
    """Each line without its ending. An overlong one is refused before it is in memory."""
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH + 1), ""), 1):
        line = line.removesuffix("\n")
        require_at_most(len(line), MAX_LINE_LENGTH, f"characters in line {number}")
        require_at_most(number, MAX_ROWS, "lines; split the file")
        if "\0" in line:
            raise InvalidFile(f"line {number} is not UTF-8 text; save the file again as UTF-8")
        yield number, line


def name_at(place: str, name: object, what: str = "subject id") -> str:
    """A checked name, or an error that says where in the file it stands."""
    try:
        return checked_name(name, what)
    except InvalidArgument as error:
        raise InvalidFile(f"{place}: {error}") from None
