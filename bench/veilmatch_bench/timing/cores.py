"""Holds processes to one core. Only Linux can."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil

CAN_PIN = hasattr(os, "sched_setaffinity")


def pin(process: psutil.Process, cores: Iterable[int]) -> None:
    for thread in process.threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)


@contextmanager
def on_one_core(pids: Iterable[int]) -> Iterator[None]:
    """This process and those."""
    cores, processes = os.sched_getaffinity(0), list(map(psutil.Process, [os.getpid(), *pids]))
    try:
        for process in processes:
            pin(process, [min(cores)])
        yield
    finally:
        for process in processes:
            pin(process, cores)
