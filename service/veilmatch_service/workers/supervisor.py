"""The main process of a server with workers: it holds the port, and starts and replaces them."""

import os
import pickle
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from veilmatch_core.errors import ConfigError
from veilmatch_service import ports
from veilmatch_service.observability import READY, forget_gauges, log, serve_metrics, watch_workers
from veilmatch_service.serving import GRACE_SECONDS, Process, Service
from veilmatch_service.settings import ServerSettings
from veilmatch_service.shared import MAIN, SharedState
from veilmatch_service.workers import relay, worker
from veilmatch_service.workers.worker import Job

_RETRY_SECONDS = 2  # A worker that cannot start is not tried more often than this.
_STOP_SECONDS = GRACE_SECONDS + 5


class Supervisor(Process):
    """Has `count` workers do the `work`. It takes its port at once, and serves none of it."""

    def __init__(
        self,
        folder: Path,
        settings: ServerSettings,
        service: Service,
        count: int,
        work: Callable[[Job], None],
    ) -> None:
        if sys.platform != "linux":  # No other system spreads one port's connections.
            raise ConfigError("only a server on Linux can have several workers")
        super().__init__(folder, settings, service)
        self._port = _reserve_port(settings.listen, folder)
        self._shared_file = SharedState.create_file(count)
        self.shared = SharedState.in_file(self._shared_file, MAIN)
        self._work, self._relay = work, relay.Endpoint()
        self._running: dict[int, subprocess.Popen[bytes]] = {}
        self._next_start = dict.fromkeys(range(1, count + 1), 0.0)  # For each worker's number.
        self._environment, self._counts = dict(os.environ), folder.absolute() / "worker-metrics"
        if settings.metrics:
            serve_metrics(settings.metrics)

    def worker_ids(self) -> list[int]:
        return [process.pid for process in list(self._running.values())]

    def run(self, servicer: object | None = None) -> None:
        """Keeps the workers running until SIGTERM or SIGINT, then lets their calls finish.

        The servicer answers the calls that they relay.
        """
        settings = self._settings
        self._finish_loading()
        with self._port, ExitStack() as stack:
            if settings.metrics:
                self._gather_metrics(stack)
            if servicer is not None:
                where = (self._folder, self._relay)
                stack.callback(
                    relay.listen(*where, self._service, servicer, settings.max_calls).stop
                )
            stack.callback(self._stop_workers)
            self._look_after_workers()
            while self._goes_on():
                self._look_after_workers()
            log.info("stopping")
            READY.set(False)

    def _gather_metrics(self, stack: ExitStack) -> None:
        counts = self._counts
        shutil.rmtree(counts, ignore_errors=True)  # A server that was killed has left its own.
        counts.mkdir(0o700)
        stack.callback(shutil.rmtree, counts, ignore_errors=True)
        self._environment |= watch_workers(counts, self.shared.serving_workers)

    def _look_after_workers(self) -> None:
        for number, process in list(self._running.items()):
            if (code := process.poll()) is not None:
                del self._running[number]
                self.shared.clear(number)
                forget_gauges(self._counts, process.pid)
                if code > 0 and not self.shared.is_serving(MAIN):
                    raise ConfigError(f"worker {number} could not start; its log says why")
                log.warning("a worker has ended, and is replaced", worker=number, exit_code=code)
        for number, due in self._next_start.items():
            if number not in self._running and time.monotonic() >= due:
                self._next_start[number] = time.monotonic() + _RETRY_SECONDS
                self._start(number)
        have_loaded = self.shared.serving_workers() == self.shared.workers
        if have_loaded and not self.shared.is_serving(MAIN):
            self.shared.begin_serving()
            self._announce(workers=self.shared.workers)
        READY.set(self.shared.is_serving(MAIN) and self.shared.is_ready())

    def _start(self, number: int) -> None:
        """It must run on the main thread: a worker is killed when the thread that made it ends."""
        ours = (os.getpid(), self._shared_file, self._relay)
        job = Job(self._work, self._folder, self._settings, number, *ours)
        try:
            process = self._running[number] = subprocess.Popen(
                worker.COMMAND,
                stdin=subprocess.PIPE,
                env=self._environment,
                pass_fds=[self._shared_file],
            )
            assert process.stdin is not None
            with process.stdin as pipe:
                pickle.dump(job, pipe)
        except OSError as error:  # Such as a lack of memory, which the other workers may outlast.
            log.error("a worker cannot run", worker=number, cause=error.strerror)

    def _stop_workers(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        for process in self._running.values():
            process.terminate()
        for process in self._running.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
            process.kill()
            process.wait()


def _reserve_port(address: str, folder: Path) -> socket.socket:
    """Returns a socket that lets workers share the port, and keeps any other server from it.

    Every server first asks for its port alone, which fails while this socket is open.
    """
    held = ports.take(address, folder)
    held.shutdown(socket.SHUT_RDWR)  # On Linux it stops listening, and stays bound.
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, False)
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
    return held
