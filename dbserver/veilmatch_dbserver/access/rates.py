"""Limits on each client's rate. They are kept in memory, so each database server has its own."""

import math
import threading
import time

from veilmatch_core.errors import RateLimited
from veilmatch_dbserver.access.client import Client


class _Buckets:
    """A token bucket for each client, which holds one period's worth."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._levels: dict[str, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def take(self, client_id: str, per_period: float, tokens: int = 1) -> float:
        """Returns 0, or else the seconds until a token is there."""
        if not per_period:
            return 0
        capacity, rate = max(per_period, 1), per_period / self._period
        with self._lock:
            now = time.monotonic()
            level, then = self._levels.get(client_id, (capacity, now))
            level = min(capacity, level + (now - then) * rate)
            if level < tokens:
                return (tokens - level) / rate
            self._levels[client_id] = (level - tokens, now)
            return 0


class Rates:
    def __init__(self) -> None:
        self._calls, self._misses = _Buckets(period=1), _Buckets(period=3600)

    def count_call(self, client: Client) -> None:
        if self._calls.take(client.id, client.calls_per_second):
            raise RateLimited(
                f"client {client.name!r} may make {client.calls_per_second:g} calls a second"
            )

    def count_miss(self, client: Client) -> None:
        """Before the search, so that parallel searches cannot pass the limit."""
        if wait := self._misses.take(client.id, client.misses_per_hour):
            raise RateLimited(
                f"client {client.name!r} may make {client.misses_per_hour:g} searches an hour that "
                f"find nobody; try again in {math.ceil(wait)} s"
            )

    def refund_miss(self, client: Client) -> None:
        self._misses.take(client.id, client.misses_per_hour, tokens=-1)
