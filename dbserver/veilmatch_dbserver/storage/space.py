"""Gives back the space of deleted rows, so that the database's files follow what it holds."""

from pathlib import Path
from typing import Any

from sqlalchemy import Connection, func, select

from veilmatch_core.errors import StorageError
from veilmatch_dbserver.storage import revisions, schema
from veilmatch_dbserver.storage.database import Database
from veilmatch_service.observability import log

# With this `auto_vacuum`, each commit moves SQLite's last pages into those that it freed, and cuts
# the file short. Doing that later, in steps, takes time in the square of the free space.
_AT_EACH_COMMIT = 1
_SLACK_BYTES = 1 << 20  # So little is used again before it is worth giving back.
_MOST_REWRITTEN_BYTES = 128 << 20  # Calls wait for a rewrite, and this much takes about a second.
_TABLES = "ciphertexts, pages, templates, names, subjects"
_COPY_LIVE_NAMES = (
    "CREATE TEMPORARY TABLE kept AS SELECT * FROM names WHERE id IN (SELECT id FROM templates)",
    "DELETE FROM names",
    "INSERT INTO names SELECT * FROM kept ORDER BY id",
    "DROP TABLE kept",
)


def _value(connection: Connection, statement: str) -> Any:
    return connection.exec_driver_sql(statement).scalar_one()


def make_shrinkable(database: Database) -> None:
    """Rewrites an SQLite file that does not shrink by itself, such as a new one or one of 0.1.0.

    If the disk lacks the room for that, the file serves as it is until the next start.
    """
    if not database.is_sqlite:
        return
    folder = str(Path(str(database.url.database)).parent).replace("'", "''")
    try:
        with database.maintaining() as connection:
            if _value(connection, "PRAGMA auto_vacuum") != _AT_EACH_COMMIT:
                # The copy may not fit into memory, and it holds ids, so it goes beside the file.
                connection.exec_driver_sql(f"PRAGMA temp_store_directory = '{folder}'")
                connection.exec_driver_sql("PRAGMA temp_store = FILE")
                connection.exec_driver_sql(f"PRAGMA auto_vacuum = {_AT_EACH_COMMIT}")
                connection.detach()  # So that it is closed, and no other work gets these settings.
                connection.exec_driver_sql("VACUUM")
        database.purge()
    except StorageError as error:
        log.warning("the database file could not be made shrinkable", cause=str(error))


def drop_erased_names(database: Database) -> int:
    """Deletes the blanked rows of erased names, and returns how many names there are.

    Deleting a row makes SQLite move others, and it leaves copies of those that no later erasure
    would reach. So there the table is emptied, which overwrites all of it, and filled again.
    """
    with database.snapshot() as connection:
        rows, live = (
            connection.execute(select(func.count()).select_from(table)).scalar_one()
            for table in (schema.names, schema.templates)
        )
    if rows > live:
        with revisions.changing(database) as (connection, _):
            if database.is_sqlite:
                for statement in _COPY_LIVE_NAMES:
                    connection.exec_driver_sql(statement)
            else:
                named = select(schema.templates).filter_by(id=schema.names.c.id).exists()
                connection.execute(schema.names.delete().where(~named))
        database.purge()  # The journal has grown by all the names.
    return live


def shrink_tables(database: Database) -> None:
    """Rewrites PostgreSQL's tables if they are mostly free. Large ones lose only their free end."""
    if database.is_sqlite:
        return
    with database.reading() as connection:
        held = _value(connection, "SELECT coalesce(sum(octet_length(body)), 0) FROM ciphertexts")
        taken = _value(connection, "SELECT pg_total_relation_size('ciphertexts')")
    if taken < 2 * held + _SLACK_BYTES or not database.purge():
        return
    how = "FULL, SKIP_LOCKED" if held <= _MOST_REWRITTEN_BYTES else "SKIP_LOCKED"
    with database.maintaining() as connection:
        connection.exec_driver_sql(f"VACUUM ({how}) {_TABLES}")
