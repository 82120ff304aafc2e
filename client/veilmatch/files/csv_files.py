"""Which columns of a table hold the embedding, and which the subject."""

import re
from collections import Counter

import numpy as np

from veilmatch.files.contents import SUBJECT_NAMES, Contents, find_name
from veilmatch.files.layout import is_fraction, is_number
from veilmatch.files.reading import name_at
from veilmatch.files.tables import Columns, Table
from veilmatch_core.errors import InvalidFile

_NUMBERED_NAME = re.compile(r"(\D*+)([0-9]{1,6})\W*")


def _numbered_columns(header: list[str]) -> list[int]:
    """The columns named as a series, such as e0, e1, e2, in its order. Most must be, or none is."""
    matches = enumerate(_NUMBERED_NAME.fullmatch(name.casefold()) for name in header)
    named = [(match[1].strip(" _-#"), int(match[2]), index) for index, match in matches if match]
    stems = Counter(stem for stem, _, _ in named).most_common(1)
    if not stems or stems[0][1] <= len(header) / 2:
        return []
    series = sorted((number, index) for stem, number, index in named if stem == stems[0][0])
    for expected, (number, index) in enumerate(series, min(series[0][0], 1)):
        if number != expected:
            raise InvalidFile(
                f"the header numbers column {index + 1} as {number}, where {expected} should come "
                "next; a column is missing or repeated"
            )
    return [index for _, index in series]


def _named_subject_column(header: list[str]) -> int | None:
    name = find_name(header, SUBJECT_NAMES)
    return None if name is None else header.index(name)


def _value_columns(table: Table, subject: int | None) -> list[int]:
    """Without a numbered header, all but the subject and a first column that has no name."""
    first = int(table.header is not None and not table.header[0])
    series = _numbered_columns(table.header or [])
    columns = [index for index in series or range(first, table.width) if index != subject]
    if not columns:
        raise InvalidFile("expected a column for each value of the embedding, beside the subject")
    cells = [row[index] for row in table.sample[:1] for index in columns[1:] if index < len(row)]
    if not any(map(is_fraction, cells)) and any(re.fullmatch("0[0-9]+", cell) for cell in cells):
        raise InvalidFile(
            "commas seem to both separate the cells and mark the decimals; "
            "save the file with decimal points, or with semicolons between the cells"
        )
    return columns


def _refuse_total(columns: Columns) -> None:
    """A spreadsheet's row of totals would otherwise be enrolled as one more face."""
    rows, last = columns.numbers[:-1], columns.numbers[-1]
    if len(rows) < 2 or len(last) < 2 or not last.any():
        return
    with np.errstate(all="ignore"):
        if abs(rows.sum(axis=0) - last).max() < abs(last).max() / 1000:
            raise InvalidFile(f"line {columns.lines[-1]} is the sum of the rows above; remove it")


def _subject_column(table: Table) -> int:
    """The one that is named so, else the first with a name outside the series, else the first."""
    header = table.header or []
    if (named := _named_subject_column(header)) is not None:
        return named
    series = set(_numbered_columns(header))
    others = [index for index, name in enumerate(header) if name and index not in series]
    subject = others[0] if series and others else 0
    if all(is_fraction(cell) for row in table.sample for cell in row[subject : subject + 1]):
        raise InvalidFile(
            f"column {subject + 1} holds fractions, not subject ids; put the subject first, "
            "or name its column 'subject' in a header"
        )
    return subject


def labelled_table(table: Table) -> Contents:
    subject = _subject_column(table)
    columns = table.read(_value_columns(table, subject), [subject])
    _refuse_total(columns)
    subjects = [
        name_at(f"line {line}, column {subject + 1}", cell)
        for line, cell in zip(columns.lines, columns.texts[0], strict=True)
    ]
    return Contents(columns.numbers, subjects)


def _starts_with_labels(table: Table, dim: int | None) -> bool:
    first = [cell for row in table.sample for cell in row[:1]]
    if table.width in (1, dim) or any(map(is_fraction, first)):
        return False
    if dim is not None and table.width in (2, dim + 1):
        return True
    if not all(map(is_number, first)):
        return all(first)
    if table.header and (not table.header[0] or _numbered_columns(table.header)):
        return False  # The header tells the values apart.
    if dim is None and any(map(is_fraction, table.sample[0])):
        raise InvalidFile(
            "the first column holds integers, which can be labels or values; "
            "add a header that names the columns, or give the dimension"
        )
    return False


def unlabelled_table(table: Table, dim: int | None) -> Contents:
    """Embeddings in rows, or one in a column. A column of labels is left out."""
    label = _named_subject_column(table.header or [])
    if label is None and _starts_with_labels(table, dim):
        label = 0
    columns = table.read(_value_columns(table, label))
    _refuse_total(columns)
    values = columns.numbers
    if values.shape[1] == 1 and table.sample[0] == ["0"]:  # Perhaps pandas' header of one column.
        if dim is None:
            raise InvalidFile(
                f"line {columns.lines[0]} can be a header or a value; give the dimension"
            )
        values = values[1:] if len(values) == dim + 1 else values
    return Contents(values)
