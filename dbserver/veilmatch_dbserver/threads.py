"""Threads for long work, which give way to verifications."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

_NICENESS = 10


def _give_way() -> None:
    if sys.platform == "linux":  # Only there does each thread have a priority of its own.
        thread = threading.get_native_id()
        os.setpriority(
            os.PRIO_PROCESS, thread, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, thread))
        )


def background_pool(threads: int, name: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, name, initializer=_give_way)
