"""Replacement: the commit that stores a subject's new template erases all of their others.

Unlike an erasure, it goes into the ledger after its commit. A server applies the ledger when it
starts, so a crash between the two would otherwise leave the subject with no template at all.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.storage import revisions, templates, tombstones
from veilmatch_dbserver.storage.ledger import Kind, subject_ids
from veilmatch_dbserver.storage.store import Store
from veilmatch_dbserver.storage.templates import Template


class Replaced(NamedTuple):
    """The ids of the templates that were erased, and when the newest of them was enrolled."""

    tokens: Sequence[bytes] = ()
    newest_ns: int = 0


def erase_others(
    store: Store, connection: Connection, gallery: Gallery, kept: Template, revision: int
) -> Replaced:
    """Erases all templates of a subject but this one, in a writing transaction."""
    store.ledger.require_writable()
    pseudonym, lanes, enrolled = kept.pseudonym, gallery.scheme.lanes, [0]
    tokens = [t for t in templates.tokens_of(connection, gallery.id, pseudonym) if t != kept.token]
    for token in tokens:
        enrolled += templates.erase(connection, gallery.id, lanes, pseudonym, token, revision)
    if tokens:
        tombstones.add(connection, tombstones.marks_of(gallery.id, pseudonym, tokens))
    return Replaced(tokens, max(enrolled))


def record(store: Store, gallery_id: int, pseudonym: bytes, replaced: Replaced) -> None:
    """Writes a committed replacement into the ledger. To do so twice does no harm."""
    entries = [subject_ids(gallery_id, pseudonym, token) for token in replaced.tokens]
    with revisions.changing(store.database) as (connection, _):
        store.ledger.record(connection, Kind.SUBJECT, *entries, at_least_ns=replaced.newest_ns)


def is_recorded(store: Store, gallery_id: int, pseudonym: bytes, replaced: Replaced) -> bool:
    """Returns whether the ledger has this replacement's last entry, and so all of them."""
    ids = subject_ids(gallery_id, pseudonym, replaced.tokens[-1])
    return store.ledger.holds(Kind.SUBJECT, ids, at_least_ns=replaced.newest_ns)
