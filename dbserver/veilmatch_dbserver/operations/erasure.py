"""Erasure.

One commit stops the matching. Removing what could be decrypted follows, and is retried.
"""

import threading
from contextlib import suppress

from sqlalchemy import delete, update

from veilmatch_core.errors import NotFound, VeilmatchError
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.operations.refresh import PAGES_AT_ONCE, refresh
from veilmatch_dbserver.operations.verification import unknown_subject
from veilmatch_dbserver.storage import attempts, pages, revisions, schema, templates
from veilmatch_dbserver.storage.ledger import Kind

_PAGES_DELETED_AT_ONCE = 128


class Eraser:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._store = backend, backend.store
        self._lock = threading.Lock()
        self._journal_is_clean = False  # A crash may have come between a commit and its purge.
        self._index_is_clean = True
        self.held_up = False  # A long read keeps old rows from being purged.

    def erase(self, gallery: Gallery, subject: str, token: bytes | None) -> tuple[int, bool]:
        """Returns how many templates stopped matching, and whether they are purged as well."""
        pseudonym = self._store.pseudonyms.of(subject)
        with self._store.database.writing() as connection:
            revision = revisions.take(connection)
            if not (held := templates.tokens_of(connection, gallery.id, pseudonym)):
                raise unknown_subject(gallery, subject)
            enrolled = templates.erase(
                connection, gallery.id, gallery.scheme.lanes, pseudonym, token, revision
            )
            if not enrolled:
                raise NotFound(f"subject {subject!r} has no template with that id")
            if len(enrolled) == len(held):
                attempts.clear(connection, attempts.key_of(gallery.id, pseudonym))
            ids = [gallery.id, pseudonym.hex(), *([token.hex()] if token else [])]
            self._store.ledger.record(connection, Kind.SUBJECT, *ids, at_least_ns=max(enrolled))
        return len(enrolled), self._try_to_purge()

    def delete_gallery(self, gallery: Gallery) -> None:
        with self._store.database.writing() as connection:
            revisions.change_catalog(connection)
            connection.execute(update(schema.galleries).filter_by(id=gallery.id).values(name=None))
            self._store.ledger.record(connection, Kind.GALLERY, gallery.id)
        self._try_to_purge()

    def _try_to_purge(self) -> bool:
        with suppress(VeilmatchError):  # The erasure stands, and maintenance goes on with this.
            return self.purge(changed=True)
        return False

    def purge(self, *, changed: bool = False) -> bool:
        """Finishes every erasure so far. True if nothing of them is left."""
        with self._lock:
            self._journal_is_clean &= not changed
            try:
                for gallery_id in self._store.catalog.now().deleted_galleries:
                    self._remove_gallery(gallery_id)
                scrubbed = self._scrub() or self._scrub()  # An enrolment may have got in between.
            except VeilmatchError:
                self._index_is_clean = False  # It may have missed a shard, until all are back.
                raise
            finally:
                self._journal_is_clean = self._journal_is_clean or self._store.database.purge()
                self.held_up = not self._journal_is_clean
            self._index_is_clean = self._index_is_clean or not self._backend.index.problems()
            return scrubbed and self._journal_is_clean and self._index_is_clean

    def _scrub(self) -> bool:
        after = 0
        while True:
            with self._store.database.reading() as connection:
                if not (batch := pages.to_scrub(connection, after, PAGES_AT_ONCE)):
                    return not (after and pages.count_to_scrub(connection))
            self._journal_is_clean, after = False, batch[-1].id
            refresh(self._backend, batch)

    def _remove_gallery(self, gallery_id: int) -> None:
        """In small transactions, so that other writers get their turn."""
        self._journal_is_clean, remaining = False, True
        while remaining:
            with self._store.database.writing() as connection:
                revisions.take(connection)
                remaining = bool(
                    templates.delete_some(connection, gallery_id)
                    or pages.delete_some(connection, gallery_id, _PAGES_DELETED_AT_ONCE)
                )
        self._backend.index.drop(gallery_id)
        with self._store.database.writing() as connection:
            revisions.change_catalog(connection)
            attempts.clear_gallery(connection, gallery_id)
            connection.execute(delete(schema.galleries).filter_by(id=gallery_id))
