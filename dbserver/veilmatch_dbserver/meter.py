"""What one client's call spends on the authentication server."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from google.protobuf.message import Message

from veilmatch_proto.v1.database_pb2 import Trace


def _size(message: Message | bytes) -> int:
    return len(message) if isinstance(message, bytes) else message.ByteSize()


class Meter:
    def __init__(self) -> None:
        self._started, self._trace = time.perf_counter(), Trace()
        self._waited: defaultdict[int, float] = defaultdict(float)  # By thread.
        self._lock = threading.Lock()

    def count_round(
        self, requests: Iterable[Message | bytes], reply: Message | bytes, started: float
    ) -> None:
        seconds, sent = time.perf_counter() - started, sum(map(_size, requests))
        with self._lock:
            self._waited[threading.get_ident()] += seconds
            self._trace.bytes_to_authentication += sent
            self._trace.bytes_from_authentication += _size(reply)
            self._trace.rounds += 1

    def trace(self) -> Trace:
        """Returns the totals. It must run on the call's own thread.

        Other threads wait side by side, so the mean of their waits counts.
        """
        others = dict(self._waited)
        own = others.pop(threading.get_ident(), 0.0)
        self._trace.authentication_seconds = waited = own + fmean(others.values() or [0])
        self._trace.database_seconds = max(0, time.perf_counter() - self._started - waited)
        return self._trace
