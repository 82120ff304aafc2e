"""Brings a database to today's schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from veilmatch_core.errors import ConfigError

_LOCK = 0x7665696C  # Any number that all database servers agree on.


def migrate(connection: Connection, revision: str = "head") -> None:
    """Runs inside the caller's transaction, so it happens whole or not at all."""
    if not connection.in_transaction():  # The driver has one. Alembic must know, or it commits.
        connection.begin()
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
    config = Config(attributes={"connection": connection})
    location = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    try:
        command.upgrade(config, revision)
    except CommandError as error:
        raise ConfigError(f"the data is from a later release of veilmatch: {error}") from None
