"""Statements on hundreds of rows, whose values go to the driver as they are.

SQLAlchemy names and converts every value of a statement, which takes several times as long as the
database needs for the row. The values here are bytes, text and numbers, which need no conversion.
"""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Table

from veilmatch_dbserver.storage import prepared


def _marks(connection: Connection, count: int) -> str:
    return ", ".join(["?" if connection.dialect.paramstyle == "qmark" else "%s"] * count)


def insert(
    connection: Connection,
    table: Table,
    columns: Sequence[str],
    rows: list[tuple[Any, ...]],
    on_conflict: str = "",
) -> None:
    """Inserts at least one row, each with a value for each of these columns."""
    quote = connection.dialect.identifier_preparer.quote
    target = f"{quote(table.name)} ({', '.join(map(quote, columns))})"
    values = _marks(connection, len(columns))
    connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({values}) {on_conflict}", rows)


def among(
    connection: Connection, statement: str, values: Collection[Any], *before: Any
) -> prepared.Rows:
    """Runs a statement in which each `{one}` takes a value of `before`, and `{many}` the values."""
    one, many = _marks(connection, 1), _marks(connection, len(values)) or "NULL"
    return prepared.run(connection, statement.format(one=one, many=many), (*before, *values))
