"""All the memory that one server's processes share. It holds counts, and no key or template.

Each process writes only its own row of counts, and reads all rows. So no process waits for another
there, and clearing a dead worker's row gives back all that it held.
"""

import hashlib
import mmap
import os
import threading
import zlib
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from veilmatch_service.mutex import Mutex

MAIN = 0
"""The number of the main process. Its workers are numbered from 1."""

_TALLY_PLACES = 1 << 16
_ROW = np.dtype(
    [("serving", "i4"), ("ready", "i4"), ("calls", "i4"), ("attempts", "i4", _TALLY_PLACES)]
)
_LEVEL = np.dtype([("caller", "u8"), ("tokens", "f8"), ("when", "f8")])
_LEVEL_GROUPS, _LEVELS_IN_A_GROUP = 4096, 16
_LEVELS_BYTES = _LEVEL_GROUPS * _LEVELS_IN_A_GROUP * _LEVEL.itemsize


class Tally:
    """Counts what is in progress under each key, in all processes.

    Two keys share a count with a chance of 1 in 65,536, so a total can be too high, never too low.
    """

    def __init__(self, counts: NDArray[np.int32], process: int) -> None:
        self._counts, self._own = counts, counts[process]
        self._lock = threading.Lock()

    def add(self, amount: int, key: bytes = b"") -> None:
        with self._lock:
            self._own[zlib.crc32(key) % len(self._own)] += amount

    def total(self, key: bytes = b"") -> int:
        return sum(self._counts[:, zlib.crc32(key) % len(self._own)].tolist())


class Levels:
    """Each caller's tokens and when they were counted, like a dict. Hold `lock` to use it.

    A caller's hash chooses a group of 16 entries. In a full group a newcomer replaces whoever has
    been quiet for longest, whose tokens have as a rule been refilled long since.
    """

    def __init__(self, entries: NDArray[np.void], lock: Mutex) -> None:
        self._groups, self.lock = entries.reshape(_LEVEL_GROUPS, _LEVELS_IN_A_GROUP), lock

    def _find(self, name: str) -> tuple[int, NDArray[np.void], int | None]:
        """Returns the caller's hash, its group, and its place there if it has one."""
        caller = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])
        group = self._groups[caller % _LEVEL_GROUPS]
        callers = group["caller"].tolist()
        return caller, group, callers.index(caller) if caller in callers else None

    def get(self, name: str, default: tuple[float, float], /) -> tuple[float, float]:
        _, group, place = self._find(name)
        return default if place is None else group[place].item()[1:]

    def __setitem__(self, name: str, level: tuple[float, float]) -> None:
        caller, group, place = self._find(name)
        group[group["when"].argmin() if place is None else place] = (caller, *level)


class SharedState:
    """One process's view of the state. A server without workers has the only view of its own."""

    def __init__(self, rows: NDArray[Any], process: int, levels: Levels | None) -> None:
        self._rows, self.process, self.workers = rows, process, len(rows) - 1
        self.calls = Tally(rows["calls"][:, None], process)
        self.attempts = Tally(rows["attempts"], process)  # Verifications, for each subject.
        self.levels = levels

    @classmethod
    def alone(cls) -> Self:
        return cls(np.zeros(1, _ROW), MAIN, None)

    @staticmethod
    def create_file(workers: int) -> int:
        """Returns a new file for the state. It has no name, and ends with the last process."""
        file = os.memfd_create("veilmatch")
        os.ftruncate(file, _LEVELS_BYTES + (1 + workers) * _ROW.itemsize)
        return file

    @classmethod
    def in_file(cls, file: int, process: int) -> Self:
        memory = np.frombuffer(mmap.mmap(file, 0), np.uint8)
        levels = Levels(memory[:_LEVELS_BYTES].view(_LEVEL), Mutex(Path(f"/proc/self/fd/{file}")))
        return cls(memory[_LEVELS_BYTES:].view(_ROW), process, levels)

    def begin_serving(self) -> None:
        self._rows["serving"][self.process] = True

    def is_serving(self, process: int) -> bool:
        return bool(self._rows["serving"][process])

    def serving_workers(self) -> int:
        return int(self._rows["serving"][1:].sum())

    def set_ready(self, ready: bool) -> None:
        self._rows["ready"][self.process] = ready

    def unready_workers(self) -> int:
        """Returns how many workers take calls that they could not answer."""
        return int((self._rows["serving"] > self._rows["ready"])[1:].sum())

    def is_ready(self) -> bool:
        """Says whether some worker takes calls, and every process that does can answer them."""
        is_main_ready = bool(self._rows["ready"][MAIN])
        return is_main_ready and self.serving_workers() > 0 and not self.unready_workers()

    def clear(self, dead_worker: int) -> None:
        self._rows[dead_worker] = 0
