"""A client's database servers, of which it calls one for as long as that answers."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from veilmatch_core.errors import DeadlineExceeded, Unauthenticated, Unavailable
from veilmatch_proto.v1.database_pb2_grpc import DatabaseStub
from veilmatch_service.folders import Role
from veilmatch_service.link import Link

T = TypeVar("T")


class Servers:
    """They share one database, where a call's id lets it take effect once, whichever gets it."""

    def __init__(self, folder: Path, addresses: Sequence[str]) -> None:
        self.links = [Link(folder, Role.DBSERVER, at, DatabaseStub) for at in addresses]
        self._preferred = 0

    def call(self, action: Callable[[DatabaseStub], T]) -> T:
        """Runs the action on one server after another, twice round, until one can serve it.

        A server that lets the deadline pass has used up the call's time, so only later calls move.
        """
        first, count = self._preferred, len(self.links)
        if count == 1:
            return self.links[0].call(action)
        failures = {}
        for number in (turn % count for turn in range(first, first + 2 * count)):
            try:
                return self.links[number].call(action, resends=0)
            except (Unavailable, Unauthenticated) as error:  # One's certificate may have expired.
                self._preferred, failures[number] = (number + 1) % count, error
                if isinstance(error, DeadlineExceeded):
                    raise
        # A server that answers with a refusal says more than one that cannot be reached.
        raise min(failures.values(), key=lambda failure: type(failure) is Unavailable)

    def close(self) -> None:
        for link in self.links:
            link.close()
