"""Runs a deployment on this machine, for `up`, `demo`, benchmarks and tests.

The servers are processes of the `veilmatch` command, so the SDK imports none of their code.
"""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from veilmatch.client import Client
from veilmatch.encryption import EncryptionName
from veilmatch_core import libraries
from veilmatch_core.errors import ConfigError, Unavailable
from veilmatch_service import folders, ports

SERVERS = ("authserver", "dbserver")
COMMAND = (sys.executable, "-m", "veilmatch_cli")
_START_SECONDS = 300  # The very first start compiles the kernels.
_STOP_SECONDS = 60


def _free_address() -> str:
    """Returns a loopback address that nothing listens on.

    A connection that we close first keeps the system from giving the port away for a minute.
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()):
            server.accept()[0].close()
        return f"127.0.0.1:{server.getsockname()[1]}"


def free_addresses(count: int) -> list[str]:
    return [_free_address() for _ in range(count)]


class LocalDeployment:
    """Starts and stops the servers whose folders lie in one folder.

    A server is named by its folder, which starts with `authserver` or `dbserver`. The servers
    stop when this process ends, however it ends. Each is started with this many `workers`.
    """

    def __init__(self, folder: Path, *, log_to_files: bool = True, workers: int = 1) -> None:
        self.folder, self.admin, self.workers = folder, folder / "admin", workers
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._log_to_files = log_to_files

    def init(self, security: int = 128, *, public_key_clients: bool = False) -> None:
        """Writes the three parties' folders, with free ports on this machine."""
        libraries.require("A deployment on this machine", "SEAL", "Numba")
        database, authentication = free_addresses(2)
        options = [
            "--db-address",
            database,
            "--auth-address",
            authentication,
            "--security",
            str(security),
        ]
        done = subprocess.run(
            [*COMMAND, "init", self.folder, *options], capture_output=True, encoding="utf-8"
        )
        if done.returncode:
            raise ConfigError(done.stderr.strip().removeprefix("Error: "))
        if public_key_clients:
            with (self.folder / "dbserver" / folders.CONFIG).open("a") as config:
                config.write("public_key_clients = true\n")

    def log(self, server: str) -> Path:
        return self.folder / f"{server}.log"

    def launch(
        self, server: str, options: Sequence[str] = (), env: Mapping[str, str] | None = None
    ) -> None:
        party = next(name for name in SERVERS if server.startswith(name))
        options = ["--workers", str(self.workers), *options]
        with ExitStack() as stack:
            log: IO[bytes] | None = (
                stack.enter_context(self.log(server).open("ab")) if self._log_to_files else None
            )
            self.processes[server] = subprocess.Popen(
                [*COMMAND, "--stop-with-stdin", "serve", party, self.folder / server, *options],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=env,
                start_new_session=True,
            )

    def require_free_ports(self) -> None:
        """Refuses a taken port, whose holder would otherwise be mistaken for a server."""
        for server in SERVERS:
            address = str(folders.read_config(self.folder / server, server).get("listen"))
            ports.take(address, self.folder / server).close()

    def start(self, *servers: str) -> None:
        """Starts these servers, or else both, and waits until the deployment is ready."""
        for server in servers or SERVERS:
            self.launch(server)
        self.wait_until_ready()

    def require_running(self) -> None:
        for server, process in self.processes.items():
            if process.poll() is not None:
                lines = (
                    self.log(server).read_text("utf-8").splitlines() if self._log_to_files else []
                )
                raise Unavailable(f"the {server} stopped. {' '.join(lines[-1:])}".strip())

    def wait_until_ready(self) -> None:
        deadline, cause = time.monotonic() + _START_SECONDS, ""
        with self.client(timeout=5) as client:
            while time.monotonic() < deadline:
                self.require_running()
                try:
                    if status := client.status():
                        return
                    cause = "; ".join(status.problems)
                except Unavailable as error:
                    cause = str(error)
                time.sleep(0.05)
        raise Unavailable(f"the servers did not become ready: {cause}")

    def client(self, timeout: float | None = None, encryption: EncryptionName = "sealed") -> Client:
        return Client.from_config(self.admin, timeout=timeout, encryption=encryption)

    def stop(self, *servers: str, kill: bool = False) -> None:
        """Stops these servers, or else all: first the database servers, which need the others."""
        for server in servers or sorted(self.processes, reverse=True):
            with self.processes.pop(server) as process:
                (process.kill if kill else process.terminate)()
                try:
                    process.wait(_STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()


@contextmanager
def temporary_deployment(
    security: int = 128, *, public_key_clients: bool = False, workers: int = 1
) -> Iterator[LocalDeployment]:
    """Gives a running deployment on free ports, and afterwards stops and deletes it."""
    with tempfile.TemporaryDirectory(prefix="veilmatch-") as folder:
        deployment = LocalDeployment(Path(folder), workers=workers)
        try:
            deployment.init(security, public_key_clients=public_key_clients)
            deployment.start()
            yield deployment
        finally:
            deployment.stop()
