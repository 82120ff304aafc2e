import os
import shutil
from pathlib import Path

import pytest

from operations.sites import add_device, found_in_files, fragments, secret_keys, warned
from support import ForkedDeployment, again, new_gallery, people, veilmatch
from veilmatch import Client
from veilmatch.local import SERVERS, free_addresses
from veilmatch_core.errors import StorageError
from veilmatch_service.certificates import Authority
from veilmatch_service.folders import Role

[FACE] = people(1)
EXPORT = {"VEILMATCH_PASSPHRASE": "correct horse"}
STORE = {"VEILMATCH_KEY_PASSPHRASE": "battery staple"}


def test_an_export_brings_a_lost_key_back_and_a_passphrase_guards_it(own, admin, tmp_path):
    own.start()
    gallery, folder, export = new_gallery(admin), own.folder / "authserver", tmp_path / "out" / "k"
    gallery.enrol("ada", FACE)
    export.parent.mkdir()
    secret = fragments(secret_keys(own)[0].ring.words.tobytes())
    assert found_in_files(folder, secret)
    veilmatch("keys", "export", folder, export, env=EXPORT)
    assert export.stat().st_mode & 0o777 == 0o600 and not found_in_files(export.parent, secret)

    shutil.copy(*folder.glob("keys/*"), folder / "keys" / "spare.key")  # It is protected too.
    veilmatch("keys", "protect", folder, env={"VEILMATCH_PASSPHRASE": "battery staple"})
    assert not found_in_files(folder, secret)
    with pytest.raises(StorageError, match="restarts"):  # It would store the next key bare.
        admin.rotate_key()
    own.stop("authserver")
    assert "passphrase" in veilmatch("serve", "authserver", folder, expect=2).stderr

    shutil.rmtree(folder / "keys")
    wrong = {"VEILMATCH_PASSPHRASE": "wrong horse"}
    assert "is wrong" in veilmatch("keys", "import", folder, export, env=wrong, expect=2).stderr
    veilmatch("keys", "import", folder, export, env=EXPORT | STORE)
    assert not found_in_files(folder, secret)
    own.launch("authserver", env=os.environ | STORE)
    own.wait_until_ready()
    new = admin.rotate_key().new_key_id
    assert gallery.verify("ada", again(FACE))
    [stored] = (folder / "keys").iterdir()
    assert stored.stem == new and b"protected" in stored.read_bytes()[:40]

    veilmatch("keys", "import", folder, export, env=EXPORT | STORE)
    assert warned(admin, "which no template needs")


def test_each_party_makes_its_own_secrets_and_certificates_are_renewed(tmp_path):
    site, (database, authentication) = ForkedDeployment(tmp_path / "site"), free_addresses(2)
    addresses, copies = ("--db-address", database, "--auth-address", authentication), []
    for party in (*SERVERS, "admin"):
        said = veilmatch("init", site.folder, "--only", party, *addresses).stdout
        assert ("keys export" in said) == (party == "authserver")
        copies += [line for line in said.splitlines() if line.startswith("Copy the public file")]
    for line in copies:
        source, targets = line.removeprefix("Copy the public file ").split(" into: ")
        for target in targets.split(", "):
            assert b"PRIVATE" not in Path(shutil.copy(source, site.folder / target)).read_bytes()
    for server in SERVERS:
        Authority.load(site.folder / server, Role(server)).renew(site.folder / server, days=9)
    try:
        site.start()
        with site.client() as admin:
            name, device = add_device(admin, tmp_path, "verify")
            device.close()
            Authority.load(site.admin, Role.ADMIN).renew(tmp_path / name, days=9)
            with Client.from_config(tmp_path / name) as device:
                assert len(warned(device, "expires")) == 3
            assert veilmatch("status", config=site.admin).stdout.count("veilmatch renew") == 2
            site.stop()
            for folder in (*(site.folder / server for server in SERVERS), tmp_path / name):
                veilmatch("renew", folder, config=site.admin)
            site.start()
            with Client.from_config(tmp_path / name) as device:
                assert device.status() and not warned(device, "expires")
    finally:
        site.stop()
