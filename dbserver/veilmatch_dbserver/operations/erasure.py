"""Erasure: one commit stops the matching, and a *purge* then removes what could be decrypted.

A purge needs the authentication server. It runs on a thread of its own, so that no call has to
wait for a server that does not answer, and maintenance repeats it until it succeeds.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress

from google.protobuf.empty_pb2 import Empty
from sqlalchemy import Connection, delete, update

from veilmatch_core.errors import NotFound, VeilmatchError
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.operations.refresh import PAGES_AT_ONCE, refresh
from veilmatch_dbserver.operations.verification import unknown_subject
from veilmatch_dbserver.page import Page
from veilmatch_dbserver.storage import attempts, pages, revisions, schema, templates, tombstones
from veilmatch_dbserver.storage.ledger import Kind, subject_ids
from veilmatch_dbserver.storage.outcomes import Settle, unrecorded

_PAGES_DELETED_AT_ONCE = 128
_SCRUBS = 100  # Each call that changes a page meanwhile takes one more, and 64 may come at once.
_LONGEST_WAIT_SECONDS = 25  # A client's call times out after 30.
_PATIENCE_SECONDS = 0.2  # After so long a purge, the authentication server is asked if it is there.
_PING_SECONDS = 1.5


def stop_matching(
    connection: Connection, gallery: Gallery, pseudonym: bytes, token: bytes | None, revision: int
) -> list[int]:
    """Erases a subject, or one template of theirs, and returns when each template was enrolled.

    The caller has taken the revision, and must write to the ledger before it commits.
    """
    held = templates.tokens_of(connection, gallery.id, pseudonym)
    lanes = gallery.scheme.lanes
    if enrolled := templates.erase(connection, gallery.id, lanes, pseudonym, token, revision):
        if len(enrolled) == len(held):
            attempts.clear(connection, attempts.key_of(gallery.id, pseudonym))
        marks = tombstones.marks_of(gallery.id, pseudonym, [token] if token else held)
        tombstones.add(connection, marks)
    return enrolled


class Eraser:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._store = backend, backend.store
        self._lock = threading.RLock()  # Held by the purge that is running.
        self._queueing = threading.Lock()
        self._queued: Future[bool] | None = None
        self._journal_is_clean = False  # A crash may have come between a commit and its purge.
        self._index_is_clean = True
        self.held_up = False  # A long read keeps old rows from being purged.

    def erase(
        self, gallery: Gallery, subject: str, token: bytes | None, settle: Settle = unrecorded
    ) -> tuple[int, bool]:
        """Returns how many templates stopped matching, and whether they are purged as well."""
        pseudonym = self._store.pseudonyms.of(subject)
        with revisions.changing(self._store.database) as (connection, revision):
            if not (enrolled := stop_matching(connection, gallery, pseudonym, token, revision)):
                if not templates.tokens_of(connection, gallery.id, pseudonym):
                    raise unknown_subject(gallery, subject)
                raise NotFound(f"subject {subject!r} has no template with that id")
            settle(connection, len(enrolled))
            ids = subject_ids(gallery.id, pseudonym, token)
            self._store.ledger.record(connection, Kind.SUBJECT, ids, at_least_ns=max(enrolled))
        return len(enrolled), self.try_to_purge()

    def delete_gallery(self, gallery: Gallery, settle: Settle = unrecorded) -> None:
        with revisions.changing_catalog(self._store.database) as connection:
            connection.execute(update(schema.galleries).filter_by(id=gallery.id).values(name=None))
            settle(connection, None)
            self._store.ledger.record(connection, Kind.GALLERY, gallery.id)
        self.try_to_purge()

    def try_to_purge(self) -> bool:
        """Starts a purge and returns its result, or False once it is not worth waiting for."""
        purged, authservers = self._next_purge(), self._backend.authservers
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        with suppress(VeilmatchError):  # The erasure stands, and maintenance goes on with this.
            while authservers.any_answers and time.monotonic() < deadline:
                if wait([purged], _PATIENCE_SECONDS).done:
                    return purged.result()
                authservers.ask(lambda stub: stub.ListKeys, Empty(), _PING_SECONDS)
        return False

    def _next_purge(self) -> Future[bool]:
        """Returns a purge that has yet to begin. All erasures that come until then share it."""

        def run(purged: Future[bool]) -> None:
            with self._lock:
                with self._queueing:
                    self._queued = None
                try:
                    purged.set_result(self.purge(changed=True))
                except Exception as error:
                    purged.set_exception(error)

        with self._queueing:
            if self._queued is None:
                queued = Future[bool]()
                threading.Thread(target=run, args=(queued,), name="purge", daemon=True).start()
                self._queued = queued
            return self._queued

    def purge(self, *, changed: bool = False) -> bool:
        """Finishes every erasure so far, and returns True if nothing of them is left."""
        with self._rewriting():
            self._journal_is_clean &= not changed
            try:
                scrubbed = any(self._scrub() for _ in range(_SCRUBS))
            finally:
                self._journal_is_clean = self._journal_is_clean or self._store.database.purge()
                self.held_up = not self._journal_is_clean
            self._index_is_clean = self._index_is_clean or not self._backend.index.problems()
            return scrubbed and self._journal_is_clean and self._index_is_clean

    @contextmanager
    def replacing(self, gallery: Gallery, old: Sequence[Page]) -> Iterator[None]:
        """Holds purges back while templates leave these pages, and until the index has let go.

        Otherwise a moved template could be erased, and reported purged, with its old block cached.
        """
        with self._rewriting():
            yield
            if gallery.scheme.has_index:
                self._backend.index.forget(gallery.id, gallery.scheme, [p.number for p in old])

    @contextmanager
    def _rewriting(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except VeilmatchError:
                self._index_is_clean = False  # It may have missed a shard, until all are back.
                raise

    def _scrub(self) -> bool:
        """Removes deleted galleries and erased lanes, and returns False if a page was left."""
        for gallery_id in self._store.catalog.now().deleted_galleries:
            self._remove_gallery(gallery_id)
        after, complete = 0, True
        while True:
            with self._store.database.reading() as connection:
                if not (batch := pages.to_scrub(connection, after, PAGES_AT_ONCE)):
                    return complete
            self._journal_is_clean, after = False, batch[-1].id
            complete &= refresh(self._backend, batch)

    def _remove_gallery(self, gallery_id: int) -> None:
        """Deletes a gallery's rows in small transactions, so that other writers get their turn."""
        self._journal_is_clean, remaining = False, True
        while remaining:
            with revisions.changing(self._store.database) as (connection, revision):
                remaining = bool(
                    templates.delete_some(connection, gallery_id)
                    or pages.delete_some(connection, gallery_id, _PAGES_DELETED_AT_ONCE, revision)
                )
        self._backend.index.drop(gallery_id)
        with revisions.changing_catalog(self._store.database) as connection:
            attempts.clear_gallery(connection, gallery_id)
            tombstones.clear_gallery(connection, gallery_id)
            connection.execute(delete(schema.galleries).filter_by(id=gallery_id))
