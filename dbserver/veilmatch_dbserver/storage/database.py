"""Connections and transactions, the same on SQLite and on PostgreSQL."""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url, text

from veilmatch_core.errors import (
    ConfigError,
    MissingExtra,
    StorageError,
    Unavailable,
)
from veilmatch_dbserver.storage import prepared
from veilmatch_service.mutex import Mutex

_BUSY_SECONDS = 30
_POOL_SIZE = 8
_APPLICATION = "veilmatch"
_POSTGRES_CONNECTION = {
    "application_name": _APPLICATION,
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 1000 * _BUSY_SECONDS,
}
_POSTGRES_WRITER = [
    # Any stronger setting, such as one that waits for a standby, is kept.
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'",
    # Writers queue on one row, which a frozen server must not hold for ever.
    f"SET idle_in_transaction_session_timeout = '{_BUSY_SECONDS}s'",
]
_SESSIONS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND "
# These are the sessions whose snapshot is older than a transaction id. PostgreSQL shows another
# role's `backend_xmin`, but not its times. A vacuum has one too, which holds no row back.
_OLDER_SNAPSHOTS = text(
    "SELECT pid, CAST(backend_xmin AS text) FROM pg_stat_activity "
    "WHERE datname = current_database() AND pid <> pg_backend_pid() "
    "AND age(backend_xmin) > age(CAST(CAST(:id AS xid8) AS xid)) "
    "AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)"
)
_NEXT_TRANSACTION = text("SELECT CAST(pg_snapshot_xmax(pg_current_snapshot()) AS text)")
_SHORT_READ_SECONDS = 2
_TRY_SECONDS = 0.1


