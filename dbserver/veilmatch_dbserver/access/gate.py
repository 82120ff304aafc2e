"""Recognises the client of every call, checks its roles, and lets the call take effect once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from veilmatch_core.errors import MalformedCiphertext, RateLimited, VeilmatchError
from veilmatch_core.names import checked_name
from veilmatch_dbserver.access import registry
from veilmatch_dbserver.access.receipts import Receipt, Repeated
from veilmatch_dbserver.access.turns import Turns
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.client import Client
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.storage import audit, outcomes
from veilmatch_dbserver.storage.catalog import Catalog
from veilmatch_dbserver.threads import Caller
from veilmatch_proto.v1.database_pb2 import GalleryRef, Trace
from veilmatch_service.calls import Context, caller_of
from veilmatch_service.origins import Origin
from veilmatch_service.rates import Rates
from veilmatch_service.roles import ClientRole

Reply = TypeVar("Reply", bound=Message)

_READ_KEPT_SECONDS = 600  # For this long, a read that is sent again shares the first one's event.


@dataclass
class Call:
    """One call in progress: who makes it, what it sees, and the audit record so far."""

    backend: Backend  # Metered for this call.
    catalog: Catalog
    client: Client
    event: audit.Event

    def gallery(self, ref: GalleryRef, *roles: ClientRole) -> Gallery:
        """Returns the gallery, provided that the client has one of these roles on it."""
        name = self.event.gallery = checked_name(ref.name, "gallery name")
        self.client.require(name, *roles)
        return self.catalog.gallery(name, ref.id)

    def subject(self, subject: str) -> str:
        """Returns the subject id in its normal form, and notes its pseudonym for the audit."""
        subject = checked_name(subject)
        self.event.subject = self.backend.store.pseudonyms.of(subject).hex()
        return subject

    def require_administrator(self) -> None:
        self.client.require(None, ClientRole.ADMINISTER)

    def trace(self) -> Trace:
        """Returns the call's trace. Its costs show sizes, so they need a client that may enrol."""
        may_know = self.client.may(self.event.gallery, ClientRole.ENROL)
        trace = self.backend.authservers.meter.trace() if may_know else Trace()
        trace.scores_hidden = self.catalog.galleries[self.event.gallery].settings.hide_scores
        return trace


@dataclass
class AuditedCall(Call):
    """A call that ends with a receipt."""

    receipt: Receipt


class Gate:
    """Every call passes through here before it does any work."""

    def __init__(self, backend: Backend, rates: Rates) -> None:
        self._backend, self._store = backend, backend.store
        self.rates, self._turns = rates, Turns()

    def enter(self, context: Context) -> Call:
        """Recognises the client and counts its call. Only calls that read settings stop here."""
        call = self._recognised(context, "")
        self.rates.count_call(call.client)
        return call

    def once(
        self,
        context: Context,
        action: str,
        request: Message,
        work: Callable[[AuditedCall], Reply],
        again: Callable[[AuditedCall, bytes], Reply],
        *,
        look_first: bool = True,
    ) -> Reply:
        """Runs a call's work, and has its receipt written before the reply leaves.

        Work that writes settles the receipt in its own transaction. If another copy of the call
        ends first, `again` gets that one's recorded reply. Without `look_first`, the work itself
        must ask the receipt before it admits a sample.
        """
        call = self._audited(context, action, request)
        over_rate = None
        with self._turns.turn(call.receipt.copy.call, call.backend.caller), suppress(Repeated):
            try:
                self.rates.count_call(call.client)
            except RateLimited as refusal:
                over_rate = refusal
                call.receipt.require_open()  # A call that took effect is not refused afterwards.
                raise
            if look_first:
                call.receipt.require_open()
            with call.receipt.afterwards, self._recording_failure(call):
                call.receipt.finish(reply := work(call))
            return reply
        return again(call, call.receipt.earlier_reply(over_rate))

    @contextmanager
    def audited(
        self, context: Context, action: str, request: Message, *, reads: bool = True
    ) -> Iterator[AuditedCall]:
        """Surrounds a call whose replies are not kept. Every copy runs, with one audit event.

        A later copy that names subjects has an event of its own, since they may be other ones.
        """
        call = self._audited(context, action, request)
        self.rates.count_call(call.client)
        try:
            call.receipt.claim()
        except Repeated:
            call.receipt.earlier_reply()  # It raises, unless this very call has succeeded before.
        with self._recording_failure(call, Repeated):
            yield call
        try:
            call.receipt.finish(Empty(), _READ_KEPT_SECONDS if reads else outcomes.KEPT_SECONDS)
        except Repeated:
            if call.event.hits:
                call.receipt.record_event_alone()

    def _recognised(self, context: Context, action: str) -> Call:
        catalog = self._store.catalog.now()
        client = registry.recognise(self._store, catalog, caller_of(context))
        backend = self._backend.serving(Caller(context.is_active))
        return Call(backend, catalog, client, audit.Event(client.name, action))

    def _audited(self, context: Context, action: str, request: Message) -> AuditedCall:
        call = self._recognised(context, action)
        origin = Origin.from_metadata(context.invocation_metadata())
        call.event.token = origin.token
        receipt = Receipt(self._store, call.client.id, origin, request, call.event)
        return AuditedCall(**vars(call), receipt=receipt)

    @contextmanager
    def _recording_failure(self, call: AuditedCall, *ignored: type[Exception]) -> Iterator[None]:
        """Records a failure and raises it, or raises Repeated if the call has another outcome."""
        try:
            yield
        except Repeated:
            raise
        except BaseException as error:
            call.event.outcome = (
                "cancelled" if isinstance(error, GeneratorExit) else type(error).__name__
            )
            with suppress(VeilmatchError, *ignored):  # The first error is the one to report.
                call.receipt.fail(error)
            if isinstance(error, MalformedCiphertext):
                with suppress(VeilmatchError):
                    registry.strike(self._store, call.client)
            raise
