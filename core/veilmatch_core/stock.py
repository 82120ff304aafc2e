"""Encryptions of zero made ahead, while a party waits for another."""

import os
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Stock(Generic[T]):
    """Hands out each item once, on any thread, and never on both sides of a fork."""

    def __init__(self, make: Callable[[], T], size: int) -> None:
        self._make, self._size = make, size
        self._taken = 0
        self._items: deque[tuple[int, T]] = deque()

    def take(self) -> T:
        self._taken += 1
        try:
            maker, item = self._items.popleft()
        except IndexError:
            return self._make()
        return item if maker == os.getpid() else self.take()

    def replace_one(self) -> None:
        """Call it when there is nothing to do but wait. A stock that is used once stays empty."""
        if self._taken > 1 and len(self._items) < self._size:
            self._items.append((os.getpid(), self._make()))
