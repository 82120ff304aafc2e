"""A lock among threads and processes, which a process that dies cannot leave held."""

import fcntl
import os
import threading
import weakref
from pathlib import Path


class Mutex:
    """Excludes all who lock the same file or folder. It must exist, and is not changed."""

    def __init__(self, path: Path) -> None:
        self._threads = threading.Lock()  # The system tells only open files apart.
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)

    def __enter__(self) -> None:
        self._threads.acquire()
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX)
        except BaseException:
            self._threads.release()
            raise

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)
        self._threads.release()
