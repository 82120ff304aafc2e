"""Lets the copies of one call run one after another, so that a process does the work once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from veilmatch_dbserver.threads import Caller

_POLL_SECONDS = 0.2  # A waiting copy notices this soon that its caller has left.


class Turns:
    """The calls that are running in this process."""

    def __init__(self) -> None:
        self._running: set[bytes] = set()
        self._ended = threading.Condition()

    @contextmanager
    def turn(self, call: bytes, caller: Caller) -> Iterator[None]:
        """Waits until no other copy of this call runs here."""
        with self._ended:
            while call in self._running:
                caller.require_waiting()
                self._ended.wait(_POLL_SECONDS)
            self._running.add(call)
        try:
            yield
        finally:
            with self._ended:
                self._running.remove(call)
                self._ended.notify_all()
