import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from operations.sites import add_device, copy_server, ids, is_ready, outcome
from support import SCHEMES, again, configure, eventually, new_gallery, people
from veilmatch import Client
from veilmatch.local import free_addresses
from veilmatch_core.errors import ConfigError, Unauthenticated, Unavailable
from veilmatch_dbserver.restore import restore
from veilmatch_dbserver.storage.database import Database

SUBJECTS, FACES = ids(40), people(40)


def test_two_database_servers_see_each_others_changes(own, admin, postgres_url, tmp_path):
    configure(own.folder / "dbserver", database=postgres_url)
    address = copy_server(own, "dbserver", "dbserver-2")
    configure(shutil.copytree(own.admin, tmp_path / "admin"), dbserver=address)
    own.start("authserver", "dbserver", "dbserver-2")
    with Client.from_config(tmp_path / "admin") as other, ThreadPoolExecutor(8) as pool:
        eventually(lambda: is_ready(other))
        for scheme in SCHEMES:
            here = new_gallery(admin, scheme, max_failures=3, retry_delay=3600)
            sides = [here, there := other.gallery(here.name)]
            for side in sides:
                side.enrol("ada", FACES[-1], template_id="ab" * 16)
            assert len(here.templates("ada")) == 1 and there.identify(FACES[-1]) == ["ada"]
            here.erase("ada")
            assert there.identify(FACES[-1]) == []
            list(pool.map(type(here).enrol, sides * 6, SUBJECTS, FACES))
            for i in range(12):
                assert sides[1 - i % 2].identify(again(FACES[i])) == [SUBJECTS[i]]
            guesses = pool.map(outcome, sides * 8, SUBJECTS[:1] * 16, FACES[20:])
            assert list(guesses).count(False) == 3

        other.rotate_key()
        assert here.verify(SUBJECTS[1], again(FACES[1]))
        name, device = add_device(admin, tmp_path, "verify")
        with device:
            device.galleries()
            other.revoke_client(name)
            with pytest.raises(Unauthenticated):
                device.galleries()
    admin.backup(tmp_path / "backup")
    own.stop("dbserver")
    with pytest.raises(ConfigError, match="another database server"):
        restore(tmp_path / "backup", own.folder / "dbserver", replace=True)


@pytest.fixture
def cluster():
    """A PostgreSQL of the test's own, with careless settings: its URL, and a `pg_ctl` for it."""
    if not (programs := sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))):
        pytest.skip("Debian's PostgreSQL is not installed")
    user, [address] = "postgres" if os.getuid() == 0 else None, free_addresses(1)
    as_user = ["runuser", "-u", user, "--"] if user else []
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or os.getuid())

        def pg_ctl(*arguments):
            command = [programs[-1], "-s", "-D", folder, *arguments]
            subprocess.run([*as_user, *command], cwd=folder, check=True)

        pg_ctl("init", "-o", "-A trust -U postgres -E UTF8 --no-locale --no-sync")
        with Path(folder, "postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {address.split(':')[1]}\n"
                "unix_socket_directories = ''\nsynchronous_commit = off\nwal_writer_delay = 10s\n"
                "default_transaction_isolation = serializable\n"
            )
        pg_ctl("start")
        yield f"postgresql://postgres@{address}/postgres", pg_ctl
        if Path(folder, "postmaster.pid").exists():
            pg_ctl("stop", "-m", "immediate")


def test_a_crash_of_postgresql_loses_nothing_and_the_server_outlives_it(cluster, own, admin):
    url, pg_ctl = cluster
    with closing(Database(url, own.folder)) as database, database.writing() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
        assert connection.exec_driver_sql("SHOW transaction_isolation").scalar() == "read committed"
    configure(own.folder / "dbserver", database=url)
    own.start()
    gallery = new_gallery(admin)
    gallery.enrol("ada", FACES[0])
    pg_ctl("stop", "-m", "immediate")
    with pytest.raises(Unavailable, match="database cannot be reached"):
        gallery.verify("ada", FACES[0])
    assert not is_ready(admin)
    pg_ctl("start")
    assert gallery.verify("ada", again(FACES[0])) and admin.status()
    gallery.enrol("bob", FACES[1])
    assert gallery.identify(FACES[1]) == ["bob"]
