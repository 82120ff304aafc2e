"""How a table was saved, judged from its first lines: delimiter, decimal mark, title and header."""

import csv
import re
from dataclasses import dataclass
from statistics import median_high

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


def find_layout(lines: list[Line]) -> Layout:
    """Needs lines that are not blank. A line that may be a damaged row counts as a row."""
    delimiter = _delimiter(lines)
    rows = [split(line, delimiter) for line in lines]
    require_at_most(max(map(len, rows), default=0), MAX_COLUMNS, "columns")
    numeric = [row for row in rows if any(map(is_number, row))]
    if not numeric:
        raise InvalidFile(
            "no row of numbers was found; expected a number in each cell, "
            "with commas, semicolons, tabs or spaces between the cells"
        )
    width = median_high(map(len, numeric))
    header, start = None, 0
    for row, following in zip(rows, rows[1:], strict=False):
        numbers = [cell for cell in row if is_number(cell)]
        names_all = len(set(row)) > width / 2 and len(row) >= width - (width > 2)
        if (numbers and header is None and _counts_columns(row, following)) or (
            not numbers and names_all and not (lines[start][1][0] == "#" and len(row) > width)
        ):
            header = row
        elif (
            header
            or (numbers and (len(numbers) > 1 or len(row) >= width or is_fraction(numbers[0])))
            or (len(row) >= width > 1 and not lines[start][1].startswith("#"))
        ):
            break
        start += 1
    if header and len(header) == width - 1:
        header = ["", *header]  # R gives its column of row names no cell in the header.
    cells = (cell for row in rows[start:] for cell in row[width > 1 :])
    return Layout(delimiter, any("," in cell and is_number(cell) for cell in cells), header, start)
