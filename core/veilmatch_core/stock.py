"""Encryptions of zero made ahead, while a party waits for another."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")

_FILLER = ThreadPoolExecutor(1, "stock")


class Stock(Generic[T]):
    """Hands out each item once, on any thread, and never on both sides of a fork."""

    def __init__(self, make: Callable[[], T], size: int) -> None:
        self._make, self._size = make, size
        self._taken = 0
        self._items: deque[tuple[int, T]] = deque()
        self._filling = threading.Lock()

    def take(self) -> T:
        self._taken += 1
        try:
            maker, item = self._items.pop()  # The newest, which is still in the processor's cache.
        except IndexError:
            return self._make()
        return item if maker == os.getpid() else self.take()

    def replace_one(self) -> None:
        """For a client, while it waits. A stock that is used only once stays empty."""
        if self._taken > 1 and len(self._items) < self._size:
            self._items.append((os.getpid(), self._make()))

    def fill_soon(self) -> None:
        """For a server that is about to wait: fills the stock on another thread."""
        if self._taken > 1 and len(self._items) < self._size and self._filling.acquire(False):
            _FILLER.submit(self._fill)

    def _fill(self) -> None:
        try:
            for _ in range(self._size - len(self._items)):
                self.replace_one()
                time.sleep(0)  # SEAL keeps the GIL, and a call may be waiting for it.
        finally:
            self._filling.release()
