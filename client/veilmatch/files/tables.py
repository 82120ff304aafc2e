"""Tables of numbers and text, as spreadsheets and scripts save them.

    with open_table(path) as table:
        columns = table.read(numbers=[table.width - 1], texts=[0])
    scores, labels = columns.numbers[:, 0], columns.texts[0]

Columns count from 0 here, and from 1 in messages. No message quotes a number.
"""

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from veilmatch.files.layout import Line, find_layout, is_number, split
from veilmatch.files.reading import (
    MAX_FILE_BYTES,
    numbered_lines,
    open_text,
    reading,
    require_at_most,
)
from veilmatch_core.errors import InvalidFile

_BLOCK_CHARACTERS = 2**21
_SAMPLE_LINES = 40
_SWAP_MARKS = str.maketrans(",.", ".,")

_Block = tuple[NDArray[np.float64], list[list[str]]]


@dataclass(frozen=True)
class Columns:
    numbers: NDArray[np.float64]  # Finite, with a column for each that was asked for.
    texts: list[list[str]]  # One list for each column that was asked for.
    lines: Sequence[int]  # Where each row stands in the file.


class Table:
    """A table whose layout is known, and whose rows can be read once.

    `header` holds the columns' names, if the file gives any. `sample` holds the cells of the
    first rows, to choose columns by. `width` is the number of columns.
    """

    def __init__(self, lines: Iterable[Line]) -> None:
        filled = (line for line in lines if line[1].strip(' \t,;|"\xa0\x1a'))
        first = next(_blocks(filled, _SAMPLE_LINES), [])
        self._layout = layout = find_layout(first)
        self.header = layout.header
        self.sample = [split(line, layout.delimiter) for line in first[layout.start :]]
        self.width = len(self.header or self.sample[0])
        # Files that were joined end to end repeat their header.
        above = {text for _, text in first[: layout.start] if self.width > 1}
        rows = chain(first[layout.start :], filled)
        self._rows = (line for line in rows if line[1] not in above)

    def read(self, numbers: Sequence[int], texts: Sequence[int] = ()) -> Columns:
        """The chosen columns of every row. No column may be in both lists."""
        values, lines = bytearray(), array("q")  # They grow in place, so nothing is held twice.
        words: list[list[str]] = [[] for _ in texts]
        for block in _blocks(self._rows, 2**16):
            try:
                block_values, block_words = self._read_at_once(block, numbers, texts)
            except ValueError:
                block_values, block_words = self._read_by_cell(block, numbers, texts)
            values += block_values.tobytes()
            require_at_most(len(values), MAX_FILE_BYTES, "bytes of numbers; split the file")
            lines.extend(number for number, _ in block)
            for column, more in zip(words, block_words, strict=True):
                column += more
        return Columns(np.frombuffer(values).reshape(len(lines), len(numbers)), words, lines)

    def _read_at_once(
        self, block: list[Line], numbers: Sequence[int], texts: Sequence[int]
    ) -> _Block:
        """Reads with NumPy's parser. Raises ValueError for anything but plain, complete rows."""
        delimiter, wanted = self._layout.delimiter, set(numbers)
        marks = _SWAP_MARKS if self._layout.decimal_comma else {}
        runs = groupby(range(self.width), wanted.__contains__)
        fields = [("", float if numeric else object, (len(list(run)),)) for numeric, run in runs]
        rows = [text.rstrip(delimiter) for _, text in block]
        records = np.loadtxt(
            [row.translate(marks) for row in rows] if marks else rows,
            dtype=fields,
            delimiter=None if delimiter == " " else delimiter.translate(marks),
            comments=None,
            quotechar='"',
            ndmin=1,
        )
        columns = [column for name in records.dtype.names or () for column in records[name].T]
        values = np.array([columns[index] for index in numbers], dtype=np.float64).T
        words = [[cell.translate(marks).strip() for cell in columns[index]] for index in texts]
        if len(records) != len(block) or not np.isfinite(values).all():
            raise ValueError
        if any('"' in cell for column in words for cell in column):
            raise ValueError  # NumPy keeps the quotes of a cell that starts with a space.
        return values, words

    def _read_by_cell(
        self, block: list[Line], numbers: Sequence[int], texts: Sequence[int]
    ) -> _Block:
        values = array("d")
        words: list[list[str]] = [[] for _ in texts]
        needed = max(numbers, default=-1) + 1
        for line in block:
            cells = split(line, self._layout.delimiter)
            if not needed <= len(cells) <= self.width:
                raise InvalidFile(
                    f"line {line[0]} ends at column {len(cells)}, "
                    f"but the {'header' if self.header else 'first row'} has {self.width} columns"
                )
            values.extend(self._number(cells[index], line[0], index) for index in numbers)
            for column, index in zip(words, texts, strict=True):
                column.append(cells[index] if index < len(cells) else "")
        return np.array(values), words

    def _number(self, cell: str, line: int, column: int) -> float:
        if not is_number(cell):
            cause = "is not a number" if cell else "is empty, where a number belongs"
        elif ("." if self._layout.decimal_comma else ",") in cell:
            cause = "has another decimal mark than other numbers; use points or commas throughout"
        elif math.isfinite(value := float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))):
            return value
        else:
            cause = "is NaN or infinite"
        raise InvalidFile(f"line {line}, column {column + 1} {cause}")


def _blocks(lines: Iterable[Line], most: int) -> Iterator[list[Line]]:
    block, size = [], 0
    for line in lines:
        block.append(line)
        size += len(line[1])
        if len(block) == most or size >= _BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    if block:
        yield block


@contextmanager
def open_table(path: str | PathLike[str]) -> Iterator[Table]:
    """An InvalidFile raised within the block, by the caller too, gains the file's name."""
    with reading(Path(path)), open_text(Path(path)) as text:
        yield Table(numbered_lines(text))
