"""The loss of each party's folder, mended by the very commands that docs/operations.md gives."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url

from cluster.nodes import worker_role
from operations.sites import add_device
from support import ForkedDeployment, configure, new_gallery, people, veilmatch
from veilmatch import Client
from veilmatch_core.errors import Unauthenticated
from veilmatch_service import folders

PAGE = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
LOSSES = {
    "authserver": "The authentication server's host is lost",
    "dbserver": "The database server's host is lost",
    "admin": "The administrator's folder is lost",
}
ADA, BOB = people(2)


def follow(heading, site):
    """Runs the commands under this heading of the page, beside the deployment's folder."""
    commands = re.search(rf"(?s)### {heading}\n.*?```sh\n(.*?)```", PAGE)[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-ec", commands.replace("DIR", site.folder.name)],
        cwd=site.folder.parent,
        env=os.environ | {"PATH": path, "VEILMATCH_PASSPHRASE": "correct horse battery"},
        stdin=subprocess.DEVNULL,
        check=True,
    )


def recover(party, site, saved, *options, expect=0):
    return veilmatch(
        "recover", party, site.folder / party, "--from", saved, *options, expect=expect
    )


def test_the_pages_steps_bring_back_each_lost_folder(own, tmp_path):
    own.start()
    with own.client() as admin:
        staff = new_gallery(admin)
        staff.enrol("ada", ADA), staff.enrol("bob", BOB)
        _, door = add_device(admin, tmp_path, "verify")
        follow("What to keep", own)
        staff.erase("bob")
    shutil.copy(own.folder / "dbserver" / "ledger.log", tmp_path / "SAVED" / "dbserver")
    old_admin = shutil.copytree(own.admin, tmp_path / "old admin")
    with door:
        for party, heading in LOSSES.items():
            if is_server := party != "admin":
                own.stop(party, kill=True)
            shutil.rmtree(own.folder / party)
            follow(heading, own)
            if is_server:
                own.start(party)
            assert door.gallery(staff.name).verify("ada", ADA)
    with own.client() as admin, add_device(admin, tmp_path, "verify")[1] as new_door:
        assert new_door.gallery(staff.name).verify("ada", ADA)
        assert list(admin.gallery(staff.name).subjects()) == ["ada"]
    with Client.from_config(old_admin) as lost, pytest.raises(Unauthenticated, match="revoked"):
        lost.galleries()


def test_the_authorities_keys_are_enough_when_all_hosts_are_lost(own, tmp_path):
    """A client folder from before still trusts, and is trusted by, the authorities made anew."""
    database = folders.read_config(own.admin, "client")["dbserver"]
    authentication = folders.read_config(own.folder / "authserver", "authserver")["listen"]
    new, addresses = tmp_path / "new", ["--db-address", database, "--auth-address", authentication]
    site, steps = ForkedDeployment(new), ""
    for party in LOSSES:
        (saved := tmp_path / party).mkdir()
        for file in (own.folder / party).iterdir():
            if file.name in ("authority.key", "ledger.log", "pseudonym.key"):
                shutil.copy(file, saved)
        steps += recover(party, site, saved, *addresses).stdout
    for name, party, folder in re.findall(r"public file (\S+) from the (\w+) into (.+)", steps):
        shutil.copy(new / party / name, folder)
    shutil.copytree(own.folder / "authserver" / "keys", new / "authserver" / "keys")
    try:
        site.start()
        with own.client() as old:
            (staff := new_gallery(old)).enrol("ada", ADA)
            assert staff.verify("ada", ADA)
    finally:
        site.stop()


def test_wrong_or_missing_files_are_named_and_nothing_is_written(own, tmp_path):
    site, saved = ForkedDeployment(tmp_path / "new"), own.folder / "dbserver"

    def refusal(party, saved, *options):
        message = recover(party, site, saved, *options, expect=2).stderr
        assert not list(site.folder.glob("*/*"))
        return message

    assert "is overwritten" in recover("dbserver", own, saved, expect=2).stderr
    assert "holds no authority.key" in refusal("dbserver", tmp_path)
    assert "has its addresses" in refusal("dbserver", saved, "--db-address", "db.test:1")
    (own.admin / "config.toml").unlink()
    assert "holds the key of the admin" in refusal("dbserver", own.admin)
    (saved / "ledger.log").unlink()
    assert "holds no ledger.log" in refusal("dbserver", saved)
    recover("dbserver", site, saved, "--ledger-lost")
    assert folders.read(site.folder / "dbserver", "pseudonym.key") == folders.read(
        saved, "pseudonym.key"
    )


def test_a_ledger_that_survived_on_its_own_disk_is_kept(own, tmp_path):
    (ledger := tmp_path / "ledger.log").write_text("newer than the copy")
    configure(own.folder / "dbserver", ledger=str(ledger))
    recover("dbserver", ForkedDeployment(tmp_path / "new"), own.folder / "dbserver")
    assert ledger.read_text() == "newer than the copy"


def test_a_restore_keeps_what_other_roles_were_granted(own, postgres_url, tmp_path):
    configure(own.folder / "dbserver", database=postgres_url)
    own.start()
    with own.client() as admin:
        new_gallery(admin).enrol("ada", ADA)
        admin.backup(tmp_path / "backup")
    own.stop()
    with worker_role(postgres_url) as url, psycopg.connect(url, autocommit=True) as worker:
        with psycopg.connect(postgres_url, autocommit=True) as owner:
            owner.execute(f"GRANT SELECT (action) ON audit TO {make_url(url).username}")
        veilmatch("restore", tmp_path / "backup", own.folder / "dbserver", "--replace")
        for allowed in ("TABLE pages", "TABLE ciphertexts", "SELECT action FROM audit"):
            assert worker.execute(allowed).fetchall()
        for refused in ("TABLE names", "TABLE audit"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                worker.execute(refused)
