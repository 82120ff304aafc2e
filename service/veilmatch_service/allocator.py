"""Settings for glibc's allocator, in a server whose many threads pass large arrays around."""

import ctypes
import platform

_SETTINGS = {
    -8: 2,  # M_ARENA_MAX. With one for each thread, each keeps its own peak of freed memory.
    -3: 8 << 20,  # M_MMAP_THRESHOLD. Below it memory is reused, and not faulted in for each call.
    -1: 16 << 20,  # M_TRIM_THRESHOLD.
}


def tune() -> None:
    """Call it early: threads that have started keep their arenas."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)
