"""Calls to the database server, and the keys that their samples are protected with."""

import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from veilmatch.encryption import (
    CurrentKey,
    Encryption,
    EncryptionName,
    PublicKeyEncryption,
    Sealing,
)
from veilmatch.failover import Servers
from veilmatch.folder import ClientSettings
from veilmatch.results import Trace
from veilmatch_core.arrays import Integers
from veilmatch_core.errors import ChallengeExpired, InvalidArgument, LimitExceeded, WrongKey
from veilmatch_core.keys import PublicKey
from veilmatch_core.schemes import Scheme
from veilmatch_core.sealing_keys import SealingKey
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_proto.v1.database_pb2_grpc import DatabaseStub
from veilmatch_service import contexts, signed_keys
from veilmatch_service.link import MAX_CLIENT_REQUEST_BYTES
from veilmatch_service.origins import Origin, new_id

T = TypeVar("T")
Method = Callable[[DatabaseStub], Callable[..., T]]

# The gateway sets this, so that a call carries its HTTP request's token and idempotency key.
given_origin: ContextVar[Origin | None] = ContextVar("origin", default=None)


def next_origin() -> Origin:
    """Returns the origin for a new call. It holds for all copies, however they are sealed."""
    return given_origin.get() or Origin(sample_id=new_id())


class Connection:
    def __init__(self, folder: Path, settings: ClientSettings, encryption: EncryptionName) -> None:
        self.sealing = CurrentKey(lambda: Sealing(self._sealing_key()))
        under_public_key = CurrentKey(lambda: PublicKeyEncryption(self.public_key()))
        ways = {"sealed": self.sealing, "public-key": under_public_key}
        if encryption not in ways:
            raise InvalidArgument(f'encryption is "sealed" or "public-key", not {encryption!r:.40}')
        self.encryption = ways[encryption]
        self.folder, self.settings = folder, settings
        self.link = Servers(folder, settings.addresses)

    def _seconds(self, long: bool) -> float:
        return self.settings.long_timeout if long else self.settings.timeout

    def call(
        self,
        method: Method[T],
        request: Message,
        *,
        long: bool = False,
        origin: Origin | None = None,
    ) -> T:
        """Sends one request and returns its reply. `long` chooses the folder's longer deadline."""
        if request.ByteSize() > MAX_CLIENT_REQUEST_BYTES:
            raise LimitExceeded(
                f"the request is too large: at most {MAX_CLIENT_REQUEST_BYTES:,} bytes are taken"
            )
        reply: T = self.follow(method, request, lambda one: one, self._seconds(long), origin)
        return reply

    def collect(self, method: Method[Any], request: Message) -> list[Any]:
        """Sends one request, and returns all the replies of its stream."""
        return self.follow(method, request, list, self._seconds(True))

    def follow(
        self,
        method: Method[Any],
        request: Message,
        read: Callable[[Any], T],
        timeout: float | None = None,
        origin: Origin | None = None,
    ) -> T:
        """Makes a call, and returns what `read` makes of its reply or its stream.

        If the connection is lost, the call is sent again with the same id, and `read` starts anew.
        """
        metadata = (origin or next_origin()).to_metadata()
        return self.link.call(
            lambda stub: read(method(stub)(request, timeout=timeout, metadata=metadata))
        )

    def public_key(self) -> PublicKey:
        """Returns the server's current public key, once its signature has been checked."""
        return signed_keys.verified(self.call(lambda stub: stub.GetPublicKey, Empty()), self.folder)

    def _sealing_key(self) -> SealingKey:
        signed = self.call(lambda stub: stub.GetSealingKey, Empty())
        return signed_keys.verified_sealing_key(signed, self.folder)

    def send(
        self,
        method: Method[T],
        request: contexts.Request,
        scheme: Scheme,
        template: Integers | None,
        *,
        long: bool = False,
        sealed: bool = False,
    ) -> tuple[T, Trace]:
        """Makes a call with this template in its sample, and returns the reply and its trace.

        With `sealed` the template is sealed, whichever encryption the client was given.
        Without a template, the sample holds a device's answer, which cannot be sealed afresh.
        """
        origin = next_origin() if template is not None else replace(next_origin(), sample_id="")

        def attempt(encryption: Encryption | None = None) -> tuple[T, Trace]:
            started = time.perf_counter()
            if encryption and template is not None:
                encryption.fill(request, scheme, template)
            return self._traced(method, request, started, long, origin)

        if template is not None:
            return (self.sealing if sealed else self.encryption).use(attempt)
        try:
            return attempt()
        except WrongKey:
            raise ChallengeExpired("the challenge's key was rotated; ask for a new one") from None

    def send_searches(
        self, request: pb.IdentifyManyRequest, scheme: Scheme, templates: Sequence[Integers]
    ) -> tuple[pb.IdentifyManyReply, Trace]:
        """Makes one call with these templates in its probes, and returns its reply and trace."""

        def attempt(encryption: Encryption) -> tuple[pb.IdentifyManyReply, Trace]:
            started = time.perf_counter()
            for number, search in enumerate(contexts.searches_in(request)):
                encryption.fill(search, scheme, templates[number])
                request.probes[number].CopyFrom(search.probe)
            # A copy of this call has the very same bytes, so each sealing is a call of its own.
            return self._traced(lambda stub: stub.IdentifyMany, request, started, True, Origin())

        return self.encryption.use(attempt)

    def _traced(
        self, method: Method[T], request: Message, started: float, long: bool, origin: Origin
    ) -> tuple[T, Trace]:
        """Makes a call whose sample has been in the making since `started`."""
        sent = time.perf_counter()
        reply: Any = self.call(method, request, long=long, origin=origin)
        far = reply.trace
        network = time.perf_counter() - sent - far.database_seconds - far.authentication_seconds
        seconds = (
            sent - started,
            max(network, 0),
            far.database_seconds,
            far.authentication_seconds,
        )
        sizes = (request.ByteSize(), far.bytes_to_authentication, far.bytes_from_authentication)
        return reply, Trace(*seconds, *sizes, far.rounds, scores_hidden=far.scores_hidden)
