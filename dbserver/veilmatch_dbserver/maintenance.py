"""What the database server does by itself, every second."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from veilmatch_core.errors import VeilmatchError
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.operations.compaction import Compactor
from veilmatch_dbserver.operations.erasure import Eraser
from veilmatch_dbserver.operations.retention import Retention
from veilmatch_dbserver.operations.status import readiness
from veilmatch_dbserver.storage import (
    attempts,
    audit,
    challenges,
    outcomes,
    pages,
    signing_keys,
    space,
)
from veilmatch_dbserver.storage.service_time import ServiceClock
from veilmatch_service.observability import log, log_fault

_INTERVAL_SECONDS = 1.0
_SWEEP_SECONDS = 3600
_PAGES_CHECKED_AT_ONCE = 16
_NAMES_A_SECOND = 2000  # Writers wait while SQLite's names are copied, so many are copied seldom.


def _report(chore: str, error: Exception) -> None:
    if isinstance(error, VeilmatchError):
        log.warning("chore failed, and is tried again", chore=chore, cause=str(error))
    else:
        log_fault(error, during=chore)


class Maintenance:
    """Each chore has its own thread, so that a slow one delays no other."""

    def __init__(
        self,
        backend: Backend,
        eraser: Eraser,
        set_ready: Callable[[bool], None],
        audit_days: float | None,
    ) -> None:
        self._backend, self._eraser = backend, eraser
        self._set_ready, self._audit_days = set_ready, audit_days
        self._stop = threading.Event()
        self._checked_id, self._next_sweep = 0, 0.0
        self._next_reclaim, self._stored_galleries = 0.0, set[int]()

    def start(self) -> None:
        clock = ServiceClock(self._backend.store.database)
        for chore in (
            self._check_readiness,
            clock.tick,
            Retention(self._backend.store, clock).sweep,
            self._eraser.purge,
            Compactor(self._backend, self._eraser).compact,
            self._reclaim_space,
            self._tidy,
            self._check_pages,
            self._warm_index,
        ):
            self._begin(chore)

    def start_in_worker(self) -> None:
        """A worker looks after only its own connections and keys, and first before any call."""
        with suppress(VeilmatchError):  # The next round reports it.
            self._check_readiness()
        self._begin(self._check_readiness)

    def _begin(self, chore: Callable[[], object]) -> None:
        threading.Thread(target=self._repeat, args=(chore,), daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def _repeat(self, chore: Callable[[], object]) -> None:
        name, last_failure = chore.__name__.strip("_"), None
        while not self._stop.is_set():
            try:
                chore()
                last_failure = None
            except Exception as error:
                if type(error) is not last_failure and not self._stop.is_set():
                    _report(name, error)
                last_failure = type(error)
            self._stop.wait(_INTERVAL_SECONDS)

    def _check_readiness(self) -> None:
        ready = False
        try:
            self._backend.keyring.keep_only(self._backend.store.catalog.now().key_ids)
            status = readiness(self._backend)
            if status.problems:
                raise VeilmatchError("; ".join(status.problems))
            self._backend.keyring.evaluator(status.key_id)  # So that no call waits for these.
            self._backend.keyring.base_transfers(status.key_id)
            self._backend.keyring.sealing_key(status.key_id)
            ready = True
        finally:
            self._set_ready(ready)

    def _tidy(self) -> None:
        store = self._backend.store
        store.database.checkpoint()
        if time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            with store.database.autocommitting() as connection:
                attempts.drop_spent(connection)
                signing_keys.drop_expired(connection, time.time_ns())
        with store.database.autocommitting() as connection:
            outcomes.drop_some_expired(connection)
            challenges.drop_expired(connection)
        if self._audit_days:
            with store.database.autocommitting() as connection:
                audit.drop_some_older_than(connection, self._audit_days)

    def _reclaim_space(self) -> None:
        """Runs when its time has come, or as soon as the rows of a deleted gallery are gone."""
        database, catalog = self._backend.store.database, self._backend.store.catalog.now()
        stored = {*catalog.deleted_galleries, *(g.id for g in catalog.galleries.values())}
        if time.monotonic() >= self._next_reclaim or self._stored_galleries - stored:
            names = space.drop_erased_names(database)
            space.shrink_tables(database)
            self._next_reclaim = time.monotonic() + names / _NAMES_A_SECOND
        self._stored_galleries = stored

    def _check_pages(self) -> None:
        """Goes round all pages, so that damage is named while a good backup still exists."""
        database = self._backend.store.database
        with database.reading() as connection:
            batch = pages.following(connection, self._checked_id, _PAGES_CHECKED_AT_ONCE)
        self._checked_id = batch[-1].id if len(batch) == _PAGES_CHECKED_AT_ONCE else 0
        for page in batch:
            if not (page.damaged or page.intact):
                with database.writing() as connection:
                    pages.mark_damaged(connection, page.gallery_id, [page.number])

    def _warm_index(self) -> None:
        catalog = self._backend.store.catalog.now()
        index = self._backend.index
        indexable = (gallery for gallery in catalog.galleries.values() if gallery.indexable)
        index.warm({g.id: g.scheme for g in indexable if g.searched or index.builds_ahead})
