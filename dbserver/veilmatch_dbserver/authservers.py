"""Calls to the authentication server, on whichever of its replicas answers."""

import copy
import itertools
import queue
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from google.protobuf.message import Message

from veilmatch_core.errors import (
    ConfigError,
    PermissionDenied,
    ProtocolError,
    Unauthenticated,
    Unavailable,
    WrongKey,
)
from veilmatch_core.schemes import Scheme
from veilmatch_proto.v1 import authentication_pb2 as pb
from veilmatch_proto.v1.authentication_pb2_grpc import AuthenticationStub
from veilmatch_proto.v1.database_pb2 import Trace
from veilmatch_service.folders import Role
from veilmatch_service.link import Link

T = TypeVar("T")
Method = Callable[[AuthenticationStub], Callable[..., T]]
Exchange = Callable[[pb.CompareRequest | None], pb.CompareReply]

DEADLINE_SECONDS = 20.0


def scheme_id(scheme: Scheme) -> pb.SchemeId:
    return pb.SchemeId(name=scheme.name, dim=scheme.dim)


class AuthServers:
    def __init__(self, folder: Path, addresses: Sequence[str]) -> None:
        self._links = [
            Link(folder, Role.AUTHSERVER, at, AuthenticationStub) for at in sorted(set(addresses))
        ]
        self._turns = itertools.count()
        self._silent: set[Link[AuthenticationStub]] = set()  # They are asked last.
        self._lock = threading.Lock()
        self.trace = Trace()

    def metered(self) -> Self:
        """The same connections, with a trace of its own for one client's call."""
        twin = copy.copy(self)
        twin.trace = Trace()
        return twin

    def replicas(self) -> list[Self]:
        """Each replica alone, in an order that all database servers share."""
        twins = [self.metered() for _ in self._links]
        for twin, link in zip(twins, self._links, strict=True):
            twin._links = [link]
        return twins

    def __str__(self) -> str:
        return ", ".join(link.title for link in self._links)

    def _on_any(self, action: Callable[[AuthenticationStub], T]) -> T:
        turn = next(self._turns) % len(self._links)
        for link in sorted(self._links[turn:] + self._links[:turn], key=self._silent.__contains__):
            try:
                answer = link.call(action)
            except (Unavailable, WrongKey) as error:
                failure = error
            except (Unauthenticated, PermissionDenied, ConfigError) as error:
                failure = Unavailable(f"the database server cannot use {link.title}: {error}")
            else:
                self._silent.discard(link)
                return answer
            self._silent.add(link)
        raise failure

    def _meter(self, started: float, request: Message | None, reply: Any) -> None:
        seconds, sent = time.perf_counter() - started, request.ByteSize() if request else 0
        received = reply.ByteSize()
        with self._lock:
            self.trace.authentication_seconds += seconds
            self.trace.bytes_to_authentication += sent
            self.trace.bytes_from_authentication += received
            self.trace.rounds += 1

    def ask(self, method: Method[T], request: Message, seconds: float = DEADLINE_SECONDS) -> T:
        started = time.perf_counter()
        reply = self._on_any(lambda stub: method(stub)(request, timeout=seconds))
        self._meter(started, request, reply)
        return reply

    def converse(self, dialogue: Callable[[Exchange], T], seconds: float = DEADLINE_SECONDS) -> T:
        """Runs the rounds of a hidden decision on one stream. If that breaks, they start again."""

        def on_stream(stub: AuthenticationStub) -> T:
            outbox: queue.SimpleQueue[pb.CompareRequest | None] = queue.SimpleQueue()
            replies = stub.Compare(iter(outbox.get, None), timeout=seconds)

            def exchange(request: pb.CompareRequest | None) -> pb.CompareReply:
                started = time.perf_counter()
                if request is not None:
                    outbox.put(request)
                if (reply := next(replies, None)) is None:
                    raise ProtocolError("the authentication server broke off a comparison")
                self._meter(started, request, reply)
                return reply

            try:
                result = dialogue(exchange)
                if next(replies, None) is not None:
                    raise ProtocolError("the authentication server sent a reply too many")
                return result
            finally:
                outbox.put(None)
                replies.cancel()

        return self._on_any(on_stream)

    def close(self) -> None:
        for link in self._links:
            link.close()
