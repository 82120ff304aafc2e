"""init, serve and up."""

import shlex
import shutil
import signal
import socket
import stat
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from support import (
    INTERRUPTIBLE_COMMAND,
    ForkedDeployment,
    configure,
    eventually,
    new_gallery,
    people,
    veilmatch,
)
from veilmatch.local import SERVERS, free_addresses
from veilmatch_service import folders

OWN = {"config.toml", "tls.key", "tls.pem", "authority.key"}
SERVER_AUTHORITIES = {"authserver-authority.pem", "dbserver-authority.pem"}
AUTHORITIES = {*SERVER_AUTHORITIES, "clients-authority.pem"}


def addresses():
    database, authentication = free_addresses(2)
    return ["--db-address", database, "--auth-address", authentication]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def up(*arguments):
    """The command once it is ready, and its servers."""
    with subprocess.Popen(
        [*INTERRUPTIBLE_COMMAND, "up", *arguments], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            ready = next((line for line in process.stdout if line.startswith("Ready")), None)
            assert ready, "it stopped; see its standard error"
            assert shlex.split(ready)[-1] == f"VEILMATCH_CONFIG={arguments[0] / 'admin'}"
            yield process, psutil.Process(process.pid).children()
        finally:
            process.terminate()


def test_each_folder_holds_only_what_its_party_may_have(own):
    def names(party):
        return {path.name for path in (own.folder / party).iterdir()}

    assert names("authserver") == OWN | SERVER_AUTHORITIES | {"keys"}
    assert names("dbserver") == OWN | AUTHORITIES | {"pseudonym.key", "ledger.log"}
    assert names("admin") == OWN | AUTHORITIES | {"import.key"}
    private = {p: data for p, data in contents(own.folder).items() if p.name not in AUTHORITIES}
    assert len(set(private.values())) == len(private)
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}
    assert {stat.S_IMODE(path.parent.stat().st_mode) for path in private} == {0o700}


def test_a_second_init_changes_nothing(own):
    shutil.rmtree(own.folder / "authserver")
    before = contents(own.folder)
    assert "nothing in it is overwritten" in veilmatch("init", own.folder, expect=2).stderr
    assert "authserver" in veilmatch("up", own.folder, expect=2).stderr
    assert contents(own.folder) == before


@pytest.mark.parametrize(
    "address", ["7441", "host:0", "host:65536", "::1:7441", 'a"b:1', "127.0.0.1:7442"]
)
def test_init_refuses_a_bad_address_before_it_writes(tmp_path, address):
    assert "address" in veilmatch("init", tmp_path, "--db-address", address, expect=2).stderr
    assert not any(tmp_path.iterdir())


def test_folders_made_apart_work_when_moved(tmp_path):
    made, chosen, [face] = tmp_path / "made", addresses(), people(1)
    copies = []
    for party in (*SERVERS, "admin"):
        said = veilmatch("init", made, "--only", party, "--security", 256, *chosen).stdout
        file, _, others = (
            said.splitlines()[1].removeprefix("Copy the public file ").partition(" into: ")
        )
        copies += [(file, made / other) for other in others.split(", ")]
    for file, folder in copies:
        shutil.copy(file, folder)
    for name in ("once [é] 100%?#", "twice"):
        moved = ForkedDeployment(made := made.rename(tmp_path / name))
        try:
            moved.start()
            with moved.client() as client:
                if not client.galleries():
                    new_gallery(client).enrol("ada", face)
                [info] = client.galleries()
                assert info.security == 256 and client.gallery(info.name).verify("ada", face)
        finally:
            moved.stop()


def test_a_server_that_cannot_start_names_the_cause(own):
    for server in SERVERS:
        folder = own.folder / server
        assert "folder of the client" in veilmatch("serve", server, own.admin, expect=2).stderr
        host, port = folders.split_address(folders.read_config(folder, server)["listen"])
        with socket.create_server((host, port), reuse_port=True):
            for command in (["serve", server, folder], ["up", own.folder]):
                assert f"port {port} is taken" in veilmatch(*command, expect=2).stderr
    (folder / "clients-authority.pem").write_text("damaged")
    assert "clients-authority.pem" in veilmatch("serve", server, folder, expect=2).stderr
    configure(folder, lisen="typo")
    assert "lisen" in veilmatch("serve", server, folder, expect=2).stderr


def test_up_leaves_no_process_however_it_ends(tmp_path):
    folder = tmp_path / "my deploy"
    with up(folder, *(chosen := addresses())) as (process, servers):
        second = veilmatch("up", folder, expect=2)
        assert "is taken" in second.stderr and "Ready" not in second.stdout
        assert "has its addresses" in veilmatch("up", folder, *addresses(), expect=2).stderr
        veilmatch("status", config=folder / "admin")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0 and len(servers) == 2 and all(map(has_ended, servers))
    veilmatch("status", config=folder / "admin", expect=2)
    with up(folder, *chosen) as (process, servers):
        process.terminate()
        assert process.wait() == 0 and all(map(has_ended, servers))
    with up(folder) as (process, servers):
        servers[0].kill()
        assert process.wait() == 2 and all(map(has_ended, servers))
    with up(folder) as (process, servers):
        process.kill()
        eventually(lambda: all(map(has_ended, servers)))
