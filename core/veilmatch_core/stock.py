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
        self._items: deque[tuple[int, T]] = deque()

    def take(self) -> T:
        try:
            maker, item = self._items.popleft()
        except IndexError:
            return self._make()
        return item if maker == os.getpid() else self.take()

    def add_one(self) -> None:
        if len(self._items) < self._size:
            self._items.append((os.getpid(), self._make()))
