"""Compaction: the templates in a gallery's last pages move into lanes that erasures have freed.

The emptied pages are deleted, so that disk, backups and searches follow the live templates. One
commit moves the templates and deletes their pages, so each is in exactly one lane at any moment.
A search that runs meanwhile looks at the moved ones apart: see `identification`.
"""

from sqlalchemy import Connection

from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.operations.enrolment import fill_free_lanes
from veilmatch_dbserver.operations.erasure import Eraser
from veilmatch_dbserver.page import Page
from veilmatch_dbserver.storage import pages, revisions, templates

_SPARE_SHARE = 1 / 16  # Fewer spare pages are left to enrolments, since a move rebuilds the index.
_PAGES_AT_ONCE = 128
_TEMPLATES_AT_ONCE = 64


class Compactor:
    """Compacts the galleries that have changed. Several servers may do so at once."""

    def __init__(self, backend: Backend, eraser: Eraser) -> None:
        self._backend, self._database, self._eraser = backend, backend.store.database, eraser
        self._changed = pages.ChangedGalleries()
        self._unfinished: set[int] = set()

    def compact(self) -> None:
        """Compacts each gallery that has enough pages to spare, until it has none."""
        catalog = self._backend.store.catalog.now()
        if len(catalog.key_ids) != 1:  # A rotation is rewriting every page.
            return
        galleries = {gallery.id: gallery for gallery in catalog.galleries.values()}
        with self._database.reading() as connection:
            self._unfinished |= self._changed.since_last_call(connection, galleries)
        self._unfinished &= galleries.keys()
        for gallery_id in sorted(self._unfinished):
            self._compact(galleries[gallery_id], catalog.key_ids[0])
            self._unfinished.remove(gallery_id)

    def _compact(self, gallery: Gallery, key_id: str) -> None:
        """Dissolves the gallery's spare pages, and stops at one that cannot be dissolved now.

        Whatever changes that page also marks the gallery as changed, so it gets another turn.
        """
        with self._database.snapshot() as connection:
            count = pages.count(connection, gallery.id)
            spare = pages.free_lanes(connection, gallery.id, key_id) // gallery.scheme.lanes
        spare = min(spare, count - 1)  # One page stays, whose revision tells shards of the change.
        if spare < count * _SPARE_SHARE:
            return
        while spare > 0:
            with self._database.snapshot() as connection:
                last = _last_pages(connection, gallery, min(spare, _PAGES_AT_ONCE))
            if not (last and self._dissolve(gallery, last, key_id)):
                break
            spare -= len(last)
        self._database.purge()  # The journal has grown by every page that was written.

    def _dissolve(self, gallery: Gallery, last: list[Page], key_id: str) -> bool:
        """Moves the templates of the last pages down, and deletes those pages.

        It returns False if they changed meanwhile, or if enrolments have taken the free lanes.
        """
        matcher, lanes, first = self._backend.matcher(gallery), gallery.scheme.lanes, last[0].number
        held = [(page, lane) for page in last for lane in page.live_lanes]
        ciphertexts = matcher.extract(held) if held else []
        with (
            self._eraser.replacing(gallery, last),
            revisions.changing(self._database) as (connection, revision),
        ):
            catalog = self._backend.store.catalog.within(connection)
            now = pages.in_range(connection, gallery.id, first, last[-1].number + 2, bodies=False)
            if (
                catalog.key_ids != (key_id,)
                or gallery.id in catalog.deleted_galleries
                or now != [page._replace(body=b"") for page in last]
            ):
                return False
            pages.truncate(connection, gallery.id, first, revision)
            places = fill_free_lanes(connection, matcher, gallery, key_id, ciphertexts, revision)
            sources = [page.number * lanes + lane for page, lane in held]
            templates.move(connection, gallery.id, zip(sources, places, strict=True), revision)
        return all(place // lanes < first for place in places)


def _last_pages(connection: Connection, gallery: Gallery, most: int) -> list[Page]:
    """Returns as many of the gallery's last pages as one step can dissolve, with their bodies."""
    count, last, held = pages.count(connection, gallery.id), list[Page](), 0
    for number in reversed(range(max(1, count - most), count)):
        [page] = pages.in_range(connection, gallery.id, number, number + 1, bodies=True)
        held += page.live.bit_count()
        if held > _TEMPLATES_AT_ONCE or page.erased or (page.live and not page.intact):
            break
        last.insert(0, page)
    return last
