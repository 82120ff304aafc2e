"""The schema, and seeded damage to key files, backups and the ledger."""

import hashlib
import random
import resource
import struct
from contextlib import closing, suppress

import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from operations.sites import LONG, database_of, secret_keys
from support import configure, new_gallery, people, running_deployment
from veilmatch_authserver.keys import files
from veilmatch_core.errors import ConfigError, InvalidFile, VeilmatchError
from veilmatch_dbserver.folder import LEDGER_HEADER
from veilmatch_dbserver.restore import restore
from veilmatch_dbserver.storage import schema
from veilmatch_dbserver.storage.database import Database
from veilmatch_dbserver.storage.ledger import Ledger
from veilmatch_dbserver.storage.migrating import migrate
from veilmatch_proto.v1.stored_pb2 import BackupRows, BackupValue

pytestmark = pytest.mark.timeout(3600 if LONG else 300)

FORGED_BACKUPS = {"sqlite": 1000 if LONG else 40, "postgres": 100 if LONG else 12}


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_migrations_give_the_schema_and_a_later_one_is_refused(kind, request, tmp_path):
    url = "sqlite:///db" if kind == "sqlite" else request.getfixturevalue("postgres_url")
    with closing(Database(url, tmp_path)) as database, database.writing() as connection:
        migrate(connection)
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
        with pytest.raises(ConfigError, match="later release"):
            migrate(connection)


@pytest.fixture(scope="module")
def used():
    """A stopped deployment with a backup, and an entry of each kind in its ledger."""
    with running_deployment() as site:
        with site.client() as admin:
            admin.rotate_key()
            gallery = new_gallery(admin, "ntru", dim=64, max_failures=5)
            gallery.enrol_many(["ada", "bob", "cy"], people(3, 64))
            gallery.verify("bob", people(1, 64))
            gallery.erase("cy", *gallery.templates("cy"))
            admin.add_client("door", site.folder / "door", "verify")
            admin.backup(site.folder / "backup")
            gallery.erase("ada")
            admin.revoke_client("door")
            admin.delete_gallery(new_gallery(admin).name)
        site.stop()
        yield site


@pytest.fixture
def chance(used):
    """Seeded randomness, for a test that may take 1 GB more memory and no more."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    limit = psutil.Process().memory_info().vms + (1 << 30)
    resource.setrlimit(resource.RLIMIT_AS, (limit, before[1]))
    yield random.Random(0)
    resource.setrlimit(resource.RLIMIT_AS, before)


def mutated(chance, content):
    """Changes are likelier near the ends, where the structure is."""
    at = int(len(content) * chance.random() ** chance.choice([1, 8]))
    at = chance.choice([at, len(content) - 1 - at])
    head, tail = content[:at], content[at:]
    return chance.choice(
        [
            head,
            head + bytes([tail[0] ^ 1 << chance.randrange(8)]) + tail[1:],
            head + tail[chance.randint(1, 40) :],
            head + chance.randbytes(chance.randint(1, 9)) + tail,
            head + b"\xff" * 9 + tail[9:],
        ]
    )


def test_a_damaged_key_file_is_refused(used, chance):
    keys = secret_keys(used)
    plain, protected = files.to_file(keys, None), files.to_file(keys, "correct horse")
    first_line, refused = plain[: plain.index(b"\n") + 1], 0
    for _ in range(100):
        with pytest.raises(InvalidFile):
            files.from_file(mutated(chance, plain), None, "it")
        body = mutated(chance, plain[len(first_line) + 32 :])
        try:
            files.from_file(first_line + hashlib.sha256(body).digest() + body, None, "it")
        except InvalidFile:
            refused += 1
    assert refused > 50
    for content in (
        protected[:36],
        protected[:55],
        *(mutated(chance, protected) for _ in range(2)),
    ):
        with pytest.raises(InvalidFile):
            files.from_file(content, "correct horse", "it")


def test_a_ledger_survives_a_crash_and_never_gives_a_false_entry(used, chance, tmp_path):
    original, ledger = Ledger(used.folder / "dbserver" / "ledger.log"), Ledger(tmp_path / "ledger")
    content, entries = original.path.read_bytes(), original.entries()
    assert len(entries) == 5
    last_line = content[content.rindex(b"\n") :]
    for cut in range(len(LEDGER_HEADER), len(content)):
        for zeros in (b"", bytes(70)):
            ledger.path.write_bytes(content[:cut] + zeros + last_line)
            assert ledger.entries() == [*entries[: content[:cut].count(b".")], entries[-1]]
    for _ in range(2000):
        ledger.path.write_bytes(mutated(chance, content))
        with suppress(ConfigError):
            assert all(entry in entries for entry in ledger.entries())


def with_odd_value(chance, body):
    """A backup's frames, with one cell replaced by another of some type."""
    first_line, _, rest = body.partition(b"\n")
    frames = []
    while rest:
        end = 4 + int.from_bytes(rest[:4], "little")
        frames.append(rest[4:end])
        rest = rest[end:]
    i = chance.randrange(1, len(frames))
    rows = BackupRows.FromString(frames[i])
    odd = {
        "integer": [-1, 0, 2**63 - 1],
        "real": [float("nan")],
        "text": ["", "\0", "[]", "[1]", "{}", '{"threshold": "x"}', "[" * 100_000],
        "blob": [b"", b"\xff"],
    }
    cell = chance.choice(rows.values)
    field = cell.WhichOneof("value") or "text"
    cell.CopyFrom(BackupValue(**{field: chance.choice([*odd[field], None])}))
    frames[i] = rows.SerializeToString()
    return first_line + b"\n" + b"".join(struct.pack("<I", len(f)) + f for f in frames)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_damaged_backup_is_refused_and_changes_nothing(used, chance, kind, request, tmp_path):
    folder, good, bad = used.folder / "dbserver", used.folder / "backup", tmp_path / "bad"
    url = "sqlite:///other/db" if kind == "sqlite" else request.getfixturevalue("postgres_url")
    configure(folder, database=url)
    restore(good, folder)
    content, refused = good.read_bytes(), 0

    def rows():
        with database_of(used) as database, database.reading() as connection:
            return [set(connection.execute(t.select())) for t in schema.metadata.sorted_tables]

    for _ in range(200):
        bad.write_bytes(mutated(chance, content))
        with pytest.raises(InvalidFile):
            restore(bad, folder, replace=True)
    for turn in range(FORGED_BACKUPS[kind]):
        body, before = (mutated, with_odd_value)[turn % 2](chance, content[:-32]), rows()
        bad.write_bytes(body + hashlib.sha256(body).digest())
        try:
            restore(bad, folder, replace=True)
        except VeilmatchError:
            refused += 1
            assert rows() == before
    assert refused > FORGED_BACKUPS[kind] // 4
