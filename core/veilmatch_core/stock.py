"""Encryptions of zero made ahead, while a party waits for another."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

_HEAD_START_SECONDS = 0.001  # For the request to arrive, which needs the GIL and the cores too.


class Stock(Generic[T]):
    """Hands out each item once, on any thread, and never on both sides of a fork."""

    def __init__(self, make: Callable[[], T], size: int) -> None:
        self._make, self._size = make, size
        self._used = False
        self._items: deque[tuple[int, T]] = deque()

    def take(self) -> T:
        if self._used:  # One that is used only once, as by a command, stays empty.
            _filler.drawn[id(self)] = self
        self._used = True
        try:
            maker, item = self._items.pop()  # The newest, which is still in the processor's cache.
        except IndexError:
            return self._make()
        return item if maker == os.getpid() else self.take()

    def fill(self) -> None:
        for _ in range(self._size - len(self._items)):
            self._items.append((os.getpid(), self._make()))
            time.sleep(0)  # SEAL keeps the GIL, and a call may be waiting for it.


class _Filler:
    def __init__(self) -> None:
        self.drawn: WeakValueDictionary[int, Stock[Any]] = WeakValueDictionary()
        self._orders: SimpleQueue[None] = SimpleQueue()
        self._process = 0

    def order(self) -> None:
        if self._process != os.getpid():
            self._process, self._orders = os.getpid(), SimpleQueue()
            threading.Thread(
                target=self._run, args=[self._orders], name="stock", daemon=True
            ).start()
        if self._orders.empty():
            self._orders.put(None)

    def _run(self, orders: SimpleQueue[None]) -> None:
        while True:
            orders.get()
            time.sleep(_HEAD_START_SECONDS)
            for _ in range(len(self.drawn)):
                with suppress(KeyError):
                    self.drawn.popitem()[1].fill()


_filler = _Filler()


def refill_soon() -> None:
    """For a party that is about to wait. The stocks in use are filled on another thread."""
    if _filler.drawn:
        _filler.order()
