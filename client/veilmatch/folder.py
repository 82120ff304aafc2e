"""A client's folder: its certificate, the authorities that it trusts, and where the servers are."""

import json
import os
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from veilmatch_core.errors import ConfigError
from veilmatch_service import folders
from veilmatch_service.certificates import Authority
from veilmatch_service.folders import Role

IMPORT_KEY = "import.key"
PARTY = "client"

_SETTINGS = """\
# One database server, or a list of those that share one database. Calls go to one that answers.
dbserver = {addresses}

# Seconds to wait for a call, and for a search or another long one.
# timeout = 30
# long_timeout = 600
"""


@dataclass(frozen=True)
class ClientSettings:
    dbserver: str | list[str]
    timeout: float = 30
    long_timeout: float = 600

    def __post_init__(self) -> None:
        timeouts = (self.timeout, self.long_timeout)
        if not all(isinstance(value, int | float) and 0 < value < 1e7 for value in timeouts):
            raise ConfigError("a timeout is a positive number of seconds")

    @property
    def addresses(self) -> list[str]:
        return _listed(self.dbserver)

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / folders.CONFIG).exists() and (folder / "admin").is_dir():
            raise ConfigError(f"{folder} holds every party's folder; a client takes {folder}/admin")
        values = folders.read_config(folder, PARTY)
        addresses = _listed(values.get("dbserver", []))
        has_addresses = addresses and all(isinstance(address, str) for address in addresses)
        if not has_addresses or values.keys() - cls.__annotations__:
            raise ConfigError(
                f'{folder / folders.CONFIG} takes dbserver = "HOST:PORT" or a list of such, '
                "timeout and long_timeout"
            )
        return cls(**values)


def _listed(dbserver: str | list[str]) -> list[str]:
    return dbserver if isinstance(dbserver, list) else [dbserver]


def start_folder(folder: Path, dbserver: str | list[str]) -> None:
    """Writes a new folder that holds only the settings for this database server, or these."""
    for address in _listed(dbserver):
        folders.split_address(address)
    folders.create(folder, PARTY, _SETTINGS.format(addresses=json.dumps(dbserver)))


def _create(folder: Path, dbserver: str | list[str]) -> None:
    start_folder(folder, dbserver)
    folders.write_private(folder / IMPORT_KEY, os.urandom(32))


def create_admin_folder(folder: Path, address: str) -> None:
    """The first administrator's. It holds the clients' authority, which no server does."""
    _create(folder, address)
    Authority.create(folder, Role.ADMIN).issue(folder, Role.ADMIN, secrets.token_hex(16))


def create_client_folder(folder: Path, admin_folder: Path, dbserver: str | list[str]) -> None:
    authority = Authority.load(admin_folder, Role.CLIENT)
    _create(folder, dbserver)
    authority.issue(folder, Role.CLIENT, secrets.token_hex(16))
    for role in (Role.CLIENT, Role.DBSERVER, Role.AUTHSERVER):
        shutil.copyfile(admin_folder / role.authority, folder / role.authority)
