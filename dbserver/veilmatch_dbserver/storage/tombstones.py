"""Marks of erased subjects and templates, so that no repeated enrolment or import undoes that.

A mark's id is the gallery's id and the subject's keyed pseudonym, then perhaps a template's id.
"""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, delete

from veilmatch_dbserver.storage import many_rows, templates
from veilmatch_dbserver.storage.attempts import key_of
from veilmatch_dbserver.storage.schema import tombstones, upsert_into
from veilmatch_dbserver.storage.templates import Template


def _stored(connection: Connection, marks: Sequence[bytes]) -> set[bytes]:
    statement = "SELECT id FROM tombstones WHERE id IN ({many})"
    return {mark for (mark,) in many_rows.among(connection, statement, marks)}


def marks_of(gallery_id: int, pseudonym: bytes, tokens: Iterable[bytes]) -> list[bytes]:
    """Returns the marks that the erasure of these templates of a subject leaves."""
    return [key_of(gallery_id, pseudonym) + token for token in (b"", *tokens)]


def add(connection: Connection, marks: Sequence[bytes]) -> None:
    """Stores those of the marks that are new."""
    if marks:
        statement = upsert_into(tombstones, connection.dialect.name).on_conflict_do_nothing()
        connection.execute(statement, [{"id": mark} for mark in marks])


def has_subject(connection: Connection, gallery_id: int, pseudonym: bytes) -> bool:
    """Says whether the subject, or any template of theirs, was ever erased from the gallery."""
    return bool(_stored(connection, marks_of(gallery_id, pseudonym, [])))


def erased_among(
    connection: Connection, gallery_id: int, batch: dict[int, Template], *, by_subject: bool
) -> list[int]:
    """Returns the indices of the templates that were erased.

    With `by_subject` these include any template of a subject who was erased and has not been
    enrolled since, because an import from another client folder gives its templates other ids.
    """
    keys = {i: key_of(gallery_id, template.pseudonym) for i, template in batch.items()}
    # Every erasure marks the subject, so only their templates can have marks of their own.
    if not (subjects := _stored(connection, list(keys.values()))):
        return []
    marks = {i: key + batch[i].token for i, key in keys.items() if key in subjects}
    found = _stored(connection, list(marks.values()))
    held = templates.counts(connection, gallery_id, {batch[i].pseudonym for i in marks})
    return [
        i
        for i, mark in marks.items()
        if mark in found or (by_subject and not held[batch[i].pseudonym])
    ]


def clear_gallery(connection: Connection, gallery_id: int) -> None:
    """Deletes the marks of a gallery that is itself deleted."""
    low, high = (key_of(number, b"") for number in (gallery_id, gallery_id + 1))
    connection.execute(delete(tombstones).where(tombstones.c.id >= low, tombstones.c.id < high))
