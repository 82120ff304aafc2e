"""Which subject's template sits in which lane. The column `place` holds the lane number."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Integer,
    bindparam,
    delete,
    func,
    select,
    text,
    update,
)

from veilmatch_dbserver.page import Page
from veilmatch_dbserver.storage import many_rows, pages, revisions, subjects
from veilmatch_dbserver.storage.prepared import Prepared
from veilmatch_dbserver.storage.schema import ciphertexts, names, templates
from veilmatch_dbserver.storage.schema import pages as pages_table

_AT_ONCE = 2000
HELD_AT_ONCE = 32  # Each comes with its page, so this bounds the memory of a verification.


class Template(NamedTuple):
    token: bytes
    subject: str
    pseudonym: bytes


class Held(NamedTuple):
    """A stored template, with the page that holds it."""

    pseudonym: bytes
    id: int
    page: Page
    lane: int


_IN_GALLERY = templates.c.gallery_id == bindparam("gallery")
_NAMED = templates.join(names, names.c.id == templates.c.id)
_IN_PAGE = (pages_table.c.gallery_id == templates.c.gallery_id) & (
    pages_table.c.number == templates.c.place // bindparam("lanes", type_=Integer)
)
_OTHERS = templates.alias()
_NEAREST_SUBJECT = (
    select(_OTHERS.c.subject)
    .where(_OTHERS.c.gallery_id == bindparam("gallery"), _OTHERS.c.subject >= bindparam("subject"))
    .order_by(_OTHERS.c.subject)
    .limit(1)
    .scalar_subquery()
)
_nearest = Prepared(
    select(templates.c.subject, templates.c.id, templates.c.place, pages_table, ciphertexts.c.body)
    .join_from(templates, pages_table, _IN_PAGE)
    .join(ciphertexts)
    .where(
        _IN_GALLERY, templates.c.subject == _NEAREST_SUBJECT, templates.c.id > bindparam("after")
    )
    .order_by(templates.c.id)
    .limit(HELD_AT_ONCE)
)
_ANY = select(templates.c.place).where(_IN_GALLERY).order_by(templates.c.place).limit(1)
_KNOWN = "SELECT token, subject FROM templates WHERE gallery_id = {one} AND token IN ({many})"
_COUNTS = (
    "SELECT subject, count(*) FROM templates "
    "WHERE gallery_id = {one} AND subject IN ({many}) GROUP BY subject"
)
_IN_LANES = (
    select(templates.c.place, templates.c.id, templates.c.moved, names.c.name)
    .select_from(_NAMED)
    .where(_IN_GALLERY, templates.c.place.in_(bindparam("lanes", expanding=True)))
)
_MOVED = select(templates.c.id).where(
    _IN_GALLERY, text("moved > 0"), templates.c.moved > bindparam("revision")
)
_LOCATED = (
    select(names.c.name, templates.c.place, pages_table, ciphertexts.c.body)
    .select_from(_NAMED.join(pages_table, _IN_PAGE).join(ciphertexts))
    .where(templates.c.id.in_(bindparam("ids", expanding=True)))
)
_MOVE = update(templates).where(_IN_GALLERY, templates.c.place == bindparam("source"))


def of_nearest_subject(
    connection: Connection, gallery_id: int, lanes: int, pseudonym: bytes
) -> list[Held]:
    """Returns the subject's first few templates, or if there are none those of the next subject."""
    return _held(connection, gallery_id, lanes, pseudonym) or _held(
        connection, gallery_id, lanes, b""
    )


def following(connection: Connection, gallery_id: int, lanes: int, last: Held) -> list[Held]:
    """Returns the next few templates of the subject who has this one."""
    found = _held(connection, gallery_id, lanes, last.pseudonym, last.id)
    return [held for held in found if held.pseudonym == last.pseudonym]


