"""How a table was saved, judged from its first lines: delimiter, decimal mark, title and header."""

import csv
import re
from dataclasses import dataclass
from itertools import pairwise

from veilmatch.files.reading import MAX_COLUMNS, require_at_most
from veilmatch_core.errors import InvalidFile

Line = tuple[int, str]

_DELIMITERS = "\t;|, "  # Of two that fit equally well, the earlier is taken.
_NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}]?(?:(?:[0-9]++(?:[.,][0-9]*+)?|[.,][0-9]++)(?:e[-+]?[0-9]++)?"
    r"|nan|inf|infinity)",
    re.IGNORECASE | re.ASCII,
)
_INTEGER = re.compile(r"[-+]?[0-9]+")
_COMMA_PAIR = re.compile(r"-?[0-9]+,[0-9]+(?:[eE][-+]?[0-9]+)?")
_ONLY_A_FRACTION = re.compile(r"-0,|[0-9]+,0[0-9]")
_DAMAGED_NUMBER = re.compile(r"#?n/?a|null|none|#\S+!|\W*\d+[.,\uff0e]\d.*", re.IGNORECASE)
_LIST = re.compile(r"\[\s*-?[0-9]+\.[0-9]")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal_comma: bool
    header: list[str] | None
    start: int  # How many of the lines come before the first row.


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_fraction(cell: str) -> bool:
    """Whether the cell is a number that is not written as an integer."""
    return is_number(cell) and not _INTEGER.fullmatch(cell)


def split(line: Line, delimiter: str) -> list[str]:
    """The line's cells, without the space around them and without empty ones at the end."""
    number, text = line
    text = text.strip() if delimiter == " " else text
    try:
        cells = next(csv.reader([text + "\n"], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        raise InvalidFile(f"line {number} has a cell that is too long") from None
    if cells and cells[-1].endswith("\n"):
        raise InvalidFile(
            f"line {number} opens a quote and does not close it; keep a row on one line"
        )
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _numbers_in(line: Line, delimiter: str) -> int:
    try:
        return sum(map(is_number, split(line, delimiter)))
    except InvalidFile:
        return 0


def _delimiter(lines: list[Line]) -> str:
    """The one that finds most numbers in the last lines, which are rows if any are."""
    last = lines[-5:]
    present = [mark for mark in _DELIMITERS if any(mark in text.strip() for _, text in last)]
    best = max([*present, ";"], key=lambda mark: sum(_numbers_in(line, mark) for line in last))
    if best != ",":
        return best
    rows = [text.strip() for _, text in lines if "," in text]
    if not all(map(_COMMA_PAIR.fullmatch, rows)):
        return ","
    if any(map(_ONLY_A_FRACTION.match, rows)):
        return ";"
    raise InvalidFile(
        "each line can be one number with a decimal comma, or two integers; "
        "use decimal points, or add a header that names both columns"
    )


def _counts_columns(cells: list[str], following: list[str]) -> bool:
    """Whether a row numbers its columns 0, 1, 2, ..., as pandas does, and so holds no values."""
    numbers = [cell for cell in cells if is_number(cell)]
    counts = ([str(first + n) for n in range(len(numbers))] for first in (0, 1))
    if numbers not in counts:
        return False
    return (
        len(numbers) >= 16
        or not cells[0]
        or (len(numbers) > 2 and any(map(is_fraction, following)))
    )


def _is_header(row: list[str], following: list[str], width: int) -> bool:
    if any(map(is_number, row)):
        return _counts_columns(row, following)
    if not row or all(map(_DAMAGED_NUMBER.fullmatch, row[1:] or row)):
        return False
    if len(row) > width and row[0] == "#":  # A comment, as numpy.savetxt writes its header.
        return False
    return len(set(row)) > width / 2 and len(row) >= width - (width > 2)


def _is_title(row: list[str], width: int) -> bool:
    """A comment, or a short line with one integer at most, such as `Export 2024`."""
    if not row or (row[0].startswith("#") and len(row) != width):
        return True
    numbers = [cell for cell in row if is_number(cell)]
    if len(numbers) > 1 or any(map(is_fraction, numbers)):
        return False
    return len(row) < width


def find_layout(lines: list[Line]) -> Layout:
    """Needs lines that are not blank. A line that may be a damaged row counts as a row."""
    for number, text in lines:
        if _LIST.search(text):
            raise InvalidFile(
                f"line {number} holds a list in brackets; give each value a column, or save JSON"
            )
    delimiter = _delimiter(lines)
    rows = [split(line, delimiter) for line in lines]
    require_at_most(max(map(len, rows), default=0), MAX_COLUMNS, "columns")
    widths = sorted(len(row) for row in rows if any(map(is_number, row)))
    if not widths:
        raise InvalidFile(
            "no row of numbers was found; expected a number in each cell, "
            "with commas, semicolons, tabs or spaces between the cells"
        )
    width = widths[len(widths) // 2]
    header, start = None, 0
    for row, following in pairwise(rows):
        if header and any(map(is_number, row)):
            break
        if _is_header(row, following, width):
            header = row
        elif header or not _is_title(row, width):
            break
        start += 1
    if header and len(header) == width - 1:
        header = ["", *header]  # R gives its column of row names no cell in the header.
    cells = (cell for row in rows[start:] for cell in (row[1:] or row))
    return Layout(delimiter, any("," in cell and is_number(cell) for cell in cells), header, start)
