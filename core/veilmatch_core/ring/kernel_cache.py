"""Numba's cache of compiled kernels, made safe from damaged files and full disks.

Numba neither syncs nor checks what it stores. After a power cut it could fail on an empty file at
every start, or run machine code with a hole in it.
"""

import hashlib
import pickle
from contextlib import suppress
from typing import Any

from numba.core import caching, serialize
from numba.core.runtime import rtsys


class _Checksummed(caching.CompileResultCacheImpl):  # type: ignore[misc]
    def reduce(self, compiled: Any) -> tuple[bytes, bytes]:
        body = serialize.dumps(super().reduce(compiled))
        return hashlib.sha256(body).digest(), body

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        digest, body = stored
        if hashlib.sha256(body).digest() != digest:
            raise ValueError("the cached kernel is damaged")
        return super().rebuild(context, pickle.loads(body))


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """The cache of one kernel. Making it raises RuntimeError if no folder is writable."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Returns the kernel for this signature, or None if it has to be compiled."""
        try:
            # Numba's own method would first import all of its compiler, which a load does not need.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Stores the kernel for this signature if it can. If not, the next start compiles it."""
        with suppress(Exception):  # The disk is full, or a damaged index could not be replaced.
            super().save_overload(signature, compiled)
