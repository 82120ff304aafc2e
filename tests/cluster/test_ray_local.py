"""`--ray local`, and what is refused before Ray is started."""

import ipaddress
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from cluster.nodes import is_gone, workers_under
from support import again, eventually, new_gallery, people
from veilmatch_core.errors import (
    ConfigError,
    DuplicateFace,
    InvalidArgument,
    MissingExtra,
    Unavailable,
)
from veilmatch_dbserver.cluster.runtime import connected

pytest.importorskip("ray")


def is_loopback(endpoint):
    return ipaddress.ip_address(endpoint.ip.removeprefix("::ffff:")).is_loopback


def test_a_local_cluster_keeps_to_itself_and_ends_with_the_server(own):
    stale = own.folder / "dbserver" / "cache" / "gallery-1"
    stale.mkdir(parents=True)
    own.launch("authserver")
    own.launch("dbserver", ["--ray", "local"], os.environ | {"PGPASSWORD": "the server's"})
    own.wait_until_ready()
    assert not stale.exists()
    server, rows = psutil.Process(own.processes["dbserver"].pid), people(40)
    with own.client() as client:
        gallery = new_gallery(client)
        gallery.enrol_many(range(40), rows)
        assert gallery.identify(again(rows[7])) == ["7"]
        eventually(lambda: sorted(s.templates for s in client.status().shards) == [0, 40])
        copied = new_gallery(client)
        copied.enrol_many(range(17), rows[[*range(16), 7]])
        assert copied.duplicates() == [("16", "7")]
        assert copied.identify_many(rows[[3, 30, 5]]) == [["3"], [], ["5"]]
        with pytest.raises(DuplicateFace) as refusal:
            copied.enrol("ada", again(rows[3]), unique=True)
        assert refusal.value.subjects == ["3"]

        children = server.children(recursive=True)
        sockets = [each for p in (server, *children) for each in p.net_connections("inet")]
        assert sum(each.status == psutil.CONN_LISTEN for each in sockets) > 4
        assert all(is_loopback(end) for each in sockets for end in (each.laddr, each.raddr) if end)
        [raylet] = [child for child in children if child.name() == "raylet"]
        inherited = raylet.environ()
        assert "PGPASSWORD" not in inherited
        assert (inherited["RAY_USAGE_STATS_ENABLED"], inherited["RAY_AUTH_MODE"]) == ("0", "token")

        def finds_again():
            try:
                assert gallery.identify(again(rows[7])) == ["7"]
            except Unavailable:
                return False
            return True

        for worker in workers_under(server):
            worker.kill()
        eventually(finds_again)
    children = server.children(recursive=True)
    own.stop("dbserver")
    eventually(lambda: all(map(is_gone, children)))
    assert not Path(inherited["RAY_TMPDIR"]).exists()
    assert "Traceback" not in own.log("dbserver").read_text()


def test_without_the_option_ray_is_not_imported():
    check = "import sys, veilmatch_dbserver.assembly; sys.exit('ray' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize(
    ("environment", "lacking"),
    [
        ({}, "RAY_USE_TLS=1"),
        ({"RAY_AUTH_MODE": "disabled", "RAY_USE_TLS": "1"}, "RAY_AUTH_MODE=token"),
        ({"RAY_USE_TLS": "1", "RAY_TLS_CA_CERT": __file__}, "set RAY_TLS_SERVER_CERT, "),
    ],
)
def test_an_unprotected_cluster_is_not_joined(monkeypatch, environment, lacking):
    monkeypatch.setattr(os, "environ", dict(environment))
    with pytest.raises(ConfigError, match=lacking), connected("127.0.0.1:1", insecure=False):
        pass


def test_an_address_has_a_port():
    with pytest.raises(InvalidArgument), connected("locl", insecure=False):
        pass


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(MissingExtra, match="'ray' extra"), connected("local", insecure=False):
        pass
