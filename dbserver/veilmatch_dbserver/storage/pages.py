"""Pages: stored ciphertexts, each with a checksum and the state of its lanes."""

from collections.abc import Iterable, Sequence

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    bindparam,
    case,
    delete,
    func,
    literal,
    literal_column,
    select,
    text,
    update,
)

from veilmatch_core.errors import DamagedPage
from veilmatch_dbserver.page import Page
from veilmatch_dbserver.storage import many_rows
from veilmatch_dbserver.storage.prepared import Prepared
from veilmatch_dbserver.storage.schema import ciphertexts, pages


def damage(gallery: str, numbers: Iterable[int]) -> DamagedPage:
    listed = ", ".join(map(str, sorted(numbers)[:20]))
    return DamagedPage(
        f"page {listed} of gallery {gallery!r} is damaged. `veilmatch status` names its subjects: "
        "erase them and enrol them again, or restore a backup"
    )


_LEAST_RING_PAGE_BYTES = 1 << 16

WITH_BODIES = select(pages, ciphertexts.c.body).join_from(pages, ciphertexts)
_IN_GALLERY = pages.c.gallery_id == bindparam("gallery")
_IN_RANGE = (_IN_GALLERY, pages.c.number >= bindparam("start"), pages.c.number < bindparam("stop"))
_range = Prepared(select(pages).where(*_IN_RANGE).order_by(pages.c.number))
_range_with_bodies = Prepared(WITH_BODIES.where(*_IN_RANGE).order_by(pages.c.number))
_COUNT = select(func.coalesce(func.max(pages.c.number) + 1, 0)).where(_IN_GALLERY)
_CHANGED = (
    select(pages.c.number // bindparam("size", literal_execute=True), func.max(pages.c.revision))
    .where(_IN_GALLERY, pages.c.revision > bindparam("since"))
    .group_by(text("1"))
)
_CHANGED_GALLERIES = (
    select(pages.c.gallery_id, func.max(pages.c.revision))
    .where(pages.c.gallery_id.in_(bindparam("galleries")), pages.c.revision > bindparam("since"))
    .group_by(pages.c.gallery_id)
)
_HAS_ROOM = (_IN_GALLERY, pages.c.key_id == bindparam("key"), text("free > 0"))
_WITH_ROOM = WITH_BODIES.where(*_HAS_ROOM).order_by(pages.c.number).limit(1)
_FREE_MASKS = select(pages.c.free, func.count()).where(*_HAS_ROOM).group_by(pages.c.free)
_UPDATE = update(pages).where(pages.c.id == bindparam("page"), pages.c.revision == bindparam("was"))
_UPDATE_BODY = update(ciphertexts).where(ciphertexts.c.id == bindparam("page"))
_STATE = ("key_id", "checksum", "live", "erased", "free", "damaged")


def count(connection: Connection, gallery_id: int) -> int:
    return int(connection.execute(_COUNT, {"gallery": gallery_id}).scalar_one())


def in_range(
    connection: Connection, gallery_id: int, start: int, stop: int, *, bodies: bool
) -> list[Page]:
    read = _range_with_bodies if bodies else _range
    return [Page(*row) for row in read(connection, gallery=gallery_id, start=start, stop=stop)]


def changed_segments(
    connection: Connection, gallery_id: int, size: int, since: int
) -> dict[int, int]:
    """The revision of each run of `size` pages that has changed after this one."""
    rows = connection.execute(_CHANGED, {"gallery": gallery_id, "size": size, "since": since})
    return {int(segment): revision for segment, revision in rows}


class ChangedGalleries:
    """A cursor over the revisions of all pages, for a task that keeps up with them."""

    def __init__(self) -> None:
        self._revision = -1

    def since_last_call(self, connection: Connection, gallery_ids: Iterable[int]) -> set[int]:
        """Returns those of these galleries whose pages have changed since the call before."""
        values = {"galleries": list(gallery_ids), "since": self._revision}
        revisions = dict(connection.execute(_CHANGED_GALLERIES, values).all())
        self._revision = max([self._revision, *revisions.values()])
        return set(revisions)


def first_with_room(connection: Connection, gallery_id: int, key_id: str) -> Page | None:
    row = connection.execute(_WITH_ROOM, {"gallery": gallery_id, "key": key_id}).first()
    return Page(*row) if row else None


def free_lanes(connection: Connection, gallery_id: int, key_id: str) -> int:
    """Returns how many lanes of the gallery's pages under this key could take a template."""
    rows = connection.execute(_FREE_MASKS, {"gallery": gallery_id, "key": key_id})
    return sum(int(mask).bit_count() * int(times) for mask, times in rows)


def _first(connection: Connection, limit: int, *conditions: ColumnElement[bool]) -> list[Page]:
    statement = WITH_BODIES.where(*conditions).order_by(pages.c.id).limit(limit)
    return [Page(*row) for row in connection.execute(statement)]


def to_scrub(connection: Connection, after_id: int, limit: int) -> list[Page]:
    return _first(connection, limit, literal_column("erased > 0"), pages.c.id > after_id)


def following(connection: Connection, after_id: int, limit: int) -> list[Page]:
    return _first(connection, limit, pages.c.id > after_id, ciphertexts.c.id > after_id)


def under_key(connection: Connection, key_id: str, after_id: int, limit: int) -> list[Page]:
    return _first(connection, limit, pages.c.key_id == key_id, pages.c.id > after_id)


def count_under_key(connection: Connection, key_id: str) -> int:
    return connection.execute(select(func.count()).where(pages.c.key_id == key_id)).scalar_one()


def count_to_scrub(connection: Connection) -> int:
    statement = select(func.count()).select_from(pages).where(text("erased > 0"))
    return connection.execute(statement).scalar_one()


def damaged(connection: Connection) -> list[Page]:
    return [Page(*row) for row in connection.execute(select(pages).where(text("damaged")))]


def add(connection: Connection, new: Sequence[Page]) -> None:
    many_rows.insert(connection, pages, Page._fields[:-1], [page[:-1] for page in new])
    bodies = [(page.id, _padding(page), page.body) for page in new]
    many_rows.insert(connection, ciphertexts, ("id", "padding", "body"), bodies)


def _padding(page: Page) -> bytes:
    """The first 4 kB of an NTRU page hold a template. Those of a ring page decrypt to nothing."""
    return bytes(4096 if len(page.body) < _LEAST_RING_PAGE_BYTES else 0)


def replace(connection: Connection, page: Page, revision: int) -> bool:
    """Writes the page, unless it has changed since it was read."""
    values = {name: getattr(page, name) for name in _STATE}
    changed = connection.execute(
        _UPDATE, {"page": page.id, "was": page.revision, "revision": revision, **values}
    )
    if changed.rowcount:
        connection.execute(_UPDATE_BODY, {"page": page.id, "body": page.body})
    return bool(changed.rowcount)


def mark_erased(
    connection: Connection, gallery_id: int, number: int, lanes: int, revision: int
) -> None:
    mask = literal(lanes, BigInteger)
    connection.execute(
        update(pages)
        .where(pages.c.gallery_id == gallery_id, pages.c.number == number)
        .values(live=pages.c.live - mask, erased=pages.c.erased + mask, revision=revision)
    )


def mark_damaged(connection: Connection, gallery_id: int, numbers: Iterable[int]) -> None:
    """So that `status` names them, and no template is put into one. An empty one is scrubbed."""
    chosen = (pages.c.gallery_id == gallery_id, pages.c.number.in_(sorted(numbers)[:1000]))
    erased = pages.c.erased + case((pages.c.live == 0, pages.c.free), else_=0)
    connection.execute(
        update(pages).where(*chosen, ~pages.c.damaged).values(damaged=True, free=0, erased=erased)
    )


def truncate(connection: Connection, gallery_id: int, count: int, revision: int) -> None:
    """Deletes all but the first pages. The last that stays takes the revision, for the shards."""
    in_gallery = pages.c.gallery_id == gallery_id
    ids = connection.scalars(select(pages.c.id).where(in_gallery, pages.c.number >= count)).all()
    for table in (ciphertexts, pages):
        connection.execute(delete(table).where(table.c.id.in_(ids)))
    connection.execute(
        update(pages).where(in_gallery, pages.c.number == count - 1).values(revision=revision)
    )


def delete_some(connection: Connection, gallery_id: int, limit: int, revision: int) -> int:
    """Deletes the gallery's last few pages, and returns how many it had."""
    before = count(connection, gallery_id)
    truncate(connection, gallery_id, max(0, before - limit), revision)
    return before
