"""One gallery, searched by different numbers of one-core Ray workers on this machine."""

import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from veilmatch import Client
from veilmatch_bench.local import LocalDeployment
from veilmatch_bench.timing.clock import Timing, checked, timed
from veilmatch_bench.timing.crowd import Crowd
from veilmatch_bench.timing.plan import Plan
from veilmatch_core.errors import Unavailable
from veilmatch_service import folders

_ROWS_AT_ONCE = 100_000
_PATIENCE_SECONDS = 3600


@dataclass(frozen=True)
class ClusterSearch:
    """Times and bytes are for one search. CPU time counts all of a process's threads."""

    templates: int
    workers: int
    hide_scores: bool
    timing: Timing
    worker_cpu_ms: tuple[float, ...]
    database_cpu_ms: float
    authentication_cpu_ms: float
    bytes_between_servers: int


def measure(plan: Plan, templates: int, worker_counts: Sequence[int]) -> list[ClusterSearch]:
    """Imports once. For each count it restarts the database server with `--ray local`."""
    with tempfile.TemporaryDirectory(prefix="veilmatch-") as folder:
        deployment = LocalDeployment(Path(folder))
        try:
            deployment.init(plan.security_levels[0])
            deployment.start()
            with deployment.client(timeout=_PATIENCE_SECONDS) as client:
                crowd, found = Crowd(client, plan.schemes[0], plan.dim), []
                while crowd.size < templates:
                    count = min(_ROWS_AT_ONCE, templates - crowd.size)
                    crowd.gallery.enrol_many(*crowd.newcomers(count))
                config = deployment.folder / "dbserver" / folders.CONFIG
                plain = config.read_text()
                for count in worker_counts:
                    deployment.stop("dbserver")
                    config.write_text(f"{plain}ray = {{shards = {count}, shard_gigabytes = 1e6}}\n")
                    deployment.launch("dbserver", ["--ray", "local"])
                    _wait_until_indexed(deployment, client, templates)
                    found += [_search(plan, deployment, crowd, hide) for hide in (False, True)]
                return found
        finally:
            deployment.stop()


def _wait_until_indexed(deployment: LocalDeployment, client: Client, templates: int) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        deployment.require_running()
        with suppress(Unavailable):
            status = client.status()
            if status and sum(shard.templates for shard in status.shards) == templates:
                return
        time.sleep(0.5)
    raise Unavailable("the shards did not finish their index")


def _pinned_workers(server: psutil.Process) -> list[psutil.Process]:
    """Only Linux can hold a process to one core. Elsewhere a worker has one thread for each job."""
    workers = [
        child
        for child in server.children(recursive=True)
        if "".join(child.cmdline()[:1]).startswith("ray::Worker")
    ]
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        for i, worker in enumerate(workers):
            for thread in worker.threads():
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(thread.id, [cores[i % len(cores)]])
    return workers


def _search(plan: Plan, deployment: LocalDeployment, crowd: Crowd, hide: bool) -> ClusterSearch:
    database, authentication = (
        psutil.Process(deployment.processes[name].pid) for name in ("dbserver", "authserver")
    )
    workers = _pinned_workers(database)

    def cpu_seconds() -> list[float]:
        return [sum(process.cpu_times()[:2]) for process in (database, authentication, *workers)]

    crowd.gallery.update(hide_scores=hide)
    for run in range(2):
        checked(crowd.search(run))
    before = cpu_seconds()
    timing, answers = timed(plan, crowd.search, warm_ups=0)
    spent = [1000 * (b - a) / timing.runs for a, b in zip(before, cpu_seconds(), strict=True)]
    trace = answers[-1].trace
    sent = trace.bytes_to_authentication + trace.bytes_from_authentication
    return ClusterSearch(
        crowd.size, len(workers), hide, timing, tuple(spent[2:]), spent[0], spent[1], sent
    )