def _held(
    connection: Connection, gallery_id: int, lanes: int, pseudonym: bytes, after_id: int = -1
) -> list[Held]:
    rows = _nearest(connection, gallery=gallery_id, lanes=lanes, subject=pseudonym, after=after_id)
    return [Held(row[0], row[1], Page(*row[3:]), row[2] % lanes) for row in rows]


def owners(connection: Connection, gallery_id: int, tokens: Sequence[bytes]) -> dict[bytes, bytes]:
    """The subject's pseudonym for each of these template ids that is stored."""
    return dict(many_rows.among(connection, _KNOWN, tokens, gallery_id))


def counts(
    connection: Connection, gallery_id: int, pseudonyms: Collection[bytes]
) -> Counter[bytes]:
    return Counter(dict(many_rows.among(connection, _COUNTS, pseudonyms, gallery_id)))


def tokens_of(connection: Connection, gallery_id: int, pseudonym: bytes) -> Sequence[bytes]:
    statement = select(templates.c.token).where(_IN_GALLERY, templates.c.subject == pseudonym)
    return connection.scalars(statement.order_by(templates.c.id), {"gallery": gallery_id}).all()


def enrolments_of(
    connection: Connection, gallery_id: int, pseudonym: bytes
) -> list[tuple[bytes, int]]:
    """Returns the id and the time of enrolment of each of a subject's templates, oldest first."""
    statement = select(templates.c.token, templates.c.enrolled_ns).order_by(templates.c.id)
    rows = connection.execute(statement.filter_by(gallery_id=gallery_id, subject=pseudonym))
    return [(row.token, row.enrolled_ns) for row in rows]


def in_lanes(
    connection: Connection, gallery_id: int, lane_numbers: Sequence[int]
) -> dict[int, tuple[int, str]]:
    """Returns, for each of these lanes in use, the revision that filled it and the subject."""
    found = {}
    for start in range(0, len(lane_numbers), _AT_ONCE):
        values = {"gallery": gallery_id, "lanes": lane_numbers[start : start + _AT_ONCE]}
        for lane_number, added, moved, name in connection.execute(_IN_LANES, values):
            found[lane_number] = (max(added, moved), name.decode())
    return found


def moved_after(connection: Connection, gallery_id: int, revision: int) -> Sequence[int]:
    """Returns the ids of the templates that have changed lanes after this revision."""
    return connection.scalars(_MOVED, {"gallery": gallery_id, "revision": revision}).all()


def added_after(connection: Connection, gallery_id: int, revision: int, most: int) -> list[int]:
    """Returns the ids of the first few templates that were enrolled after this revision."""
    in_gallery = templates.c.gallery_id + 0 == gallery_id  # The sum keeps it off a gallery's index.
    statement = select(templates.c.id).where(templates.c.id > revision, in_gallery)
    return list(connection.scalars(statement.order_by(templates.c.id).limit(most)))


def located(connection: Connection, ids: Sequence[int], lanes: int) -> list[tuple[str, Page, int]]:
    """Returns the subject, page and lane that each of these templates has now, unless erased."""
    rows = connection.execute(_LOCATED, {"ids": ids, "lanes": lanes})
    return [(row[0].decode(), Page(*row[2:]), row[1] % lanes) for row in rows]


def names_of(
    connection: Connection, gallery_id: int, pseudonyms: Collection[bytes]
) -> dict[bytes, str]:
    """Returns the subject id behind each of these pseudonyms that is enrolled."""
    statement = (
        select(templates.c.subject, names.c.name)
        .select_from(_NAMED)
        .where(templates.c.gallery_id == gallery_id, templates.c.subject.in_(pseudonyms))
    )
    return {subject: name.decode() for subject, name in connection.execute(statement)}


def subjects_after(connection: Connection, gallery_id: int, pseudonym: bytes) -> dict[bytes, str]:
    """The next few subjects, in pseudonym order."""
    statement = (
        select(templates.c.subject, names.c.name)
        .select_from(_NAMED)
        .where(templates.c.gallery_id == gallery_id, templates.c.subject > pseudonym)
        .order_by(templates.c.subject)
        .limit(_AT_ONCE)
    )
    return {subject: name.decode() for subject, name in connection.execute(statement)}


