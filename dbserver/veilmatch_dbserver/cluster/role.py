"""The workers' way into the database: it reads pages and ciphertexts, and can do nothing else."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import text

from veilmatch_core.errors import ConfigError, StorageError, Unavailable
from veilmatch_dbserver.storage import schema
from veilmatch_dbserver.storage.database import Database

_READABLE = {schema.pages.name, schema.ciphertexts.name}
_GUIDE = "docs/scaling.md has the SQL for a role that reads only `pages` and `ciphertexts`"

# A standby or a copy would answer from the past, and both have another starting time.
_IDENTITY = text("SELECT pg_postmaster_start_time(), current_database()")
_RIGHTS = text(  # Over every role that this one could become.
    """
    SELECT bool_or(has_any_column_privilege(oid, CAST(:table AS text), 'SELECT')),
           bool_or(has_any_column_privilege(oid, CAST(:table AS text), 'INSERT, UPDATE')
                   OR has_table_privilege(oid, CAST(:table AS text), 'DELETE, TRUNCATE, TRIGGER'))
    FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')
    """
)


def url_for_workers(own: Database, offered: str | None, *, local: bool) -> str:
    """The URL to hand out, once it is known to lead to this database and to no subject id."""
    if own.is_sqlite:
        if not local or offered:
            raise ConfigError(
                "`database` is an SQLite file, which serves only `--ray local`, and without "
                "`ray.database`. Workers on other machines need PostgreSQL: see docs/scaling.md"
            )
        return own.url.set(database=str(Path(str(own.url.database)).resolve())).render_as_string()
    if not offered or not offered.startswith("postgres"):
        raise ConfigError(f"set `ray.database` to the workers' own PostgreSQL URL; {_GUIDE}")
    try:
        with closing(Database(offered, Path())) as theirs:
            _check(own, theirs)
    except (ConfigError, StorageError, Unavailable) as error:
        raise ConfigError(f"`ray.database` cannot be used: {error}") from None
    return offered


def _check(own: Database, theirs: Database) -> None:
    with own.reading() as ours, theirs.reading() as connection:
        if connection.execute(_IDENTITY).one() != ours.execute(_IDENTITY).one():
            raise ConfigError("it must name the same server and database as `database`")
        for table in sorted(schema.metadata.tables, key=lambda name: (name != "names", name)):
            reads, writes = connection.execute(_RIGHTS, {"table": table}).one()
            if reads != (table in _READABLE):
                raise ConfigError(f"it {'can' if reads else 'cannot'} read `{table}`; {_GUIDE}")
            if writes:
                raise ConfigError(f"it can change `{table}`; {_GUIDE}")
