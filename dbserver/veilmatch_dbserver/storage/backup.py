"""A backup: the tables as of one moment, in a form that either kind of database can restore."""

import hashlib
import itertools
import math
import struct
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from google.protobuf.message import DecodeError, Message
from sqlalchemy import Column, Connection, MetaData, Table, select, text

from veilmatch_core.errors import InvalidFile
from veilmatch_dbserver.storage import many_rows, schema
from veilmatch_dbserver.storage.database import Database
from veilmatch_dbserver.storage.migrating import migrate
from veilmatch_proto.v1 import stored_pb2 as pb

M = TypeVar("M", bound=Message)

_FIRST_LINE = b"veilmatch backup 1\n"
_LENGTH = struct.Struct("<I")
_DIGEST_BYTES = 32
_MAX_FRAME_BYTES = 64 << 20
_MOST_ROWS = 2000
_CACHE_KIB_FOR_LOADING = 128 << 10  # The indexes of a million templates.
_ROWS_AT_ONCE = {"ciphertexts": 16, "galleries": 16, "audit": 500, "outcomes": 500}
_FIELDS = {int: "integer", bool: "integer", float: "real", str: "text", bytes: "blob"}


def _framed(message: Message) -> bytes:
    body = message.SerializeToString()
    return _LENGTH.pack(len(body)) + body


def _message_of(table: Table, rows: Sequence[Sequence[Any]]) -> pb.BackupRows:
    message = pb.BackupRows(table=table.name, columns=table.c.keys())
    add = message.values.add
    for cell in itertools.chain.from_iterable(rows):
        value = add()
        if cell is not None:
            setattr(value, _FIELDS[type(cell)], int(cell) if type(cell) is bool else cell)
    return message


def _frames_of(connection: Connection) -> Iterator[bytes]:
    revision = connection.execute(text("SELECT version_num FROM alembic_version")).scalar_one()
    yield _FIRST_LINE + _framed(
        pb.BackupHeader(schema_revision=revision, created_ns=time.time_ns())
    )
    for table in schema.metadata.sorted_tables:
        if not table.info.get("backed_up", True):
            continue
        first = select(table).order_by(table.c.id).limit(_ROWS_AT_ONCE.get(table.name, _MOST_ROWS))
        statement = first
        while rows := connection.execute(statement).all():
            yield _framed(_message_of(table, rows))
            statement = first.where(table.c.id > rows[-1].id)


def pieces(database: Database) -> Iterator[bytes]:
    digest = hashlib.sha256()
    with database.snapshot() as connection:
        for frame in _frames_of(connection):
            digest.update(frame)
            yield frame
    yield digest.digest()


def check(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(_FIRST_LINE)) != _FIRST_LINE:
            raise InvalidFile(f"{path} is not a veilmatch backup of format 1")
        digest, end = hashlib.sha256(_FIRST_LINE), path.stat().st_size - _DIGEST_BYTES
        while (left := end - file.tell()) > 0 and (chunk := file.read(min(left, 1 << 20))):
            digest.update(chunk)
        if file.read() != digest.digest():
            raise InvalidFile(f"{path} is cut short or damaged: its checksum is wrong")


def _next_frame(file: BinaryIO, kind: type[M]) -> M:
    [length] = _LENGTH.unpack(file.read(_LENGTH.size))
    if length > _MAX_FRAME_BYTES or len(body := file.read(length)) != length:
        raise ValueError
    return kind.FromString(body)


def _rows(frame: pb.BackupRows, table: Table) -> list[tuple[Any, ...]]:
    """Returns the frame's rows, or raises ValueError unless they fit the table."""
    values, width = list(frame.values), len(frame.columns)
    if sorted(frame.columns) != sorted(table.c.keys()) or not 0 < len(values) <= _MOST_ROWS * width:
        raise ValueError
    columns = (_cells(values[i::width], table.c[name]) for i, name in enumerate(frame.columns))
    return list(zip(*columns, strict=True))


def _cells(values: list[pb.BackupValue], column: Column[Any]) -> list[Any]:
    kind = column.type.python_type
    field, held = _FIELDS[kind], [value.WhichOneof("value") for value in values]
    if set(held) - {None, field}:
        raise ValueError
    if kind is float and not all(math.isfinite(value.real) for value in values):
        raise ValueError
    cells = [has and getattr(value, has) for value, has in zip(values, held, strict=True)]
    return list(map(bool, cells)) if kind is bool else cells


def load(connection: Connection, path: Path) -> None:
    """Replaces every table with the backup's, as its release had them, and migrates from there."""
    if connection.dialect.name == "sqlite":  # Rows go to random pages of their indexes.
        connection.exec_driver_sql(f"PRAGMA cache_size = -{_CACHE_KIB_FOR_LOADING}")
    schema.metadata.drop_all(connection)
    connection.exec_driver_sql("DROP TABLE IF EXISTS alembic_version")
    with path.open("rb") as file:
        file.seek(len(_FIRST_LINE))
        try:
            if not (revision := _next_frame(file, pb.BackupHeader).schema_revision).isdigit():
                raise ValueError
            migrate(connection, revision)
            (tables := MetaData()).reflect(connection)
            end = path.stat().st_size - _DIGEST_BYTES
            while file.tell() < end:
                frame = _next_frame(file, pb.BackupRows)
                table = tables.tables[frame.table]
                many_rows.insert(connection, table, frame.columns, _rows(frame, table))
        except (ValueError, LookupError, DecodeError, struct.error):
            raise InvalidFile(f"{path} is malformed near byte {file.tell():,}") from None
    migrate(connection)
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(
            "SELECT setval(pg_get_serial_sequence('audit', 'id'), max(id)) FROM audit"
        )
