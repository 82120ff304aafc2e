"""Statements that are compiled once and go straight to the driver.

SQLAlchemy's own way of running a statement costs several times as much as SQLite's work on it. That
matters only for the few that every verification runs.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from sqlalchemy import ClauseElement, Connection, Dialect, exc
from sqlalchemy.sql.compiler import SQLCompiler

Rows = list[tuple[Any, ...]]


def run(connection: Connection, sql: str, values: Mapping[str, Any] | Sequence[Any] = ()) -> Rows:
    """Returns the rows of this SQL, if it has any. It fails as SQLAlchemy's `execute` does."""
    driver, dialect = connection.connection, connection.dialect
    try:
        cursor = driver.cursor()
        cursor.execute(sql, values)
        return list(cursor.fetchall()) if cursor.description else []
    except dialect.loaded_dbapi.Error as error:
        if lost := dialect.is_disconnect(error, driver, None):
            connection.invalidate()
        raise exc.DBAPIError(sql, None, error, connection_invalidated=lost) from None


class _Compiled(NamedTuple):
    sql: str
    constants: dict[str, Any]
    order: list[str] | None  # Of the parameters, if the driver takes them by position.


class Prepared:
    """One statement, for either kind of database. Values pass to and from the driver as they are.

    It takes the statement, or a function that builds it for the name of a dialect.
    """

    def __init__(self, statement: ClauseElement | Callable[[str], ClauseElement]) -> None:
        self._statement = statement
        self._compiled: dict[str, _Compiled] = {}

    def _compile(self, dialect: Dialect) -> _Compiled:
        statement = self._statement(dialect.name) if callable(self._statement) else self._statement
        compiled = cast(SQLCompiler, statement.compile(dialect=dialect))
        constants = {
            key: bind.value for bind, key in compiled.bind_names.items() if not bind.required
        }
        return _Compiled(compiled.string, constants, compiled.positiontup)

    def __call__(self, connection: Connection, **values: Any) -> Rows:
        """Runs the statement with these values for its parameters, and returns its rows."""
        if (name := connection.dialect.name) not in self._compiled:
            self._compiled[name] = self._compile(connection.dialect)
        sql, constants, order = self._compiled[name]
        values = constants | values
        return run(connection, sql, [values[key] for key in order] if order else values)
