"""Embeddings in JSON and JSON Lines."""

import json
import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from veilmatch.files.contents import (
    EMBEDDING_NAMES,
    MODEL_NAMES,
    SUBJECT_NAMES,
    Contents,
    find_name,
)
from veilmatch.files.reading import name_at, numbered_lines, open_text, require_at_most
from veilmatch_core.errors import InvalidFile

MAX_JSON_BYTES = 256 * 2**20
_WRAPPER_NAMES = ("data", "result", "record", "face", "item")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidFile(f"the key {key[:80]!r} is repeated; give it one list of embeddings")
    return fields


def _parse(text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        hint = "; name a file of JSON Lines .jsonl" if error.msg == "Extra data" else ""
        raise InvalidFile(f"{place} is not valid JSON: {error.msg}{hint}") from None
    except ValueError:
        raise InvalidFile("a number has too many digits") from None


def _is_nested(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], list | dict)


class _Collector:
    """Walks JSON values, and keeps each embedding with the subject that it stands under."""

    def __init__(self, labelled: bool) -> None:
        self.labelled = labelled
        self.values = array("d")
        self.rows = 0
        self.subjects: list[str] = []
        self.model: str | None = None

    def add(self, value: Any, place: str, subject: object = None) -> None:
        if isinstance(value, dict):
            self._add_object(value, place, subject)
        elif not isinstance(value, list) or not value:
            raise InvalidFile(f"{place} holds no embedding; expected a list of numbers")
        elif _is_nested(value):
            for number, item in enumerate(value, 1):
                self.add(item, f"{place}, item {number}", subject)
        elif subject is None and len(value) == 2 and isinstance(value[1], list):
            self.add(value[1], place, value[0])
        elif subject is None and self.labelled and len(value) > 1 and isinstance(value[0], str):
            self._add_row(value[1:], place, value[0])
        else:
            self._add_row(value, place, subject)

    def _add_object(self, fields: dict[str, Any], place: str, subject: object) -> None:
        parts = [key for key, value in fields.items() if isinstance(value, list | dict)]
        key = find_name(parts, EMBEDDING_NAMES)
        if key is None and subject is None:
            key = find_name((key for key in parts if _is_nested(fields[key])), _WRAPPER_NAMES)
        if key is None:
            if subject is not None or len(parts) < len(fields):
                raise InvalidFile(f"{place} has no key 'embedding' with a list of numbers")
            for name, value in fields.items():
                self.add(value, f"{place}, key {name[:80]!r}", name)
            return
        self._note_model(fields, place)
        # Under a subject's key, a record's `id` or `name` is its own, such as the photo's.
        if name_key := find_name(fields, SUBJECT_NAMES if subject is None else ("subject",)):
            subject = fields[name_key]
        embeddings = fields[key]
        if not isinstance(subject, list):
            self.add(embeddings, place, subject)
            return
        rows = embeddings if _is_nested(embeddings) else [embeddings]
        if len(rows) != len(subject):
            raise InvalidFile(f"{place} has {len(rows)} embeddings but {len(subject)} subjects")
        for number, (row, owner) in enumerate(zip(rows, subject, strict=True), 1):
            self.add(row, f"{place}, item {number}", owner)

    def _note_model(self, fields: dict[str, Any], place: str) -> None:
        key = find_name(fields, MODEL_NAMES)
        if key and fields[key] is not None:
            model = name_at(place, fields[key], "model name")
            if self.model not in (None, model):
                raise InvalidFile(f"{place} names a second model; keep each in a file of its own")
            self.model = model

    def _add_row(self, row: list[Any], place: str, subject: object) -> None:
        if not set(map(type, row)) <= {int, float} or not all(map(math.isfinite, row)):
            good = [type(value) in (int, float) and math.isfinite(value) for value in row]
            raise InvalidFile(f"{place}, value {good.index(False) + 1} is not a finite JSON number")
        if len(row) * self.rows != len(self.values):
            expected = len(self.values) // self.rows
            raise InvalidFile(
                f"{place} has {len(row)} values, but the first embedding has {expected}"
            )
        if self.labelled:
            if subject is None:
                raise InvalidFile(f"{place} has no subject; give each embedding a key 'subject'")
            self.subjects.append(name_at(place, subject))
        self.values.fromlist(row)
        self.rows += 1


def _collect(values: Iterable[tuple[str, Any]], labelled: bool) -> Contents:
    found = _Collector(labelled)
    try:
        for place, value in values:
            found.add(value, place)
    except RecursionError:
        raise InvalidFile("the JSON is nested too deeply") from None
    except OverflowError:
        raise InvalidFile("a number is too large") from None
    if not found.rows:
        raise InvalidFile("the file holds no embedding")
    embeddings = np.frombuffer(found.values).reshape(found.rows, -1)
    return Contents(embeddings, found.subjects if labelled else None, found.model)


def _document(path: Path) -> Iterator[tuple[str, Any]]:
    require_at_most(path.stat().st_size, MAX_JSON_BYTES, "bytes of JSON; use .jsonl or .npz")
    with open_text(path) as text:
        document = _parse(text.read())
    yield "the document", document


def _lines(path: Path) -> Iterator[tuple[str, Any]]:
    with open_text(path) as text:
        for number, line in numbered_lines(text):
            if line.strip():
                yield f"line {number}", _parse(line, number)


def read_json(path: Path, labelled: bool) -> Contents:
    return _collect(_document(path), labelled)


def read_json_lines(path: Path, labelled: bool) -> Contents:
    return _collect(_lines(path), labelled)