class Database:
    """Transactions are begun by name here, since the drivers' own defaults differ."""

    def __init__(self, url: str, folder: Path) -> None:
        try:
            self.url = make_url(url)
        except (exc.ArgumentError, ValueError):
            raise ConfigError("`database` is not a URL such as sqlite:///data/x.db") from None
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        if self.is_sqlite and self.url.database not in (None, "", ":memory:"):
            import sqlite3  # A Python that serves PostgreSQL may have been built without it.

            if sqlite3.sqlite_version_info < (3, 35):  # Which brought RETURNING.
                raise ConfigError(
                    f"this Python has SQLite {sqlite3.sqlite_version}, and veilmatch needs 3.35. "
                    "Use a Python that brings its own, as from `uv python install` or conda-forge, "
                    "or set `database` to PostgreSQL"
                )
            path = folder / str(self.url.database)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.url = URL.create("sqlite", database=str(path))
        elif self.url.get_backend_name() in ("postgresql", "postgres"):
            self.url = self.url.set(drivername="postgresql+psycopg")
        else:
            raise ConfigError("`database` must name an SQLite file or a PostgreSQL database")
        self._durable, self._quick = self._engine(durable=True), self._engine(durable=False)
        # Taking a connection from the pool costs as much as one of SQLite's statements, so some
        # stay out. PostgreSQL's go back, since the pool checks that they are still alive.
        self._idle: list[Connection] = []
        self._maintainer = threading.Lock()  # A vacuum skips a table that another is working on.
        self._long_reads: set[Any] = set()  # The snapshots that held up the last purge.
        self._journal_is_held = False  # On SQLite, a long read held up the last purge.
        # SQLite has one writer, and makes the others sleep and poll. Queueing here is faster, and
        # keeps the writers of every process out of a checkpoint.
        self._writer: AbstractContextManager[Any] = (
            Mutex(Path(str(self.url.database)).parent) if self.is_sqlite else nullcontext()
        )

    def _engine(self, durable: bool) -> Engine:
        if self.is_sqlite:
            options: dict[str, Any] = {
                "connect_args": {"timeout": _BUSY_SECONDS},
                "max_overflow": -1,
            }
            setup = [
                "PRAGMA journal_mode = WAL",
                "PRAGMA foreign_keys = ON",
                "PRAGMA secure_delete = ON",
                "PRAGMA temp_store = MEMORY",
                "PRAGMA fullfsync = ON",  # On macOS a plain sync stops at the drive's cache.
                f"PRAGMA journal_size_limit = {64 << 20}",
                f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}",
                f"PRAGMA wal_autocheckpoint = {4000 if durable else 0}",
            ]
        else:
            options = {
                "connect_args": {
                    name: self.url.query.get(name, value)
                    for name, value in _POSTGRES_CONNECTION.items()
                },
                "max_overflow": 8,
                "pool_pre_ping": True,
            }
            setup = [
                "SET default_transaction_isolation = 'read committed'",
                *(_POSTGRES_WRITER if durable else ["SET synchronous_commit = off"]),
            ]
        try:
            engine = create_engine(
                self.url,
                isolation_level="AUTOCOMMIT",
                hide_parameters=True,
                pool_size=_POOL_SIZE,
                pool_use_lifo=True,
                **options,
            )
        except ImportError:
            raise MissingExtra.named("postgres", "PostgreSQL") from None

        @event.listens_for(engine, "connect")
        def set_up(connection: Any, _: Any) -> None:
            for statement in setup:
                connection.execute(statement)

        return engine

    def _kept_or_new(self) -> Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return self._quick.connect()

    @contextmanager
    def _connection(self, engine: Engine, begin: str | None) -> Iterator[Connection]:
        """Closing a connection rolls back what it has not committed."""
        keeps = self.is_sqlite and engine is self._quick
        try:
            connection = self._kept_or_new() if keeps else engine.connect()
            try:
                if begin:
                    prepared.run(connection, begin)
                yield connection
                if begin:
                    prepared.run(connection, "COMMIT")
            except BaseException:
                connection.close()
                raise
            if keeps and len(self._idle) < _POOL_SIZE:
                self._idle.append(connection)
            else:
                connection.close()
        except exc.TimeoutError:
            raise Unavailable("the database has no connection to spare") from None
        except exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]  # Later lines can quote a row.
            if error.connection_invalidated or (error.statement is None and not self.is_sqlite):
                raise Unavailable(f"the database cannot be reached: {cause}") from None
            raise StorageError(f"the database failed: {cause}") from None

    def reading(self) -> AbstractContextManager[Connection]:
        """Gives a connection on which each statement sees what was committed before it."""
        return self._connection(self._quick, None)

    def snapshot(self) -> AbstractContextManager[Connection]:
        """Gives a connection on which all statements see one moment."""
        begin = "BEGIN" if self.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        return self._connection(self._quick, begin)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Gives one transaction, which is on disk when the block ends."""
        begin = "BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN"
        with self._writer, self._connection(self._durable, begin) as connection:
            yield connection

    @contextmanager
    def committing(self) -> Iterator[Connection]:
        """Gives one transaction, which is safe from a killed server but not from a power cut."""
        begin = "BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN"
        with self._writer, self._connection(self._quick, begin) as connection:
            yield connection

    @contextmanager
    def autocommitting(self) -> Iterator[Connection]:
        """Commits each statement at once, safe from a killed server but not from a power cut."""
        with self._writer, self._connection(self._quick, None) as connection:
            yield connection

    @contextmanager
    def maintaining(self) -> Iterator[Connection]:
        """Gives a connection for checkpoints and vacuums, beside which SQLite has no writer."""
        with self._maintainer, self._writer, self._connection(self._durable, None) as connection:
            yield connection

    def checkpoint(self) -> None:
        """Keeps SQLite's journal short.

        Writers wait: before 3.51.3 a commit during a checkpoint can corrupt the file, and in any
        version the journal starts afresh only if a checkpoint has caught up with them.
        """
        if self.is_sqlite:
            with self.maintaining() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def purge(self) -> bool:
        """Removes old versions of rows. False if a long read, such as a backup, still needs them.

        SQLite overwrites them. PostgreSQL only frees their space.
        """
        if self.is_sqlite:
            return self._empty_journal()
        with self.maintaining() as connection:
            unread = self._outwait_snapshots(connection)
            connection.exec_driver_sql(
                "VACUUM (SKIP_LOCKED, TRUNCATE false) ciphertexts, names, templates, subjects"
            )
            return unread

    def _empty_journal(self) -> bool:
        """Outwaits short reads, in brief tries between which writers have their turn."""
        deadline = time.monotonic() + _SHORT_READ_SECONDS
        while not (emptied := self._try_to_empty_journal()):
            if self._journal_is_held or time.monotonic() > deadline:
                break
            time.sleep(_TRY_SECONDS)
        self._journal_is_held = not emptied
        return emptied

    def _try_to_empty_journal(self) -> bool:
        with self.maintaining() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * _TRY_SECONDS:.0f}")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * _BUSY_SECONDS}")

    def _outwait_snapshots(self, connection: Connection) -> bool:
        """Waits until no snapshot is older than this call, or returns False at a long read."""
        now = {"id": connection.execute(_NEXT_TRANSACTION).scalar_one()}
        deadline = time.monotonic() + _SHORT_READ_SECONDS
        while older := set(connection.execute(_OLDER_SNAPSHOTS, now)):
            if older & self._long_reads or time.monotonic() > deadline:
                break
            time.sleep(0.01)
        self._long_reads = older
        return not older

    def is_shared(self, connection: Connection) -> bool:
        """Says whether another veilmatch connection is open on this PostgreSQL database."""
        others = _SESSIONS + f"application_name = '{_APPLICATION}' AND pid <> pg_backend_pid()"
        for _ in range(20):  # One that was just closed is listed until its process has ended.
            if self.is_sqlite or not connection.exec_driver_sql(others).scalar():
                return False
            time.sleep(0.1)
            connection.exec_driver_sql("SELECT pg_stat_clear_snapshot()")
        return True

    def free_bytes(self) -> int | None:
        """Returns the room on the disk of an SQLite file, or None for PostgreSQL."""
        return shutil.disk_usage(str(self.url.database)).free if self.is_sqlite else None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        self._durable.dispose()
        self._quick.dispose()
