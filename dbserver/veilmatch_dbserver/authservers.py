"""Calls to the authentication server, on whichever of its replicas answers."""

import copy
import itertools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self, TypeVar

import grpc
from google.protobuf.message import Message

from veilmatch_core.errors import (
    ConfigError,
    PermissionDenied,
    Unauthenticated,
    Unavailable,
    VeilmatchError,
    WrongKey,
)
from veilmatch_dbserver.meter import Meter
from veilmatch_dbserver.threads import THE_SERVER, Caller
from veilmatch_proto.v1.authentication_pb2_grpc import AuthenticationStub
from veilmatch_service.folders import Role
from veilmatch_service.link import Link


class Stub(AuthenticationStub):
    """It also takes `Compare` as bytes, so that a shard's messages pass through unparsed."""

    def __init__(self, channel: grpc.Channel) -> None:
        super().__init__(channel)
        self.CompareSerialised: Callable[..., bytes] = channel.unary_unary(
            "/veilmatch.v1.Authentication/Compare"
        )


T = TypeVar("T")
Reply = TypeVar("Reply", bound=Message | bytes)
Method = Callable[[Stub], Callable[..., Reply]]
Request = Message | bytes | list[Message]  # A list is sent as a stream.

DEADLINE_SECONDS = 20.0


class _NotSent(Exception):
    """Carries the failure of a round's first step past the choice of another replica."""

    def __init__(self, cause: VeilmatchError) -> None:
        self.cause = cause


class AuthServers:
    def __init__(self, folder: Path, addresses: Sequence[str]) -> None:
        self._links = [Link(folder, Role.AUTHSERVER, at, Stub) for at in sorted(set(addresses))]
        self._turns = itertools.count()
        self._silent: set[Link[Stub]] = set()  # They are asked last.
        self.meter, self.caller = Meter(), THE_SERVER

    def serving(self, caller: Caller) -> Self:
        """Returns the same connections for one call: metered apart, and used while it waits."""
        twin = copy.copy(self)
        twin.meter, twin.caller = Meter(), caller
        return twin

    def replicas(self) -> list[Self]:
        """Returns each replica alone, in an order that all database servers share."""
        twins = [self.serving(self.caller) for _ in self._links]
        for twin, link in zip(twins, self._links, strict=True):
            twin._links = [link]
        return twins

    @property
    def any_answers(self) -> bool:
        """This is False while every replica has failed its latest call."""
        return not self._silent.issuperset(self._links)

    def __str__(self) -> str:
        return ", ".join(link.title for link in self._links)

    def _on_any(self, action: Callable[[Stub], T]) -> T:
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

    def exchange(
        self,
        method: Method[Reply],
        first_step: Callable[[], tuple[T, Request]],
        seconds: float = DEADLINE_SECONDS,
    ) -> tuple[T, Reply]:
        """Runs one round of a protocol, and returns what its first step kept, with the reply.

        The first step gives what to keep and what to send. It runs anew for every attempt, so no
        mask or pad is sent twice, to one replica or to two.

        Its own failure ends the round, and is no replica's fault. A step that timed out on a shard
        may still run there, and would replace what a later one has kept for the reply.
        """

        def attempt(stub: Stub) -> tuple[T, Reply]:
            try:
                kept, request = first_step()
            except VeilmatchError as error:
                raise _NotSent(error) from None
            started, sent = time.perf_counter(), request if isinstance(request, list) else [request]
            reply = method(stub)(iter(sent) if sent is request else request, timeout=seconds)
            self.meter.count_round(sent, reply, started)
            return kept, reply

        self.caller.require_waiting()
        try:
            return self._on_any(attempt)
        except _NotSent as failure:
            raise failure.cause from None

    def ask(
        self, method: Method[Reply], request: Request, seconds: float = DEADLINE_SECONDS
    ) -> Reply:
        """Returns the reply to a request that is the same for every attempt."""
        return self.exchange(method, lambda: (None, request), seconds)[1]

    def close(self) -> None:
        for link in self._links:
            link.close()
