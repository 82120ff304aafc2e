"""How much memory this process may still take, under the tightest of all its limits."""

import resource
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_CALLS_BYTES = 256 << 20  # What the calls in progress need to work in.
_THREAD_BYTES = 128 << 20  # What a thread needs to build the deepest block, or to read a segment.
_PROCESS_LIMITS = {
    "vms": (resource.RLIMIT_AS, "the limit on address space"),
    "data": (resource.RLIMIT_DATA, "the limit on data size"),
}


class Limit(NamedTuple):
    """One bound on memory, and how much of it is taken, both in bytes."""

    name: str
    total: int
    used: int

    @property
    def free(self) -> int:
        return self.total - self.used

    def __str__(self) -> str:
        return f"{self.name} is {self.total / 1e6:,.0f} MB"


class _Hierarchy(NamedTuple):
    """Where one version of cgroups is mounted, and what it calls the limits and the use."""

    mount: str
    limits: tuple[str, ...]
    unreclaimable: tuple[str, ...]


_HIERARCHIES = {  # By the controllers that /proc/self/cgroup names, which version 2 leaves empty.
    "": _Hierarchy("sys/fs/cgroup", ("memory.max", "memory.high"), ("anon", "shmem")),
    "memory": _Hierarchy(
        "sys/fs/cgroup/memory", ("memory.limit_in_bytes",), ("total_rss", "total_shmem")
    ),
}


def _cgroups(root: Path) -> Iterator[tuple[Path, _Hierarchy]]:
    """Yields the folders of this process's cgroup and of all above it.

    In a container the mount is often the container's own cgroup, and the others do not exist.
    """
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for hierarchy in filter(None, map(_HIERARCHIES.get, controllers.split(","))):
                own = Path(path.lstrip("/"))
                for group in (own, *own.parents):
                    yield root / hierarchy.mount / group, hierarchy


def _cgroup_limits(root: Path) -> Iterator[Limit]:
    """Yields each cgroup's limits. Cached files are not counted as used, since they give way."""
    for folder, hierarchy in _cgroups(root):
        for name in hierarchy.limits:
            with suppress(OSError):
                if (total := (folder / name).read_text().strip()) != "max":
                    use = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    used = sum(int(use.get(kind, 0)) for kind in hierarchy.unreclaimable)
                    yield Limit("the cgroup's limit", int(total), used)


def _added_by(worker: int) -> int:
    """Returns a worker's resident bytes without the libraries, which this process has too."""
    with suppress(psutil.NoSuchProcess):
        memory = psutil.Process(worker).memory_info()
        return int(memory.rss - memory.shared)
    return 0


class Memory:
    """Measures anew at each question, so that it follows other processes and changed limits.

    Of the `threads` that are asked for, it grants as many as a quarter of the free memory feeds.
    `gigabytes` covers this process together with those that `workers` names.
    """

    def __init__(
        self,
        threads: int,
        gigabytes: float | None = None,
        workers: Callable[[], Iterable[int]] = tuple,
        root: Path = Path("/"),
    ) -> None:
        self._gigabytes, self._workers, self._root = gigabytes, workers, root
        self.threads = max(1, min(threads, self.tightest().free // 4 // _THREAD_BYTES))
        self.reserve = _CALLS_BYTES + self.threads * _THREAD_BYTES  # The index leaves this free.

    def _limits(self) -> Iterator[Limit]:
        machine, own = psutil.virtual_memory(), psutil.Process().memory_info()
        yield Limit("the machine's memory", machine.total, machine.total - machine.available)
        yield from _cgroup_limits(self._root)
        if self._gigabytes is not None:
            used = own.rss + sum(map(_added_by, self._workers()))
            yield Limit("`memory_gigabytes`", int(self._gigabytes * 1e9), used)
        for measure, (kind, name) in _PROCESS_LIMITS.items():
            if (total := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield Limit(name, total, getattr(own, measure, own.rss))

    def tightest(self) -> Limit:
        """Returns the limit that leaves the least memory free."""
        return min(self._limits(), key=lambda limit: limit.free)

    def spare(self) -> int:
        """Returns the bytes that the index may still take. If negative, it must give some back."""
        return self.tightest().free - self.reserve
