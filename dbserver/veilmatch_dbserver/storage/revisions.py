"""The one counter that orders all changes. A writing transaction starts by taking from it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, bindparam, select, update

from veilmatch_dbserver.storage.database import Database
from veilmatch_dbserver.storage.prepared import Prepared, Rows
from veilmatch_dbserver.storage.schema import deployment

_take = Prepared(
    update(deployment)
    .values(serial=deployment.c.serial + bindparam("count"))
    .returning(deployment.c.serial)
)
_latest = Prepared(select(deployment.c.serial))
_ledger_time = Prepared(select(deployment.c.ledger_applied_ns))


def _only(rows: Rows) -> int:
    [(number,)] = rows
    return int(number)


def take(connection: Connection, count: int = 1) -> int:
    """Reserves this many numbers and returns the highest. Other writers wait until the commit."""
    return _only(_take(connection, count=count))


@contextmanager
def changing(database: Database, count: int = 1) -> Iterator[tuple[Connection, int]]:
    """Gives a writing transaction that has taken its numbers, and the highest of them."""
    with database.writing() as connection:
        yield connection, take(connection, count)


def latest(connection: Connection) -> int:
    """Returns the newest committed revision. Every later change has a higher one."""
    return _only(_latest(connection))


def change_catalog(connection: Connection) -> int:
    """Tells every server to read keys, galleries and clients again."""
    revision = take(connection)
    connection.execute(update(deployment).values(catalog_revision=revision))
    return revision


@contextmanager
def changing_catalog(database: Database) -> Iterator[Connection]:
    """Gives a writing transaction after which every server reads the catalog again."""
    with database.writing() as connection:
        change_catalog(connection)
        yield connection


def ledger_time_ns(connection: Connection) -> int:
    """Returns when the last erasure or revocation that this database has seen took place."""
    return _only(_ledger_time(connection))


def now_ns(connection: Connection) -> int:
    """Returns the time, which is after the last erasure even if a clock has stepped back."""
    return max(time.time_ns(), ledger_time_ns(connection) + 1)
