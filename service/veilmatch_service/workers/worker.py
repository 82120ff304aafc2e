"""A worker: a new program, and no fork, so it inherits no randomness, secret or connection."""

import ctypes
import os
import pickle
import signal
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import grpc

from veilmatch_core.errors import VeilmatchError
from veilmatch_proto.v1 import workers_pb2, workers_pb2_grpc
from veilmatch_service.calls import Context
from veilmatch_service.observability import log
from veilmatch_service.serving import Listener, Method, Process, Service
from veilmatch_service.settings import ServerSettings
from veilmatch_service.shared import MAIN, SharedState
from veilmatch_service.workers.relay import Endpoint, Relay

COMMAND = (sys.executable, "-P", "-c", f"from {__name__} import main; main()")
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Job:
    """What the main process tells a worker, through its standard input."""

    work: Callable[["Job"], None]  # It makes a `Worker`, and runs it.
    folder: Path
    settings: ServerSettings  # As the main process read them, even if the file has changed since.
    number: int
    main_id: int
    shared_file: int
    relay: Endpoint


class Worker(Process):
    """Takes calls on the server's address, beside the other workers."""

    def __init__(self, job: Job, service: Service) -> None:
        super().__init__(job.folder, job.settings, service)
        self.shared, self._job = SharedState.in_file(job.shared_file, job.number), job

    def relayed_methods(
        self, stub_type: Callable[[grpc.Channel], object], *, all_but: Collection[str]
    ) -> dict[str, Method]:
        """Returns methods that have the main process answer."""
        relay = Relay(self._folder, self._job.relay, stub_type)
        described = self._service.descriptor.methods
        return {m.name: relay.method(m) for m in described if m.name not in all_but}

    def run(self, servicer: object, **relayed: Method) -> None:
        """Serves until SIGTERM or SIGINT, then lets the calls in progress finish.

        It listens only now, since the system would give it connections while it is still loading.
        """
        self._finish_loading()
        self.shared.begin_serving()
        while not self.shared.is_serving(MAIN):  # The first workers all begin together.
            if not self._goes_on(0.01):
                return
        settings, service = self._settings, self._service
        listener = Listener(self._folder, settings.listen, service, settings.max_calls, shares=True)
        listener.set_healthy(self.shared.is_ready())
        workers: Any = SimpleNamespace(GetWorker=self._describe)
        workers_pb2_grpc.add_WorkersServicer_to_server(workers, listener.grpc)
        methods = service.guarded_methods(servicer) | relayed
        listener.start(
            {
                m.name: self._counted(methods[m.name], m.server_streaming)
                for m in service.descriptor.methods
            }
        )
        while self._goes_on():
            listener.set_healthy(self.shared.is_ready())
        listener.stop()

    def _describe(self, request: object, context: Context) -> workers_pb2.Worker:
        return workers_pb2.Worker(number=self._job.number, serving=self.shared.serving_workers())

    def _counted(self, method: Method, streams: bool) -> Method:
        def reply(request: Any, context: Context) -> Any:
            with self._among_calls(context):
                return method(request, context)

        def replies(request: Any, context: Context) -> Iterator[Any]:
            with self._among_calls(context):
                yield from method(request, context)

        return replies if streams else reply

    @contextmanager
    def _among_calls(self, context: Context) -> Iterator[None]:
        """Holds all workers together to `max_calls`, and refuses a further call as gRPC does."""
        self.shared.calls.add(1)
        try:
            if self.shared.calls.total() > self._settings.max_calls:
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too many calls are in progress")
            yield
        finally:
            self.shared.calls.add(-1)


def main() -> None:
    """Runs the job on standard input. The system kills this process when the main one ends."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C while it loads needs no traceback.
    job: Job = pickle.load(sys.stdin.buffer)
    if os.getppid() != job.main_id:  # It ended before the system was asked.
        return
    try:
        job.work(job)
    except (VeilmatchError, OSError) as error:
        log.error("a worker cannot run", worker=job.number, cause=str(error))
        sys.exit(2)
