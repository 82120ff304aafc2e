"""Erasures and revocations, in a file outside the database, so that a restore cannot undo them.

After the first line, each line is a kind, a time, random ids or keyed pseudonyms, and a full stop.
"""

import os
import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, update

from veilmatch_core.errors import ConfigError, StorageError
from veilmatch_dbserver.folder import LEDGER_HEADER
from veilmatch_dbserver.storage import attempts, catalog, revisions, templates
from veilmatch_dbserver.storage.schema import clients, deployment, galleries


class Kind(StrEnum):
    SUBJECT = "subject"  # The gallery's id and the pseudonym, then perhaps one template's id.
    GALLERY = "gallery"
    CLIENT = "client"
    KEY = "key"


class Entry(NamedTuple):
    kind: Kind
    time_ns: int
    ids: list[str]


_WHOLE = re.compile(
    r"(subject) (\d{1,18}|[1-8]\d{18}) (\d{1,18} [0-9a-f]{32}(?: [0-9a-f]{32})?)\."
    r"|(gallery) (\d{1,18}|[1-8]\d{18}) (\d{1,18})\."
    r"|(client|key) (\d{1,18}|[1-8]\d{18}) ([0-9a-f]{32})\."
)
_CUT_SHORT = re.compile(r"[a-z]*( [0-9a-f]*)*\0*")  # By a crash, so that it was never acknowledged.


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path

    def record(
        self, connection: Connection, kind: Kind, *ids: object, at_least_ns: int = 0
    ) -> None:
        """Call it last in the transaction that makes the change, so that it is on disk first."""
        now = max(revisions.now_ns(connection), at_least_ns)
        connection.execute(update(deployment).values(ledger_applied_ns=now))
        try:
            with open(self.path, "ab", opener=_existing) as file:
                file.write(f"\n{kind} {now} {' '.join(map(str, ids))}.".encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise StorageError(f"the ledger cannot be written: {error.strerror}") from None

    def entries(self) -> list[Entry]:
        try:
            header, *lines = self.path.read_bytes().splitlines() or [b""]
        except OSError as error:
            raise ConfigError(f"cannot read the ledger {self.path}: {error.strerror}") from None
        if header != LEDGER_HEADER:
            raise ConfigError(f"{self.path} is not a veilmatch ledger of format 1")
        entries = []
        for number, line in enumerate(lines, start=2):
            if whole := _WHOLE.fullmatch(text := line.decode("latin-1")):
                kind, when, ids = filter(None, whole.groups())
                entries.append(Entry(Kind(kind), int(when), ids.split()))
            elif not _CUT_SHORT.fullmatch(text):
                raise ConfigError(f"line {number} of the ledger {self.path} is damaged")
        return entries


def _existing(name: str, flags: int) -> int:
    """A lost ledger is an error, and is not begun again in silence."""
    return os.open(name, flags & ~os.O_CREAT)


def unapplied(connection: Connection, entries: Iterable[Entry]) -> list[Entry]:
    """Those that are newer than the database, which was then put back from an older copy."""
    applied = revisions.ledger_time_ns(connection)
    return [entry for entry in entries if entry.time_ns > applied]


def apply(connection: Connection, entries: list[Entry]) -> None:
    """Erases and revokes again. A subject who was enrolled anew after an erasure stays."""
    if not entries:
        return
    revision = revisions.change_catalog(connection)
    lanes = {
        gallery.id: gallery.scheme.lanes for gallery in catalog.read(connection).galleries.values()
    }
    for kind, time_ns, ids in entries:
        if kind is Kind.SUBJECT and (gallery_id := int(ids[0])) in lanes:
            pseudonym, token = bytes.fromhex(ids[1]), bytes.fromhex(ids[2]) if ids[2:] else None
            erased = templates.erase(
                connection, gallery_id, lanes[gallery_id], pseudonym, token, revision, time_ns
            )
            if erased and token is None:
                attempts.clear(connection, attempts.key_of(gallery_id, pseudonym))
        elif kind is Kind.GALLERY:
            connection.execute(
                update(galleries).where(galleries.c.id == int(ids[0])).values(name=None)
            )
        elif kind is Kind.CLIENT:
            connection.execute(
                update(clients).where(clients.c.id == ids[0]).values(state="revoked")
            )
    newest = max(entry.time_ns for entry in entries)
    connection.execute(update(deployment).values(ledger_applied_ns=newest))
