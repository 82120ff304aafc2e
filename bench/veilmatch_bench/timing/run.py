"""Runs a plan."""

import importlib.util
import platform
from collections.abc import Callable
from pathlib import Path

import psutil

from veilmatch.local import LocalDeployment, temporary_deployment
from veilmatch.photos.extra import require_extra
from veilmatch.photos.folders import labelled_photos
from veilmatch_bench.baselines import Yardstick
from veilmatch_bench.timing import cluster, interfaces, jobs, load, peers, scan, schemes, search
from veilmatch_bench.timing.cores import CAN_PIN
from veilmatch_bench.timing.crowd import Crowd
from veilmatch_bench.timing.plan import Plan
from veilmatch_bench.timing.results import Results
from veilmatch_core.errors import LimitExceeded, MissingExtra
from veilmatch_core.parameters import parameters_for
from veilmatch_core.schemes import scheme_for
from veilmatch_dbserver.folder import usable_cores

Announce = Callable[[str], None]

_ON_ONE_GALLERY = {"search", "load", "interfaces"}


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.machine()
    return f"{processor}, cores in use: {usable_cores()}, Python {platform.python_version()}"


def _job_sizes(plan: Plan) -> list[int]:
    if not {"batches", "upkeep"} & set(plan.parts):
        return []
    return [plan.ntru_size] if plan.schemes[0] == "ntru" else sorted(set(plan.job_sizes))


def _require_means(plan: Plan) -> None:
    if plan.photos:
        require_extra()
        if importlib.util.find_spec("fastapi") is None:
            raise MissingExtra.named("gateway", "Timing photos")
        labelled_photos(plan.photos)
    largest = max([*plan.sizes, *_job_sizes(plan)])
    if "ray" in plan.parts and importlib.util.find_spec("ray") is None:
        raise MissingExtra.named("ray", "Timing Ray")
    for name in plan.schemes:
        scheme = scheme_for(name, parameters_for(plan.security_levels[0]), plan.dim)
        needed = largest * scheme.page_bytes // scheme.lanes
        if name != "ntru" and needed > 0.8 * psutil.virtual_memory().available:
            raise LimitExceeded(f"{largest:,} templates need {needed / 1e9:.0f} GB of free memory")


def run(plan: Plan, announce: Announce = lambda step: None) -> Results:
    _require_means(plan)
    results, yardstick = Results(plan, _machine()), peers.Peer(Yardstick(plan.dim))

    def step(title: str) -> None:
        announce(title)
        peers.sample_yardstick(results, yardstick)

    parts = set(plan.parts)
    levels = plan.security_levels if "schemes" in plan.parts else plan.security_levels[:1]
    for security in levels if {"schemes", *_ON_ONE_GALLERY} & parts else ():
        step(f"Starting three processes at {security} bits")
        with temporary_deployment(
            security, public_key_clients=plan.public_key_clients
        ) as deployment:
            if "schemes" in plan.parts:
                step(f"Keys, encryption, verification and enrolment at {security} bits")
                schemes.measure(results, deployment, security)
            if security == plan.security_levels[0] and _ON_ONE_GALLERY & parts:
                _galleries(results, deployment, step)
    for size in _job_sizes(plan):
        step(f"Long jobs on {size:,} templates")
        jobs.measure(results, size)
        if "batches" in plan.parts and plan.schemes[0] != "ntru":
            scan.measure(results, size)
    if plan.photos:
        from veilmatch_bench.timing import photos

        step("Photos")
        photos.measure(results, plan.photos)
    if "baselines" in plan.parts:
        step("Baselines")
        peers.measure(results)
    if plan.paper:
        step("The paper's system")
        peers.measure_paper(results)
    if "ray" in plan.parts:
        step(f"Search of {max(plan.sizes):,} on Ray")
        cluster.measure(results)
    step("Done")
    return results


def _galleries(results: Results, deployment: LocalDeployment, step: Announce) -> None:
    plan = results.plan
    with deployment.client(encryption=plan.encryption) as client:
        names = plan.schemes if "search" in plan.parts else plan.schemes[:1]
        for scheme in names:
            crowd, is_first = Crowd(deployment, client, scheme, plan.dim), scheme == plan.schemes[0]
            sizes = [plan.ntru_size] if scheme == "ntru" else sorted(set(plan.sizes))
            if "search" in plan.parts:
                for size in sizes:
                    step(f"Search of {size:,} under {scheme}")
                    search.measure(results, crowd, size)
                    if is_first and CAN_PIN:
                        search.measure_on_one_core(results, deployment, crowd)
            else:
                search.grow(results, crowd, sizes[-1] if "load" in plan.parts else 16)
            if is_first and "load" in plan.parts:
                step("Throughput, memory and a restart")
                load.measure(results, deployment, crowd)
            if is_first and "interfaces" in plan.parts:
                step("The command line and the gateway")
                interfaces.measure(results, deployment, crowd)
            if scheme != names[-1]:  # Erasing a million takes minutes, and the folder goes anyway.
                client.delete_gallery(crowd.gallery.name)
