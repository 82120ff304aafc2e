"""One shard as the database server sees it: an actor that Ray places and restarts."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError, RayTaskError

from veilmatch_core.errors import Unavailable, VeilmatchError
from veilmatch_core.schemes import Scheme
from veilmatch_dbserver.cluster.worker import RELEASE, Keys, Report, Searches, Worker
from veilmatch_dbserver.folder import RaySettings
from veilmatch_dbserver.index.partition import Partition
from veilmatch_dbserver.threads import THE_SERVER, Caller
from veilmatch_proto.v1.database_pb2 import Shard as ShardStatus

_SILENT_SECONDS = 10
_POLL_SECONDS = 0.2
_GROUPS = {
    **dict.fromkeys(("scan", "open"), "scan"),
    **dict.fromkeys(("encapsulate", "keep_ticket", "begin", "renew", "answer"), "compare"),
    "warm": "warm",
    "report": "report",
}


@dataclass(frozen=True)
class ActorOptions:
    """What every shard's actor is started with: the database, and the resources to reserve."""

    url: str = field(repr=False)
    settings: RaySettings
    reserves: bool

    def start(self) -> Any:
        threads, memory = self.settings.threads, int(self.settings.shard_gigabytes * 1e9)
        remote: Any = ray.remote  # Its annotations lack some of its options.
        actor = remote(
            num_cpus=threads if self.reserves else 0,
            memory=memory if self.reserves else 0,
            scheduling_strategy="SPREAD",
            max_restarts=-1,
            # Each kind of call has threads of its own, so that a long build delays no other.
            concurrency_groups={"scan": 2, "compare": threads, "warm": 1, "report": 1},
            max_concurrency=2,
            enable_task_events=False,
        )(Worker)
        return actor.remote(self.url, threads, RELEASE)


def _explained(error: BaseException, name: str) -> VeilmatchError:
    """Ray's own text is left out, since it can quote a call's arguments."""
    cause = error.cause if isinstance(error, RayTaskError) else error
    if isinstance(cause, VeilmatchError):
        return cause
    if isinstance(error, ActorDiedError) and error.actor_init_failed:
        return Unavailable(f"{name} cannot start; does its node have veilmatch {RELEASE}?")
    if isinstance(cause, RayError):
        return Unavailable(f"{name} is lost, and is rebuilt once Ray has a node for it")
    return Unavailable(f"{name} failed with {type(cause).__name__}")


@dataclass(frozen=True)
class Call:
    name: str
    future: Future[Any]
    started: float = field(default_factory=time.monotonic)

    def result(self, seconds: float, caller: Caller = THE_SERVER) -> Any:
        """Waits until this long after the call was made, or until the caller leaves."""
        while not wait([self.future], min(seconds, _POLL_SECONDS)).done:
            caller.require_waiting()
            if time.monotonic() >= self.started + seconds:
                raise Unavailable(f"{self.name} did not answer within {seconds:g} s")
        if (error := self.future.exception()) is not None:
            raise _explained(error, self.name) from None
        return self.future.result()


class RemoteShard:
    """The database server's handle on one shard's actor, with what it last heard of its health."""

    def __init__(self, number: int, actor_options: ActorOptions) -> None:
        self.number, self.name, self._actor_options = number, f"shard {number}", actor_options
        self._actor = actor_options.start()
        self._lock = threading.Lock()  # No call may enter Ray while it shuts down.
        self._closed = False
        self._report: Report | None = None
        self._absence: str | None = f"{self.name} is waiting for Ray to find it a node"
        self._reporting: Call | None = None
        self._warming: Call | None = None
        self._warming_failure: str | None = None

    @property
    def has_started(self) -> bool:
        """Until then it is given no work, and so holds nothing."""
        return self._report is not None

    @property
    def problem(self) -> str | None:
        if self._absence is None and self._report and not self._report.warmed:
            return self._warming_failure or f"{self.name} is building its index"
        return self._absence

    def status(self) -> ShardStatus:
        status = ShardStatus(name=str(self.number), ready=self.problem is None)
        if self._absence is None and (report := self._report):
            status.name = f"{self.number} on {report.host}"
            status.templates, status.bytes = report.templates, report.bytes
        return status

    def _send(self, method: str, *arguments: object) -> Call:
        with self._lock:
            if self._closed:
                raise Unavailable("the database server is stopping")
            remote = getattr(self._actor, method).options(concurrency_group=_GROUPS.get(method))
            return Call(self.name, remote.remote(*arguments).future())

    def call(self, method: str, *arguments: object) -> Call:
        """A method of `Worker`. A shard that is known to be away fails at once."""
        if absence := self._absence:
            raise Unavailable(absence)
        return self._send(method, *arguments)

    def check(self, searches: Searches) -> None:
        """Takes the answer to the last heartbeat and sends the next. It never waits."""
        if (call := self._reporting) and not call.future.done():
            if self._absence is None and time.monotonic() - call.started > _SILENT_SECONDS:
                self._absence = f"{self.name} does not answer"
            return
        if call:
            try:
                self._report, self._absence = call.result(0), None
            except VeilmatchError as error:
                self._absence = str(error)
                failure = call.future.exception()
                if isinstance(failure, ActorDiedError) and failure.actor_init_failed:
                    self._replace()  # Ray restarts only an actor that has once started.
        self._reporting = self._send("report", searches)

    def _replace(self) -> None:
        with self._lock:
            if not self._closed:
                ray.kill(self._actor)
                self._actor = self._actor_options.start()

    def warm(self, keys: Keys, galleries: Mapping[int, Scheme], partition: Partition) -> None:
        """Starts warming, unless the last one is still going on."""
        if call := self._warming:
            if not call.future.done():
                return
            error = call.future.exception()
            failed_there = isinstance(error, RayTaskError)
            self._warming_failure = (
                f"{self.name} cannot build its index: {_explained(error, 'it')}"
                if error and failed_there
                else None
            )
        self._warming = None if self._absence else self._send("warm", keys, galleries, partition)

    def close(self) -> None:
        """Ray ends the actor when this process leaves the cluster."""
        with self._lock:
            self._closed = True
