"""What tests in several folders need: synthetic people, the command line, and raw requests."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from forks import ForkedCommand, run_forked
from veilmatch.local import COMMAND, SERVERS, LocalDeployment, free_addresses

SCHEMES = ("ckks", "bfv", "ntru")
ENCRYPTIONS = ("sealed", "public-key")
# Synthetic strangers stay far below these, and two samples of one person far above.
THRESHOLDS = {"threshold": 0.4, "identify_threshold": 0.4}

# The command, with Ctrl-C as at a terminal even where the tests' own process ignores it. No test
# uses `preexec_fn`, `user` or `os.fork`: gRPC starts its threads again in a copy of this process,
# and they can abort that copy.
INTERRUPTIBLE_COMMAND = (
    sys.executable,
    "-c",
    "import os, signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); "
    "os.execv(sys.argv[1], sys.argv[1:])",
    *COMMAND,
)


def people(count, dim=512, seed=0):
    return np.random.default_rng(seed).standard_normal((count, dim), dtype=np.float32)


def again(embedding, cosine=0.8, seed=1):
    """Another sample of the same person, at exactly this cosine."""
    unit = embedding.astype(float) / np.linalg.norm(embedding.astype(float))
    noise = np.random.default_rng([seed, 1]).standard_normal(len(unit))
    noise -= noise @ unit * unit
    return cosine * unit + np.sqrt(1 - cosine**2) * noise / np.linalg.norm(noise)


def new_gallery(client, scheme="ckks", dim=512, **settings):
    """A gallery with a name of its own and, unless asked for, no attempt limits."""
    settings = {**THRESHOLDS, "max_failures": None, **settings}
    return client.create_gallery(f"g-{secrets.token_hex(4)}", scheme, dim, **settings)


def on_host(deployment, gallery, **changes):
    """Changes a gallery as the database server's host can, also in ways that weaken it."""
    from veilmatch_dbserver.host import update_gallery

    update_gallery(deployment.folder / "dbserver", gallery.name, **changes)


def veilmatch(*arguments, config=None, env=None, expect=0):
    """Runs the command as a user would, and checks its exit code.

    With `env`, which can change what is imported, it runs in a new interpreter, and else in a fork.
    """
    variables = {"VEILMATCH_CONFIG": str(config)} if config else {}
    if env is None:
        done = run_forked(arguments, os.environ | variables)
    else:
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            env=os.environ | variables | env,
        )
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


class ForkedDeployment(LocalDeployment):
    """A deployment that starts sooner. A server with options, `env` or workers is not forked."""

    def init(self, security=128, *, public_key_clients=False):
        database, authentication = free_addresses(2)
        addresses = ("--db-address", database, "--auth-address", authentication)
        veilmatch("init", self.folder, *addresses, "--security", security)
        if public_key_clients:
            configure(self.folder / "dbserver", public_key_clients=True)

    def launch(self, server, options=(), env=None):
        if options or env or self.workers > 1:
            super().launch(server, options, env)
            return
        party, log = next(name for name in SERVERS if server.startswith(name)), self.log(server)
        arguments = ("--stop-with-stdin", "serve", party, self.folder / server)
        self.processes[server] = ForkedCommand(arguments, os.environ, log, log)


@contextmanager
def running_deployment(security=128, *, public_key_clients=False):
    """Gives a deployment for several tests, and afterwards stops and deletes it."""
    with tempfile.TemporaryDirectory(prefix="veilmatch-") as folder:
        deployment = ForkedDeployment(Path(folder))
        try:
            deployment.init(security, public_key_clients=public_key_clients)
            deployment.start()
            yield deployment
        finally:
            deployment.stop()


@contextmanager
def frozen(site, server):
    """Stops a server with SIGSTOP for as long as the block lasts."""
    process = psutil.Process(site.processes[server].pid)
    process.suspend()
    try:  # Its threads go on until one of them takes the signal, and then none leaves the kernel.
        eventually(lambda: process.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        process.resume()


def configure(folder, **settings):
    """Sets values in a party's config file."""
    text = (folder / "config.toml").read_text()
    for name, value in settings.items():
        text = re.sub(rf"(?m)^{name} = .*\n", "", text) + f"{name} = {json.dumps(value)}\n"
    (folder / "config.toml").write_text(text)


def eventually(condition, seconds=60):
    """Waits for something that the servers do by themselves, and returns it."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(pause := min(2 * pause, 0.05))
    return result


def raw(client, method, request):
    """A request as another client program might send it, with the SDK's errors."""
    return client._connection.call(lambda stub: getattr(stub, method), request)
