"""Limits on each token, so that one cannot use up what the gateway's certificate is allowed."""

import math
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress

from veilmatch_core.errors import RateLimited


class Quota:
    """Counts each token's uses within the last `seconds`, in memory."""

    def __init__(self, seconds: float, what: str) -> None:
        self._seconds, self._what = seconds, what
        self._uses: defaultdict[str, deque[float]] = defaultdict(deque)
        self._lock = threading.Lock()

    def spend(self, token: str, allowed: int) -> float:
        """Returns a receipt for `refund`. With `allowed` 0 there is no limit."""
        with self._lock:
            now, uses = time.monotonic(), self._uses[token]
            while uses and uses[0] <= now:
                uses.popleft()
            if allowed and len(uses) >= allowed:
                raise RateLimited(
                    f"token {token!r} may make {allowed:,} {self._what}; "
                    f"try again in {math.ceil(uses[0] - now)} s"
                )
            uses.append(lapses := now + self._seconds)
            return lapses

    def refund(self, token: str, receipt: float) -> None:
        with self._lock, suppress(ValueError):  # It may have lapsed.
            self._uses[token].remove(receipt)
