"""One gallery, searched by different numbers of one-core Ray workers on this machine."""

import math
import os
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from veilmatch import Client
from veilmatch.local import LocalDeployment
from veilmatch_bench.timing import search
from veilmatch_bench.timing.clock import checked, timed
from veilmatch_bench.timing.cores import CAN_PIN, pin
from veilmatch_bench.timing.crowd import Crowd
from veilmatch_bench.timing.results import Breakdown, Figure, Measurement, Results
from veilmatch_core.errors import Unavailable
from veilmatch_core.layout import Layout
from veilmatch_core.parameters import parameters_for
from veilmatch_service import folders

_PATIENCE_SECONDS = 3600


def measure(results: Results) -> None:
    """Imports once, and starts the database server with `--ray local` anew for each count."""
    plan, templates = results.plan, max(results.plan.sizes)
    with tempfile.TemporaryDirectory(prefix="veilmatch-") as folder:
        deployment = LocalDeployment(Path(folder))
        try:
            deployment.init(plan.security_levels[0], public_key_clients=plan.public_key_clients)
            deployment.start()
            with deployment.client(_PATIENCE_SECONDS, plan.encryption) as client:
                crowd = Crowd(deployment, client, plan.schemes[0], plan.dim)
                config = deployment.folder / "dbserver" / folders.CONFIG
                plain = config.read_text()
                for count in plan.ray_workers:
                    deployment.stop("dbserver")
                    config.write_text(f"{plain}ray = {{shards = {count}, shard_gigabytes = 1e6}}\n")
                    deployment.launch("dbserver", ["--ray", "local"])
                    _wait_until_indexed(deployment, client, crowd.size)
                    if not crowd.size:
                        search.grow(results, crowd, templates)
                        _wait_until_indexed(deployment, client, crowd.size)
                    for scores in ("hidden", "visible"):
                        _search(results, deployment, crowd, scores)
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
    if CAN_PIN:
        cores = sorted(os.sched_getaffinity(0))
        for i, worker in enumerate(workers):
            pin(worker, [cores[i % len(cores)]])
    return workers


def _cpu_seconds(processes: list[psutil.Process]) -> dict[int, float]:
    """Returns each one's CPU time so far, by its id. Ray may end an idle process at any time."""
    seconds = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            seconds[process.pid] = sum(process.cpu_times()[:2])
    return seconds


def _search(results: Results, deployment: LocalDeployment, crowd: Crowd, scores: str) -> None:
    """Times the search, and divides what each party spends on it by the gallery's segments."""
    database, authentication = (
        psutil.Process(deployment.processes[name].pid) for name in ("dbserver", "authserver")
    )
    workers = _pinned_workers(database)
    parties = {
        "the database server": [database],
        "the authentication server": [authentication],
        "the shards": workers,
        "Ray's own processes": [p for p in database.children(recursive=True) if p not in workers],
    }
    info = crowd.set_scores(scores)
    for run in range(2):
        checked(crowd.search(run))
    before = {party: _cpu_seconds(processes) for party, processes in parties.items()}
    timing, answers = timed(results.plan, crowd.search, warm_ups=0)
    after = {party: _cpu_seconds(processes) for party, processes in parties.items()}
    traces = [answer.trace for answer in answers]
    work, parts = f"search, Ray workers: {len(workers)}", Breakdown.of(traces)
    results.measurements.append(
        Measurement(work, info.scheme, info.security, timing, scores, crowd.size, parts)
    )
    layout = Layout.for_dimension(parameters_for(info.security).degree, results.plan.dim)
    segments = math.ceil(max(results.plan.sizes) / layout.segment_lanes)
    each = f"A segment of {segments:,}, scores {scores}, Ray workers: {len(workers)}"
    for party in parties:
        spent = sum(seconds - before[party][pid] for pid, seconds in after[party].items())
        microseconds = 1e6 * spent / timing.runs / segments
        results.figures.append(Figure(f"{each}. CPU of {party}", microseconds, "µs"))
    for way, sizes in (
        ("to", [trace.bytes_to_authentication for trace in traces]),
        ("from", [trace.bytes_from_authentication for trace in traces]),
    ):
        kilobytes = statistics.median(sizes) / segments / 1e3
        results.figures.append(
            Figure(f"{each}. Bytes {way} the authentication server", kilobytes, "KB")
        )
