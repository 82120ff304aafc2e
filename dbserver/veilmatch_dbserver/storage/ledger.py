"""Erasures and revocations, in a file outside the database, so that a restore cannot undo them.

After the first line, each line is a kind, a time, random ids or keyed pseudonyms, the CRC-32 of
all that, and a full stop.
"""

import os
import re
import zlib
from collections import defaultdict
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, update

from veilmatch_core.errors import ConfigError, StorageError
from veilmatch_dbserver.folder import LEDGER_HEADER
from veilmatch_dbserver.storage import (
    attempts,
    audit,
    catalog,
    revisions,
    signing_keys,
    templates,
    tombstones,
)
from veilmatch_dbserver.storage.schema import clients, deployment, galleries


class Kind(StrEnum):
    SUBJECT = "subject"  # The gallery's id and the pseudonym, then perhaps one template's id.
    GALLERY = "gallery"
    CLIENT = "client"
    KEY = "key"
    SIGNER = "signer"  # A signing key that was retired.


class Entry(NamedTuple):
    kind: Kind
    time_ns: int
    ids: list[str]


_ACTIONS = {  # As the audit log names them.
    Kind.SUBJECT: "erase",
    Kind.GALLERY: "delete gallery",
    Kind.CLIENT: "revoke client",
    Kind.KEY: "rotate key",
    Kind.SIGNER: "renew signing key",
}
_NUMBER, _ID = r"(?:\d{1,18}|[1-8]\d{18})", "[0-9a-f]{32}"
_ENTRY = re.compile(
    rf"subject {_NUMBER} {_NUMBER} {_ID}( {_ID})?"
    rf"|gallery {_NUMBER} {_NUMBER}|(client|key|signer) {_NUMBER} {_ID}"
)
_CUT_SHORT = re.compile(r"[a-z]*( [0-9a-f]*)*+")  # By a crash, so that it was never acknowledged.
_AT_ONCE = 2000


def _line(entry: str) -> str:
    return f"{entry} {zlib.crc32(entry.encode()):08x}."


def subject_ids(gallery_id: int, pseudonym: bytes, token: bytes | None = None) -> str:
    """Returns the ids of an entry for an erased subject or, with a token, for one template."""
    return f"{gallery_id} {pseudonym.hex()}" + (f" {token.hex()}" if token else "")


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path

    def record(
        self, connection: Connection, kind: Kind, *entries: int | str, at_least_ns: int = 0
    ) -> None:
        """Adds entries of one kind, each given by its id or its `subject_ids`, with one sync.

        Call it last in the transaction that makes the change, so that they are on disk first.
        """
        now = max(revisions.now_ns(connection), at_least_ns)
        connection.execute(update(deployment).values(ledger_applied_ns=now))
        lines = (_line(f"{kind} {now} {ids}") for ids in entries)
        self._append("".join(f"\n{line}" for line in lines))

    def require_writable(self) -> None:
        """Raises StorageError if the ledger is lost, or may not be written."""
        self._append("")

    def _append(self, text: str) -> None:
        try:
            with open(self.path, "ab", opener=_existing) as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise StorageError(f"the ledger cannot be written: {error.strerror}") from None

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError as error:
            raise ConfigError(f"cannot read the ledger {self.path}: {error.strerror}") from None

    def holds(self, kind: Kind, ids: str, *, at_least_ns: int) -> bool:
        """Returns whether a whole line has this entry, at this time or a later one."""
        line = rf"\n{kind} (\d+) {ids} [0-9a-f]{{8}}\."
        return any(int(when) >= at_least_ns for when in re.findall(line.encode(), self._read()))

    def entries(self) -> list[Entry]:
        # A power cut can leave zeros in place of the line that was being added.
        header, *lines = (line.rstrip(b"\0") for line in self._read().split(b"\n"))
        if header != LEDGER_HEADER:
            raise ConfigError(f"{self.path} is not a veilmatch ledger of format 1")
        entries = []
        for number, line in enumerate((line.decode("latin-1") for line in lines), start=2):
            entry = line.rpartition(" ")[0]
            if _ENTRY.fullmatch(entry) and line == _line(entry):
                kind, when, *ids = entry.split()
                entries.append(Entry(Kind(kind), int(when), ids))
            elif not _CUT_SHORT.fullmatch(line):
                raise ConfigError(
                    f"line {number} of the ledger {self.path} is damaged. Put a copy back, or "
                    "delete the line: a restore can then undo what it recorded"
                )
        return entries


