"""Streams to the authentication server, each used for one decision after another.

Opening a stream costs more than a hidden verification's two rounds. So one stays open for a second,
which leaves it under gRPC's own deadline and delays no server's stop.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakKeyDictionary

from veilmatch_core.errors import ProtocolError
from veilmatch_proto.v1 import authentication_pb2 as pb
from veilmatch_proto.v1.authentication_pb2_grpc import AuthenticationStub

_REUSE_SECONDS = 1.0
_MOST_IDLE = 4  # Each holds one of the authentication server's threads.


class Stream:
    def __init__(self, stub: AuthenticationStub, seconds: float) -> None:
        self._outbox: queue.SimpleQueue[pb.DecideRequest | None] = queue.SimpleQueue()
        self._in_use = threading.Lock()
        self._in_use.acquire()
        self._deadline = time.monotonic() + seconds + _REUSE_SECONDS
        self._replies = stub.Decide(self._requests(), timeout=seconds + _REUSE_SECONDS)

    def _requests(self) -> Iterator[pb.DecideRequest]:
        """gRPC runs this on a thread of its own. It ends the stream once that lies idle."""
        while True:
            try:
                request = self._outbox.get(timeout=_REUSE_SECONDS)
            except queue.Empty:
                if self._in_use.acquire(blocking=False):
                    return
            else:
                if request is None:
                    return
                yield request

    def claim(self, seconds: float) -> bool:
        """False if it has ended, or has less than this much time left."""
        if not self._in_use.acquire(blocking=False):
            return False
        if not (enough := self._deadline - time.monotonic() >= seconds):
            self.release()
            self.finish()
        return enough

    def release(self) -> None:
        self._in_use.release()

    def send(self, request: pb.DecideRequest) -> None:
        self._outbox.put(request)

    def receive(self) -> pb.DecideReply:
        if (reply := next(self._replies, None)) is None:
            raise ProtocolError("the authentication server broke off a decision")
        return reply

    def finish(self) -> None:
        self._outbox.put(None)

    def cancel(self) -> None:
        self._replies.cancel()
        self.finish()


class Streams:
    def __init__(self) -> None:
        self._idle: WeakKeyDictionary[AuthenticationStub, deque[Stream]] = WeakKeyDictionary()

    @contextmanager
    def borrowed(self, stub: AuthenticationStub, seconds: float) -> Iterator[Stream]:
        """A stream with at least this long to live. After any error it is not used again."""
        idle, stream = self._idle.setdefault(stub, deque()), None
        with suppress(IndexError):
            while stream is None:
                stream = candidate if (candidate := idle.pop()).claim(seconds) else None
        stream = stream or Stream(stub, seconds)
        try:
            yield stream
        except BaseException:
            stream.cancel()
            raise
        if len(idle) < _MOST_IDLE:
            stream.release()
            idle.append(stream)
        else:
            stream.finish()
