"""Erasure and key rotation are one operation: a page's live lanes are encrypted anew."""

from collections.abc import Sequence

from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.page import Page
from veilmatch_dbserver.storage import pages, revisions

PAGES_AT_ONCE = 32


def refresh(backend: Backend, batch: Sequence[Page]) -> bool:
    """Moves pages to the current key, and returns False if it had to leave one as it was.

    That is one which changed meanwhile, or whose gallery is being deleted.
    """
    catalog = backend.store.catalog.now()
    left = sum(page.gallery_id in catalog.deleted_galleries for page in batch)
    for gallery in catalog.galleries.values():
        if own := [page for page in batch if page.gallery_id == gallery.id]:
            left += _refresh(backend, gallery, own, catalog.key_ids[0])
    return not left


def _refresh(backend: Backend, gallery: Gallery, batch: list[Page], key_id: str) -> int:
    blank, all_lanes = bytes(gallery.scheme.page_bytes), (1 << gallery.scheme.lanes) - 1
    damaged = [page for page in batch if page.live and not page.intact]
    sound = [page for page in batch if page.live and page not in damaged]
    bodies = backend.matcher(gallery).refresh(sound, key_id) if sound else []
    renewed = [
        *zip(sound, bodies, strict=True),
        *((page, blank) for page in batch if not page.live),
    ]
    fresh = [
        page.holding(body, key_id=key_id, erased=0, free=all_lanes ^ page.live)
        for page, body in renewed
    ]
    # A damaged page cannot be refreshed, so an erasure wipes it. Its other lanes were lost already.
    fresh += [
        page._replace(body=blank, checksum=b"", erased=0, free=0) for page in damaged if page.erased
    ]
    with revisions.changing(backend.store.database) as (connection, revision):
        left = sum(not pages.replace(connection, page, revision) for page in fresh)
        if damaged:
            pages.mark_damaged(connection, gallery.id, [page.number for page in damaged])
    if gallery.scheme.has_index:
        backend.index.forget(gallery.id, gallery.scheme, [page.number for page in batch])
    return left
