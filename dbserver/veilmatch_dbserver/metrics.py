"""The metrics that are read from the database at each scrape, so all its servers report the same.

Anyone who reaches the port can read them, so none names a gallery, a client or a subject.
"""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import Connection

from veilmatch_core.errors import VeilmatchError
from veilmatch_dbserver.client import State
from veilmatch_dbserver.storage import audit, pages, subjects
from veilmatch_dbserver.storage.catalog import Catalog
from veilmatch_dbserver.storage.store import Store


class StoredMetrics(Collector):
    """While the database does not answer these are left out, and the other metrics still go."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def describe(self) -> list[GaugeMetricFamily]:
        """Without this, the registry would read the database at the start to learn the names."""
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with suppress(VeilmatchError):
            catalog = self._store.catalog.now()
            with self._store.database.reading() as connection:
                stored = [
                    _last_backup(connection),
                    _locked_subjects(connection, catalog),
                    _pending_purges(connection, catalog),
                ]
            yield from (*stored, _client_certificate_expiry(catalog))


def _client_certificate_expiry(catalog: Catalog) -> GaugeMetricFamily:
    in_use = (client for client in catalog.clients.values() if client.state is not State.REVOKED)
    return GaugeMetricFamily(
        "veilmatch_client_certificate_expiry_timestamp_seconds",
        "When the first certificate of an unrevoked client expires.",
        min((client.certificate_expires for client in in_use), default=None),
    )


def _last_backup(connection: Connection) -> GaugeMetricFamily:
    return GaugeMetricFamily(
        "veilmatch_last_backup_timestamp_seconds",
        "When the last backup was completed, or 0 if the audit log holds none.",
        audit.last_backup_ns(connection) / 1e9,
    )


def _locked_subjects(connection: Connection, catalog: Catalog) -> GaugeMetricFamily:
    failing = subjects.galleries_with_failures(connection)
    counts = [
        subjects.count_locked(connection, gallery.id, gallery.settings)
        for gallery in catalog.galleries.values()
        if gallery.id in failing
    ]
    family = GaugeMetricFamily(
        "veilmatch_locked_subjects", "Enrolled subjects who are locked out.", labels=["until"]
    )
    family.add_metric(["time"], sum(count.for_a_time for count in counts))
    family.add_metric(["unlock"], sum(count.until_unlocked for count in counts))
    return family


def _pending_purges(connection: Connection, catalog: Catalog) -> GaugeMetricFamily:
    family = GaugeMetricFamily(
        "veilmatch_pending_purges", "What still holds erased ciphertexts.", labels=["of"]
    )
    family.add_metric(["pages"], pages.count_to_scrub(connection))
    family.add_metric(["galleries"], len(catalog.deleted_galleries))
    return family
