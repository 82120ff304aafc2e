"""On the largest gallery: throughput, verification beside a search, memory, and a restart."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from veilmatch.local import LocalDeployment
from veilmatch_bench.timing.clock import checked
from veilmatch_bench.timing.crowd import Crowd
from veilmatch_bench.timing.results import Figure, Results
from veilmatch_bench.timing.schemes import enrolment
from veilmatch_service.link import SECONDS_BETWEEN_SURVEYS

_CLIENT_THREADS_FOR_A_WORKER = 4
_LEAST_BESIDE_SEARCH = 200  # Verifications, so that there is a 99th percentile.


def _throughput(crowd: Crowd, seconds: float, threads: int) -> float:
    started = time.perf_counter()

    def verify(thread: int) -> int:
        count = 0
        while time.perf_counter() - started < seconds:
            checked(crowd.verification(2 * thread + count % 2))  # Threads differ in subject.
            count += 1
        return count

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(verify, range(threads))) / (time.perf_counter() - started)


def _p99_beside_searches(crowd: Crowd, seconds: float) -> float:
    done, latencies = threading.Event(), list[float]()

    def search() -> None:
        for run in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            checked(crowd.search(run))

    with ThreadPoolExecutor(1) as pool:
        searching = pool.submit(search)
        try:
            while len(latencies) < _LEAST_BESIDE_SEARCH or sum(latencies) < seconds:
                latencies.append(checked(crowd.verification(len(latencies)))[0])
                time.sleep(latencies[-1] / 2)  # Or the search would hardly run.
        finally:
            done.set()
        searching.result()
    return float(np.percentile(latencies, 99))


def _memory(pid: int) -> int:
    """Returns the bytes that a server holds. What its workers share is counted once."""
    main = psutil.Process(pid)
    if workers := main.children():
        return sum(process.memory_full_info().pss for process in (main, *workers))
    return main.memory_info().rss


def _use_workers(deployment: LocalDeployment, crowd: Crowd, workers: int) -> None:
    """Starts both servers again if they have another number, and lets every link find them all."""
    if deployment.workers != workers:
        deployment.stop()
        deployment.workers = workers
        deployment.start()
        checked(crowd.search(0))
    if workers > 1:
        _throughput(crowd, SECONDS_BETWEEN_SURVEYS + 1, _CLIENT_THREADS_FOR_A_WORKER * workers)


def measure(results: Results, deployment: LocalDeployment, crowd: Crowd) -> None:
    """Measures with the plan's workers, and leaves the servers without any for the other parts."""
    _use_workers(deployment, crowd, results.plan.workers)
    _measure(results, deployment, crowd)
    _use_workers(deployment, crowd, 1)


def _measure(results: Results, deployment: LocalDeployment, crowd: Crowd) -> None:
    seconds, figures = 2 * results.plan.seconds, results.figures
    threads = _CLIENT_THREADS_FOR_A_WORKER * deployment.workers
    workers = f", {deployment.workers} workers" if deployment.workers > 1 else ""
    gallery = f"{crowd.gallery.scheme}, {crowd.size:,} templates{workers}"
    for scores in ("hidden", "visible"):
        security = crowd.set_scores(scores).security
        throughput = _throughput(crowd, seconds, threads)
        figures.append(Figure(f"Verifications, scores {scores}{workers}", throughput, "/s"))
        p99 = 1000 * _p99_beside_searches(crowd, seconds / 2)
        figures.append(
            Figure(f"Verification p99 during searches, {gallery}, scores {scores}", p99, "ms")
        )
    crowd.set_scores("hidden")
    for server, process in deployment.processes.items():
        held = _memory(process.pid)
        figures.append(Figure(f"Memory of the {server}, {gallery}", held / 1e6, "MB"))
    results.measurements.append(enrolment(results.plan, crowd, security))
    deployment.stop("dbserver")
    started = time.perf_counter()
    deployment.start("dbserver")
    checked(crowd.verification(0))
    verified = time.perf_counter()
    checked(crowd.search(0))
    for work, when in (("verification", verified), ("search", time.perf_counter())):
        figures.append(Figure(f"Restart to the first {work}, {gallery}", when - started, "s"))
