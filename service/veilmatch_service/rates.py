"""Limits on each caller's rate. They are kept in memory, so each server has its own."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sized
from typing import TYPE_CHECKING, TypeVar

from veilmatch_core.errors import DamagedPage, RateLimited
from veilmatch_service.roles import Caller

if TYPE_CHECKING:  # The gateway runs on Windows too.
    from veilmatch_service.shared import Levels

Found = TypeVar("Found", bound=Sized)

_HOUR = 3600


class _Buckets:
    """A token bucket for each caller. It refills evenly, and saves up one period's worth."""

    def __init__(self, seconds: float, what: str, shared: "Levels | None" = None) -> None:
        self._seconds, self._what = seconds, what
        self._levels = shared or dict[str, tuple[float, float]]()
        self._lock = shared.lock if shared else threading.Lock()

    def take(self, caller: Caller, allowed: float, tokens: int = 1, reserve: float = 0) -> None:
        if not allowed:
            return
        capacity, rate = max(allowed, 1), allowed / self._seconds
        with self._lock:
            now = time.monotonic()
            level, then = self._levels.get(caller.name, (capacity, now))
            level = min(capacity, level + (now - then) * rate)
            if level < tokens + reserve:
                wait = math.ceil((tokens + reserve - level) / rate)
                raise RateLimited(
                    f"{caller} may make {allowed:,g} {self._what}; try again in {wait} s",
                    retry_after=wait,
                )
            self._levels[caller.name] = (level - tokens, now)


class Rates:
    """Holds each caller to its calls a second, and to its searches that find nobody.

    A server's processes count calls together in `shared`. Only one of them runs searches.
    """

    def __init__(self, shared: "Levels | None" = None) -> None:
        self._calls = _Buckets(1, "calls a second", shared)
        self._misses = _Buckets(_HOUR, "searches an hour that find nobody")
        self._missed: OrderedDict[str, float] = OrderedDict()  # When each named search missed.
        self._lock = threading.Lock()

    def count_call(self, caller: Caller, count: int = 1) -> None:
        """Counts one call or this many, or raises RateLimited and counts none."""
        self._calls.take(caller, caller.calls_per_second, count)

    def count_spare_calls(self, caller: Caller, wanted: int) -> int:
        """Counts up to this many calls, and returns how many it could.

        Half a second's worth is left for its other calls, such as a gateway's for other tokens.
        """
        for counted in range(wanted):
            try:
                self._calls.take(caller, caller.calls_per_second, 1, caller.calls_per_second / 2)
            except RateLimited:
                return counted
        return wanted

    def searches(
        self, caller: Caller, count: int, find: Callable[[], list[Found]], call_id: str = ""
    ) -> list[Found]:
        """Runs this many searches. They count as misses meanwhile, so none can pass the limit.

        Searches with one `call_id` count once in an hour. `find` must give them all one answer.
        """
        if not caller.misses_per_hour or self._has_missed(call_id):
            return find()
        self._misses.take(caller, caller.misses_per_hour, count)
        missed = 0
        try:
            found = find()
            missed = sum(not each for each in found)
            return found
        except DamagedPage:  # Which says that nobody was found.
            missed = count
            raise
        finally:
            charged = missed if missed and self._is_first_miss(call_id) else 0
            self._misses.take(caller, caller.misses_per_hour, tokens=charged - count)

    def _has_missed(self, call_id: str) -> bool:
        with self._lock:
            while self._missed and next(iter(self._missed.values())) < time.monotonic() - _HOUR:
                self._missed.popitem(last=False)
            return call_id in self._missed

    def _is_first_miss(self, call_id: str) -> bool:
        with self._lock:
            is_first = call_id not in self._missed
            if call_id and is_first:
                self._missed[call_id] = time.monotonic()
            return is_first
