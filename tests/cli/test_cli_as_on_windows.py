"""The client's commands and the gateway, in processes that are refused what Windows refuses."""

import json
import os

import httpx
import numpy as np
import pytest

from support import new_gallery, people, veilmatch
from veilmatch_bench.timing.gateway import running_gateway

# Only veilmatch's own modules are told that this is Windows, since the libraries are Linux's.
AS_ON_WINDOWS = """
import builtins, mimetypes, os, sys

class WindowsSys:
    platform = "win32"
    __getattr__ = staticmethod(lambda name: getattr(sys, name))

def import_as_on_windows(name, importer=None, *rest, real=builtins.__import__, **options):
    if (importer or {}).get("__name__", "").startswith("veilmatch"):
        if name in ("fcntl", "resource", "pwd", "grp", "termios"):
            raise ModuleNotFoundError(name)
        if name == "sys":
            return WindowsSys()
    return real(name, importer, *rest, **options)

def refuse(event, arguments):
    ours = event in ("open", "os.link") and "veilmatch" in sys._getframe(1).f_globals["__name__"]
    if ours and (event == "os.link" or os.path.isdir(arguments[0])):
        raise PermissionError(13, "Permission denied", arguments[0])

builtins.__import__ = import_as_on_windows
sys.addaudithook(refuse)
mimetypes.add_type("text/plain", ".js")  # As some programs leave it in the registry.
"""


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    (folder / "sitecustomize.py").write_text(AS_ON_WINDOWS)
    return os.environ | {"PYTHONPATH": str(folder), "PYTHONIOENCODING": "cp1252"}


def test_the_clients_commands_work(deployment, client, windows, tmp_path):
    def run(*arguments, config=deployment.admin, expect=0):
        return veilmatch(*arguments, config=config, env=windows, expect=expect)

    name, door, ids = new_gallery(client).name, tmp_path / "door", ["Zoë", "李"]
    np.savez(staff := tmp_path / "staff.npz", embeddings=people(2), subjects=ids)
    run("clients", "add", name, door, "--role", f"enrol:{name}")
    run("renew", door)
    run("import", name, staff)
    assert json.loads(run("subjects", name, "--json", config=door).stdout)["subjects"] == ids
    run("backup", tmp_path / "backup")
    run("gateway", "token", "add", "app", "--role", "verify", config=door)
    run("gateway", "token", "revoke", "app", config=door)
    run("init", tmp_path / "deploy", "--only", "admin")
    assert "WSL" in run("serve", "dbserver", deployment.folder / "dbserver", expect=2).stderr


def test_the_gateway_works(deployment, windows):
    with (
        running_gateway(deployment.admin, env=windows) as gateway,
        httpx.Client(base_url=gateway.url, trust_env=False) as http,
    ):
        status = http.get("/v1/status", headers={"Authorization": f"Bearer {gateway.token}"})
        assert status.json()["ready"]
        assert http.get("/static/console.js").headers["Content-Type"].startswith("text/javascript")
