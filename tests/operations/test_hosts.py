"""What a host can lack or damage: Numba's cache, FMA, a recent SQLite, and open files."""

import os
import platform
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from operations.sites import warned
from support import configure, veilmatch
from veilmatch.local import free_addresses
from veilmatch_service import folders

# The package is a stand-in, since importing the real one would compile every kernel.
ONE_KERNEL = """
import importlib.util, sys, types
import numpy as np

ring = sys.modules["veilmatch_core.ring"] = types.ModuleType("ring")
ring.__path__ = [importlib.util.find_spec("veilmatch_core").submodule_search_locations[0] + "/ring"]
from veilmatch_core.ring.simd import kernel, writes

@kernel(writes("float64", 1))
def double(values):
    values[0] *= 2

double(values := np.array([21.0]))
print(values[0], "cached" if double.stats.cache_hits else "compiled")
"""
DAMAGE = [
    ("*.nbi", lambda content: b""),
    ("*.nbc", lambda content: b""),
    ("*.nb?", lambda content: content[: len(content) // 2]),
    ("*.nbc", lambda content: content[:400] + bytes(512) + content[912:]),  # In the machine code.
]


def customised(folder, code):
    """Returns the variables with which every Python process first runs this code."""
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(folder)}


def test_a_damaged_kernel_is_compiled_and_cached_again(tmp_path):
    (script := tmp_path / "one_kernel.py").write_text(ONE_KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def start():
        return subprocess.check_output([sys.executable, script], env=environment, text=True)

    assert start() == "42.0 compiled\n"
    for pattern, damaged in DAMAGE:
        for file in (tmp_path / "cache").rglob(pattern):
            file.write_bytes(damaged(file.read_bytes()))
        assert start() == "42.0 compiled\n"
    assert start() == "42.0 cached\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors always have FMA")
def test_a_processor_without_fma_is_named_in_the_logs_and_in_status(own, tmp_path):
    """Only the check is misled, so that the kernels need not be compiled for another processor."""
    misled = "from veilmatch_core.ring import simd; simd.FEATURES -= {'+fma', '+fma4'}"
    for server in ("authserver", "dbserver"):
        own.launch(server, env=os.environ | customised(tmp_path, misled))
    own.wait_until_ready()
    with own.client() as admin:
        assert warned(admin, "no FMA")
    assert all("no FMA" in own.log(server).read_text() for server in own.processes)


def test_an_old_sqlite_is_named_at_the_start(own, tmp_path):
    old = "import sqlite3 as s; s.sqlite_version, s.sqlite_version_info = '3.34.1', (3, 34, 1)"
    done = veilmatch(
        "serve", "dbserver", own.folder / "dbserver", env=customised(tmp_path, old), expect=2
    )
    assert "SQLite 3.34.1, and veilmatch needs 3.35" in done.stderr


def test_silent_callers_neither_use_up_a_servers_files_nor_stay(own, tmp_path):
    few = "import resource as r; n = r.RLIMIT_NOFILE; r.setrlimit(n, (128, r.getrlimit(n)[1]))"
    configure(own.folder / "dbserver", metrics=free_addresses(1)[0])
    own.launch("authserver")
    own.launch("dbserver", env=os.environ | customised(tmp_path, few))
    own.wait_until_ready()
    config = folders.read_config(own.folder / "dbserver", "dbserver")
    with ExitStack() as stack:
        silent = [
            stack.enter_context(socket.create_connection(folders.split_address(address), 60))
            for address in [config["listen"]] * 200 + [config["metrics"]]
        ]
        assert psutil.Process(own.processes["dbserver"].pid).rlimit(psutil.RLIMIT_NOFILE)[0] > 128
        veilmatch("status", config=own.admin)
        for connection in silent:
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""
    assert "Traceback" not in own.log("dbserver").read_text()
