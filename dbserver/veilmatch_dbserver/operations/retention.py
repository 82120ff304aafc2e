"""Retention: erases the subjects who have had no match or enrolment for `retain_days`."""

import math
import time

from sqlalchemy import Connection

from veilmatch_core.errors import InvalidArgument
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.operations.erasure import stop_matching
from veilmatch_dbserver.settings import Settings
from veilmatch_dbserver.storage import audit, revisions, service_time, subjects
from veilmatch_dbserver.storage.ledger import Kind, subject_ids
from veilmatch_dbserver.storage.service_time import ServiceClock
from veilmatch_dbserver.storage.store import Store

_ERASED_AT_ONCE = 16  # Other writers wait meanwhile.
_LONGEST_SWEEP_SECONDS = 1.0
_PAUSE_SECONDS = 0.01


def count_overdue(connection: Connection, gallery_id: int, settings: Settings) -> int:
    """Returns how many of the gallery's subjects these settings would erase at once."""
    if not settings.retain_days:
        return 0
    since = service_time.at_most(connection) - settings.retain_ns
    return subjects.count_unused(connection, gallery_id, since)


def refuse_sudden_erasure(connection: Connection, before: Gallery, after: Gallery) -> None:
    """Raises InvalidArgument if a new or shorter period of retention would erase anyone at once."""
    days = after.settings.retain_days
    if days < (before.settings.retain_days or math.inf) and (
        count := count_overdue(connection, after.id, after.settings)
    ):
        raise InvalidArgument(
            f"retain_days={days:g} would erase {count:,} of the subjects of gallery "
            f"{after.name!r} at once, so nothing was changed. To go on, pass erase_overdue=True, "
            "or --yes on the command line"
        )


class Retention:
    """Erases overdue subjects, and looks at a gallery only when one of its subjects can be due.

    The purge that maintenance runs then removes their ciphertexts.
    """

    def __init__(self, store: Store, clock: ServiceClock) -> None:
        self._store, self._clock = store, clock
        self._revision = -1
        self._retaining: list[Gallery] = []
        # By gallery id, a service time that no subject's last use is before. Uses only get later.
        self._earliest_use: dict[int, int] = {}
        self._next_due = 0.0

    def sweep(self) -> None:
        """Erases the overdue subjects of all galleries in turn, for about a second at most."""
        catalog, now = self._store.catalog.now(), self._clock.at_least
        if catalog.revision != self._revision:
            self._retaining = [g for g in catalog.galleries.values() if g.settings.retain_days]
            self._earliest_use = {g.id: self._earliest_use.get(g.id, 0) for g in self._retaining}
            self._revision, self._next_due = catalog.revision, 0
        deadline = time.monotonic() + _LONGEST_SWEEP_SECONDS
        while self._next_due <= now and time.monotonic() < deadline:
            for gallery in self._retaining:
                if self._due(gallery) <= now:
                    self._visit(gallery, now)
            self._next_due = min(map(self._due, self._retaining), default=math.inf)

    def _due(self, gallery: Gallery) -> int:
        return self._earliest_use[gallery.id] + gallery.settings.retain_ns

    def _visit(self, gallery: Gallery, now: int) -> None:
        with self._store.database.reading() as connection:
            earliest = subjects.earliest_use(connection, gallery.id)
        self._earliest_use[gallery.id] = now if earliest is None else earliest
        if self._due(gallery) <= now:
            self._erase_some(gallery, now - gallery.settings.retain_ns)
            time.sleep(_PAUSE_SECONDS)

    def _erase_some(self, gallery: Gallery, unused_since: int) -> None:
        """Chooses and erases in one transaction, so that of several servers only one does it."""
        with revisions.changing(self._store.database) as (connection, revision):
            current = self._store.catalog.within(connection).galleries.get(gallery.name)
            if current is None or (current.id, current.settings) != (gallery.id, gallery.settings):
                return
            erased, newest = [], 0
            for each in subjects.lock_unused(connection, gallery.id, unused_since, _ERASED_AT_ONCE):
                enrolled = stop_matching(connection, gallery, each, None, revision)
                event = audit.Event(audit.HOST, "erase", gallery.name, each.hex(), "retention")
                audit.record(connection, event)
                erased.append(subject_ids(gallery.id, each))
                newest = max([newest, *enrolled])
            if erased:
                self._store.ledger.record(connection, Kind.SUBJECT, *erased, at_least_ns=newest)
