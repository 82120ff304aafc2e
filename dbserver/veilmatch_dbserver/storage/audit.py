"""The audit log: who did what, and how it ended. A subject appears only as a keyed pseudonym."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, delete, func, insert, select

from veilmatch_dbserver.storage.prepared import Prepared
from veilmatch_dbserver.storage.schema import COMPLETED_BACKUP, audit

HOST = "(host)"  # It stands for a command on the database server's host, and no client is so named.

_WRITTEN: dict[str, Any] = {
    column.name: bindparam(column.name) for column in audit.c if not column.primary_key
}
_insert = Prepared(insert(audit).values(_WRITTEN).returning(audit.c.id))
_AT_ONCE = 2000
_READ_AT_ONCE = 500  # An event can hold a thousand hits.


@dataclass
class Event:
    client: str
    action: str
    gallery: str = ""
    subject: str = ""
    outcome: str = "ok"
    token: str = ""
    hits: str = ""  # The pseudonyms of all that a search returned, with spaces between.


class Filter(NamedTuple):
    """Which events are wanted. A subject fits every search that found them."""

    fields: dict[str, str]
    since_ns: int | None = None
    until_ns: int | None = None  # Events of this very time are left out.
    before_id: int | None = None


def record(
    connection: Connection, event: Event, *, replacing: int | None = None, at_ns: int | None = None
) -> int:
    """Adds the event and returns its id. `replacing` is an earlier failure of the same call."""
    event_id: int = _insert(connection, time_ns=at_ns or time.time_ns(), **vars(event))[0][0]
    if replacing is not None and replacing != event_id:
        same_call = {"id": replacing, "client": event.client, "action": event.action}
        connection.execute(delete(audit).filter_by(**same_call))
    return event_id


def newest(connection: Connection, wanted: Filter, limit: int) -> list[Row[Any]]:
    """Returns a few of the events that fit the filter, newest first."""
    statement = select(audit).order_by(audit.c.id.desc())
    for name, value in wanted.fields.items():
        fits = audit.c[name] == value
        statement = statement.where(
            fits | audit.c.hits.contains(value) if name == "subject" else fits
        )
    if wanted.since_ns is not None:
        statement = statement.where(audit.c.time_ns >= wanted.since_ns)
    if wanted.until_ns is not None:
        statement = statement.where(audit.c.time_ns < wanted.until_ns)
    if wanted.before_id is not None:
        statement = statement.where(audit.c.id < wanted.before_id)
    return list(connection.execute(statement.limit(min(limit, _READ_AT_ONCE))))


def last_backup_ns(connection: Connection) -> int:
    """Returns when the last backup was completed, or 0 if the log holds none."""
    return connection.scalar(select(func.max(audit.c.time_ns)).where(COMPLETED_BACKUP)) or 0


def drop_some_older_than(connection: Connection, days: float) -> None:
    oldest = select(audit.c.id).order_by(audit.c.id).limit(_AT_ONCE)
    cutoff = time.time_ns() - int(days * 86400e9)
    connection.execute(delete(audit).where(audit.c.id.in_(oldest), audit.c.time_ns < cutoff))