def _existing(name: str, flags: int) -> int:
    """Opens a file only if it exists, so that a lost ledger is not begun again in silence."""
    return os.open(name, flags & ~os.O_CREAT)


def _without_absent_subjects(connection: Connection, entries: list[Entry]) -> list[Entry]:
    """Leaves out the subjects who are not in the database, which as a rule is all of them."""
    erased = defaultdict(set)
    for kind, _, ids in entries:
        if kind is Kind.SUBJECT:
            erased[int(ids[0])].add(bytes.fromhex(ids[1]))
    present = {
        pseudonym.hex()
        for gallery_id, subjects in ((key, list(value)) for key, value in erased.items())
        for start in range(0, len(subjects), _AT_ONCE)
        for pseudonym in templates.counts(
            connection, gallery_id, subjects[start : start + _AT_ONCE]
        )
    }
    return [e for e in entries if e.kind is not Kind.SUBJECT or e.ids[1] in present]


def _audit(connection: Connection, entries: list[Entry], held: catalog.Catalog) -> None:
    """Gives an audit event to each of these entries, whose own events were lost."""
    names = {str(gallery.id): gallery.name for gallery in held.galleries.values()}
    for time_ns, kind, ids in sorted({(e.time_ns, e.kind, tuple(e.ids)) for e in entries}):
        event = audit.Event(audit.HOST, _ACTIONS[kind], names.get(ids[0], ""))
        event.subject, event.outcome = ids[1] if ids[1:] else "", "from the ledger"
        if client := held.clients.get(ids[0]):
            event.action += f" {client.name}"
        audit.record(connection, event, at_ns=time_ns)


def apply(connection: Connection, entries: list[Entry], audited_until_ns: int = 0) -> None:
    """Erases and revokes again. A subject who was enrolled anew after an erasure stays.

    Entries that are later than the database's last, and than `audited_until_ns`, get audit events.
    """
    if not entries:
        return
    revision, held = revisions.change_catalog(connection), catalog.read(connection)
    audited_until_ns = max(audited_until_ns, revisions.ledger_time_ns(connection))
    _audit(connection, [entry for entry in entries if entry.time_ns > audited_until_ns], held)
    lanes = {gallery.id: gallery.scheme.lanes for gallery in held.galleries.values()}
    marks = [
        mark
        for kind, _, ids in entries
        if kind is Kind.SUBJECT and int(ids[0]) in lanes
        for mark in tombstones.marks_of(
            int(ids[0]), bytes.fromhex(ids[1]), map(bytes.fromhex, ids[2:])
        )
    ]
    for kind, time_ns, ids in _without_absent_subjects(connection, entries):
        if kind is Kind.SUBJECT and (gallery_id := int(ids[0])) in lanes:
            pseudonym, token = bytes.fromhex(ids[1]), bytes.fromhex(ids[2]) if ids[2:] else None
            gone = set(templates.tokens_of(connection, gallery_id, pseudonym))
            erased = templates.erase(
                connection, gallery_id, lanes[gallery_id], pseudonym, token, revision, time_ns
            )
            gone.difference_update(templates.tokens_of(connection, gallery_id, pseudonym))
            marks += tombstones.marks_of(gallery_id, pseudonym, gone)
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
        elif kind is Kind.SIGNER:
            missed = time_ns > revisions.ledger_time_ns(connection)
            signing_keys.drop_current(connection, only_id=None if missed else ids[0])
    tombstones.add(connection, marks)
    newest = max(revisions.ledger_time_ns(connection), *(entry.time_ns for entry in entries))
    connection.execute(update(deployment).values(ledger_applied_ns=newest))
