"""A call's receipt: its outcome and its audit event, committed together with its effect.

A client names each call with a random id, and may send it any number of times. The first copy to
commit its receipt is the call. Any other is rolled back, and answered from that receipt.

The id is not stored. An outcome is encrypted under a key that is derived from it, so the table
shows nothing of a request or its answer, and no other client can ask for one.
"""

import hmac
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message
from sqlalchemy import Connection

from veilmatch_core import errors
from veilmatch_dbserver.storage import attempts, audit, outcomes, subjects
from veilmatch_dbserver.storage.store import Store
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_proto.v1.stored_pb2 import Outcome
from veilmatch_service import statuses
from veilmatch_service.origins import Origin

_NONCE_BYTES = 12
# These refusals are the call's outcome. After any other failure, a copy of it runs anew.
_FINAL = (
    errors.InvalidArgument,
    errors.NotFound,
    errors.AlreadyExists,
    errors.PermissionDenied,
    errors.DamagedPage,
)
# A client answers these by preparing the call again, so they hold only for the very same bytes.
_UNTIL_PREPARED_AGAIN = (errors.WrongKey, errors.UnknownGallery, errors.RateLimited)


class Repeated(Exception):
    """The call's id has an outcome already, or belongs to another request."""


def _what_is_asked(request: Message, sample_id: str) -> bytes:
    """Returns the request without the parts that change when a client prepares it again."""
    kept: dict[str, Any] = {}
    for field, value in request.ListFields():
        if isinstance(value, pb.GalleryRef):
            value = pb.GalleryRef(name=value.name)
        elif isinstance(value, pb.Sample) and sample_id:
            value = pb.Sample(key_id=sample_id)
        kept[field.name] = value
    return type(request)(**kept).SerializeToString(deterministic=True)


class Receipt:
    """Records how one copy of a call ends, unless another copy has ended first."""

    def __init__(
        self, store: Store, client_id: str, origin: Origin, request: Message, event: audit.Event
    ) -> None:
        self.database, self._event = store.database, event
        # No subject id holds a zero byte, so this is nobody's pseudonym.
        named = f"\0call {client_id} {origin.call_id}".encode()
        secret = hmac.digest(store.pseudonyms.key, named, "sha512")
        asked = f"{event.action}\0{origin.token}\0".encode()
        asked += _what_is_asked(request, origin.sample_id)
        sent = request.SerializeToString(deterministic=True)
        hashes = (hmac.digest(secret[16:32], part, "sha256")[:16] for part in (asked, sent))
        self.copy, self._cipher = outcomes.Copy(secret[:16], *hashes), AESGCM(secret[32:])
        self.events = [event]  # These are audited if the call succeeds: one for each search.
        self.afterwards = ExitStack()  # The gate closes it when the copy has ended.
        self.spend: Callable[[Connection], None] | None = None  # It commits with a decision.
        self.is_spent = self._is_settled = False
        self._matched: set[bytes] = set()

    def note_matches(self, gallery_id: int, pseudonyms: Iterable[bytes]) -> None:
        """Has these subjects' last match recorded in the transaction that settles the call."""
        self._matched.update(attempts.key_of(gallery_id, each) for each in pseudonyms)

    def require_open(self) -> None:
        """Raises Repeated if this copy need not run. It only saves work, and guards no effect."""
        with self.database.reading() as connection:
            if outcomes.closed_to(connection, self.copy):
                raise Repeated

    def claim(self) -> None:
        """Binds the call's id to this request before any of a stream is sent."""
        with self.database.autocommitting() as connection:
            self._write(connection, None)

    def join_attempt(self, connection: Connection) -> bool:
        """Returns whether this copy must pay for the call's attempt: no other holds it."""
        return self._write(connection, None, joining=True).holders == 1

    def settle(
        self, connection: Connection, reply: Message, seconds: int = outcomes.KEPT_SECONDS
    ) -> None:
        """Records the reply and the audit event in this transaction, or raises Repeated."""
        self._close(connection, Outcome(reply=reply.SerializeToString()), seconds)
        self._is_settled = True

    def settle_empty(self, connection: Connection, result: object) -> None:
        """Settles a call whose reply is empty, whatever the result of its operation."""
        self.settle(connection, Empty())

    def finish(self, reply: Message, seconds: int = outcomes.KEPT_SECONDS) -> None:
        """Settles the call in a transaction of its own, unless its effect has done so."""
        if not self._is_settled:
            with self.database.committing() as connection:
                self.settle(connection, reply, seconds)
            self.is_spent = self.spend is not None

    def fail(self, error: BaseException) -> None:
        """Records a failure and its audit event, or raises Repeated."""
        with self.database.committing() as connection:
            if not isinstance(error, _FINAL + _UNTIL_PREPARED_AGAIN):
                self._leave_open(connection, None)
                return
            refusal = Outcome(
                error=type(error).__name__, message=str(error), retry_after=error.retry_after or 0
            )
            if isinstance(error, _UNTIL_PREPARED_AGAIN):
                self._leave_open(connection, refusal)
            else:
                self._close(connection, refusal, outcomes.KEPT_SECONDS)

    def record_event_alone(self) -> None:
        """Records this copy's audit event, and leaves the call's outcome as it is."""
        with self.database.autocommitting() as connection:
            audit.record(connection, self._event)

    def earlier_reply(self, over_rate: errors.RateLimited | None = None) -> bytes:
        """Returns the reply of the copy that ended first, or raises its refusal.

        Another request under the call's id gets `over_rate`, if that is given, and writes nothing.
        """
        with self.database.reading() as connection:
            row = outcomes.closed_to(connection, self.copy)
        if row is None:
            raise errors.Unavailable("another copy of this call is in progress; try again")
        if row.request != self.copy.asked:
            if over_rate:
                raise over_rate
            self._event.outcome = errors.InvalidArgument.__name__
            self.record_event_alone()
            raise errors.InvalidArgument(
                "this idempotency key, or call id, was used for another request; take a new one"
            )
        nonce, body = row.outcome[:_NONCE_BYTES], row.outcome[_NONCE_BYTES:]
        outcome = Outcome.FromString(self._cipher.decrypt(nonce, body, None))
        if outcome.error:
            raise statuses.error_named(outcome.error, outcome.message, outcome.retry_after or None)
        return outcome.reply

    def _close(self, connection: Connection, outcome: Outcome, seconds: int) -> None:
        row = self._write(connection, outcome, spent=self.spend is not None, seconds=seconds)
        for event in [self._event] if outcome.error else self.events:
            audit.record(connection, event, replacing=row.event_id)
        if not outcome.error:  # An erasure, too, locks a subject's row before their attempts.
            subjects.note_matches(connection, self._matched)
        if self.spend:
            self.spend(connection)

    def _leave_open(self, connection: Connection, refusal: Outcome | None) -> None:
        row = self._write(connection, refusal, only_this_copy=refusal is not None)
        event_id = audit.record(connection, self._event, replacing=row.event_id)
        outcomes.note_event(connection, self.copy, event_id)

    def _write(
        self, connection: Connection, outcome: Outcome | None, **terms: Any
    ) -> outcomes.Written:
        encrypted = None
        if outcome is not None:
            nonce = os.urandom(_NONCE_BYTES)
            encrypted = nonce + self._cipher.encrypt(nonce, outcome.SerializeToString(), None)
        if (row := outcomes.write(connection, self.copy, encrypted, **terms)) is None:
            raise Repeated
        return row
