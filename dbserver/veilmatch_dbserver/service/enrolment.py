"""The call that enrols one template, with the conditions that its request or its gallery sets."""

from contextlib import ExitStack

from sqlalchemy import Connection

from veilmatch_core.errors import DuplicateFace, NoMatch
from veilmatch_dbserver.access.concurrency import Group
from veilmatch_dbserver.access.gate import AuditedCall
from veilmatch_dbserver.access.throttle import Throttle
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.matching.samples import Sample
from veilmatch_dbserver.operations import enrolment, replacement
from veilmatch_dbserver.operations.conditions import Condition, MustMatch, Unique
from veilmatch_dbserver.operations.enrolment import Accepted, Skip
from veilmatch_dbserver.operations.replacement import Replaced
from veilmatch_dbserver.service.base import token_of
from veilmatch_dbserver.service.matching import MatchingCalls
from veilmatch_dbserver.storage import templates
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_proto.v1.stored_pb2 import EnrolOutcome
from veilmatch_service.calls import Context
from veilmatch_service.origins import Origin
from veilmatch_service.roles import ClientRole


class EnrolmentCalls(MatchingCalls):
    def Enrol(self, request: pb.EnrolRequest, context: Context) -> pb.EnrolReply:
        """A refused face is a decision, so it is recorded like a success, and raised afterwards."""
        reply, is_repeat = pb.EnrolReply(), False

        def enrol(call: AuditedCall) -> EnrolOutcome:
            gallery = call.gallery(request.gallery, ClientRole.ENROL)
            outcome = EnrolOutcome(gallery_id=gallery.id)
            try:
                self._store_template(call, request, gallery, outcome)
            except NoMatch:
                outcome.no_match, call.event.outcome = True, "no match"
            except DuplicateFace as found:
                outcome.duplicate, call.event.outcome = True, "duplicate"
                # The caller may be able to read the audit log, so it holds no more than the reply.
                origin = Origin.from_metadata(context.invocation_metadata())
                if call.client.may(gallery.name, ClientRole.IDENTIFY) and not origin.name_nobody:
                    outcome.duplicate_of.extend(map(self.store.pseudonyms.of, found.subjects))
                    call.event.hits = " ".join(other.hex() for other in outcome.duplicate_of)
            reply.MergeFrom(pb.EnrolReply(trace=call.trace()))
            return outcome

        def again(call: AuditedCall, recorded: bytes) -> EnrolOutcome:
            nonlocal is_repeat
            is_repeat = True
            return EnrolOutcome.FromString(recorded)

        outcome = self.gate.once(context, "enrol", request, enrol, again)
        self._raise_refusal(outcome, request.subject)
        reply.template_id, reply.erased = token_of(request.template_id).hex(), outcome.erased
        if outcome.replaced:  # A repeat checks the ledger, since the first copy may have died here.
            replaced = Replaced(outcome.replaced, outcome.newest_replaced_ns)
            pseudonym = self._template(request.subject, request.template_id).pseudonym
            erasure = (self.store, outcome.gallery_id, pseudonym, replaced)
            if not (is_repeat and replacement.is_recorded(*erasure)):
                replacement.record(*erasure)
            reply.replaced.templates = len(outcome.replaced)
            reply.replaced.purged = self.eraser.try_to_purge()
        return reply

    def _store_template(
        self, call: AuditedCall, request: pb.EnrolRequest, gallery: Gallery, outcome: EnrolOutcome
    ) -> None:
        """Enrols the request's sample, and settles the call with this outcome filled in."""
        backend, model = call.backend, request.template.model
        template = self._template(call.subject(request.subject), request.template_id)
        if request.replace and not request.must_match:
            call.client.require(gallery.name, ClientRole.ERASE)
        given, gallery = self._sample_in(request, call, gallery), gallery.for_probe(model)
        unique = request.unique if request.HasField("unique") else gallery.settings.unique
        skip = Skip.SAME_SUBJECT if request.imported else Skip.SAME_TEMPLATE
        skip = Skip.NONE if request.include_erased else skip

        def settle(connection: Connection, accepted: Accepted) -> None:
            if accepted.erased:
                outcome.erased, call.event.outcome = True, "skipped as erased"
            outcome.replaced[:], outcome.newest_replaced_ns = accepted.replaced
            if outcome.replaced:
                call.event.outcome = f"{len(outcome.replaced)} replaced"
            call.receipt.settle(connection, outcome)

        with ExitStack() as stack:
            sample: Sample = given
            conditions: list[Condition] = []
            if unique:
                gallery.require_searchable()
                group = Group(call.client.id, gallery.id)
                stack.enter_context(self.searches.slot(backend.caller, group))
            if unique or request.must_match:
                sample = admitted = given.as_both(backend.matcher(gallery), call.catalog.key_ids)
                if request.must_match:
                    throttle = Throttle(self.attempts, call.receipt)
                    may_be_new = not request.replace
                    conditions.append(
                        MustMatch(backend, gallery, template, admitted, throttle, may_be_new)
                    )
                if unique:
                    conditions.append(Unique(backend, gallery, template, admitted))
            enrolment.enrol(
                backend,
                gallery,
                template,
                sample,
                model,
                skip,
                settle,
                conditions=conditions,
                replace=request.replace,
            )

    def _raise_refusal(self, outcome: EnrolOutcome, subject: str) -> None:
        """The outcome holds pseudonyms, so whoever was erased since is not named."""
        if outcome.no_match:
            raise NoMatch(f"the face does not match subject {subject!r}, and was not enrolled")
        if outcome.duplicate:
            with self.store.database.reading() as connection:
                names = templates.names_of(connection, outcome.gallery_id, [*outcome.duplicate_of])
            raise DuplicateFace(
                "another subject has this face, so it was not enrolled",
                subjects=[names[other] for other in outcome.duplicate_of if other in names],
            )
