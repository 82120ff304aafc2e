"""Keyed pseudonyms, which stand for subject ids in indexes, the audit log and the ledger."""

import hmac
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sqlalchemy import Connection, insert, select

from veilmatch_core.errors import ConfigError
from veilmatch_dbserver.folder import PSEUDONYM_KEY
from veilmatch_dbserver.storage.schema import deployment
from veilmatch_service import folders


@dataclass(frozen=True)
class Pseudonyms:
    key: bytes = field(repr=False)

    @classmethod
    def from_folder(cls, folder: Path) -> "Pseudonyms":
        return cls(folders.read(folder, PSEUDONYM_KEY))

    @cached_property
    def _keyed(self) -> hmac.HMAC:
        return hmac.new(self.key, digestmod="sha256")

    def of(self, subject: str) -> bytes:
        mac = self._keyed.copy()
        mac.update(subject.encode())
        return mac.digest()[:16]

    @property
    def check(self) -> bytes:
        """Tells keys apart. No subject id is empty."""
        return self.of("")

    def claim(self, connection: Connection) -> None:
        """Marks a new database with this key, and refuses one that was written under another."""
        found = connection.scalar(select(deployment.c.pseudonym_check))
        if found is None:
            counters = {"serial": 0, "catalog_revision": 0, "ledger_applied_ns": 0}
            connection.execute(
                insert(deployment).values(id=1, pseudonym_check=self.check, **counters)
            )
        elif found != self.check:
            raise ConfigError(
                "the database was written with another "
                f"{PSEUDONYM_KEY}. Servers that share a database "
                "need copies of one folder; to move data to a new folder, restore a backup"
            )
