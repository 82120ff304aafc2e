"""Structured logs and Prometheus metrics. Neither ever holds a key, a subject id or a score."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import structlog
from prometheus_client import REGISTRY, Counter, Gauge, Histogram, Metric, start_http_server
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.registry import Collector

from veilmatch_core.errors import ConfigError
from veilmatch_service.folders import split_address

SILENCE_SECONDS = 10
"""A server ends a new connection that keeps it waiting this long."""


class _Lines(structlog.WriteLogger):
    def msg(self, message: str) -> None:
        with suppress(OSError):  # A full disk under the log must not hide a call's own outcome.
            super().msg(message)

    info = warning = error = msg


log = structlog.wrap_logger(
    _Lines(sys.stderr),
    processors=[
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.JSONRenderer(),
    ],
).bind()

CALLS = Counter("veilmatch_calls", "Finished calls.", ["method", "outcome"])
CALL_SECONDS = Histogram(
    "veilmatch_call_seconds",
    "How long calls took.",
    ["method"],
    buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
)
# A worker keeps a file for these, though nobody reads them. In a "live" mode it can be removed.
READY = Gauge("veilmatch_ready", "1 while calls can be served.", multiprocess_mode="liveall")
CERTIFICATE_EXPIRY = Gauge(
    "veilmatch_certificate_expiry_timestamp_seconds",
    "When the certificate that this server presents expires.",
    multiprocess_mode="liveall",
)


def log_fault(error: BaseException, during: str) -> None:
    """Logs an unexpected error's kind and place. Its text is left out, as it could quote data."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
    log.error("fault", during=during, kind=type(error).__name__, stack=places)


class _CallsOfAllProcesses(Collector):
    """The workers' counts beside this process's own. They answer different methods."""

    def __init__(self, counts: Path) -> None:
        self._workers = MultiProcessCollector(None, str(counts))  # type: ignore[no-untyped-call]

    def collect(self) -> Iterator[Metric]:
        families = self._workers.collect()  # type: ignore[no-untyped-call]
        samples = {family.name: family.samples for family in families}
        for family in (*CALLS.collect(), *CALL_SECONDS.collect()):
            family.samples += samples.get(family.name, [])
            yield family


def watch_workers(counts: Path, serving: Callable[[], int]) -> dict[str, str]:
    """Adds workers to the metrics, and returns the environment that has them count in this folder.

    The counts of a worker that has died stay there, so no sum falls.
    """
    Gauge("veilmatch_workers", "Workers that take calls.").set_function(serving)
    for own in (CALLS, CALL_SECONDS):
        REGISTRY.unregister(own)
    REGISTRY.register(_CallsOfAllProcesses(counts))
    return {"PROMETHEUS_MULTIPROC_DIR": str(counts)}


def forget_gauges(counts: Path, dead_worker_id: int) -> None:
    """Without this, a worker that cannot start would leave a file for each try."""
    mark_process_dead(dead_worker_id, str(counts))  # type: ignore[no-untyped-call]


def serve_metrics(address: str) -> None:
    host, port = split_address(address)
    try:
        server, _ = start_http_server(port, host.strip("[]"))
    except OSError as error:
        raise ConfigError(f"cannot serve metrics on {address}: {error.strerror}") from None
    # A silent caller would hold a thread and a file for ever, and ending it is not worth a log.
    server.RequestHandlerClass.timeout = SILENCE_SECONDS  # type: ignore[attr-defined]
    server.handle_error = lambda request, client_address: None  # type: ignore[method-assign]