def any_in(connection: Connection, gallery_id: int) -> bool:
    """Returns whether the gallery holds a template, without counting them."""
    return connection.execute(_ANY, {"gallery": gallery_id}).first() is not None


def count(connection: Connection, gallery_id: int) -> int:
    """Returns how many templates the gallery holds."""
    statement = select(func.count()).where(_IN_GALLERY)
    return connection.execute(statement, {"gallery": gallery_id}).scalar_one()


def sizes(connection: Connection, gallery_id: int) -> tuple[int, int]:
    """How many subjects and how many templates."""
    statement = select(func.count(templates.c.subject.distinct()), func.count()).where(_IN_GALLERY)
    people, count = connection.execute(statement, {"gallery": gallery_id}).one()
    return people, count


def add(
    connection: Connection, gallery_id: int, by_lane: dict[int, Template], revision: int
) -> None:
    """Stores templates, given by lane number. Their ids are the numbers up to the revision."""
    now, ids = revisions.now_ns(connection), range(revision - len(by_lane) + 1, revision + 1)
    rows = list(zip(ids, by_lane, by_lane.values(), strict=True))
    many_rows.insert(
        connection,
        templates,
        ("id", "gallery_id", "token", "subject", "place", "enrolled_ns"),
        [(i, gallery_id, t.token, t.pseudonym, place, now) for i, place, t in rows],
    )
    named = [(i, t.subject.encode()) for i, _, t in rows]
    many_rows.insert(connection, names, ("id", "name"), named)
    subjects.note_enrolments(connection, gallery_id, (t.pseudonym for t in by_lane.values()))


def move(
    connection: Connection, gallery_id: int, moves: Iterable[tuple[int, int]], revision: int
) -> None:
    """Records that templates went from one lane number to another, given in ascending order."""
    for source, place in moves:
        values = {"gallery": gallery_id, "source": source, "place": place, "moved": revision}
        connection.execute(_MOVE, values)


def _remove(
    connection: Connection, gallery_id: int, *conditions: ColumnElement[bool]
) -> list[tuple[int, int]]:
    """Removes some templates and their names, and returns their lanes and times of enrolment."""
    statement = (
        select(
            templates.c.id,
            func.length(names.c.name),
            templates.c.place,
            templates.c.enrolled_ns,
            templates.c.subject,
        )
        .select_from(_NAMED)
        .where(templates.c.gallery_id == gallery_id, *conditions)
    )
    if rows := connection.execute(statement.limit(_AT_ONCE)).all():
        blanks = [{"row": row[0], "name": bytes(row[1])} for row in rows]
        connection.execute(update(names).where(names.c.id == bindparam("row")), blanks)
        connection.execute(delete(templates).where(templates.c.id.in_([row[0] for row in rows])))
        subjects.drop_emptied(connection, gallery_id, (row.subject for row in rows))
    return [(row[2], row[3]) for row in rows]


def erase(
    connection: Connection,
    gallery_id: int,
    lanes: int,
    pseudonym: bytes,
    token: bytes | None,
    revision: int,
    enrolled_by_ns: int = 2**63 - 1,
) -> list[int]:
    """They stop matching with this commit. Returns when each was enrolled."""
    chosen = [templates.c.subject == pseudonym, templates.c.enrolled_ns <= enrolled_by_ns]
    if token is not None:
        chosen.append(templates.c.token == token)
    removed = _remove(connection, gallery_id, *chosen)
    for page, lane in (divmod(lane_number, lanes) for lane_number, _ in removed):
        pages.mark_erased(connection, gallery_id, page, 1 << lane, revision)
    return [enrolled for _, enrolled in removed]


def delete_some(connection: Connection, gallery_id: int) -> int:
    return len(_remove(connection, gallery_id))
