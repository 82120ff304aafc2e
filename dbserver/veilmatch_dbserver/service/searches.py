"""The calls that search a gallery, for one probe or for a few."""

from collections.abc import Sequence
from dataclasses import replace

from veilmatch_core.errors import InvalidArgument, WrongModel
from veilmatch_core.names import checked_name
from veilmatch_dbserver.access.concurrency import Group
from veilmatch_dbserver.access.gate import AuditedCall
from veilmatch_dbserver.operations import identification
from veilmatch_dbserver.service.matching import MatchingCalls
from veilmatch_dbserver.storage import templates
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service.calls import Context
from veilmatch_service.contexts import SEARCHES_IN_A_CALL, searches_in
from veilmatch_service.roles import ClientRole


class SearchCalls(MatchingCalls):
    def Identify(self, request: pb.IdentifyRequest, context: Context) -> pb.IdentifyReply:
        many = self._identify(context, request, [request])
        return pb.IdentifyReply(subjects=many.searches[0].subjects, trace=many.trace)

    def IdentifyMany(
        self, request: pb.IdentifyManyRequest, context: Context
    ) -> pb.IdentifyManyReply:
        if not 1 <= len(request.probes) <= SEARCHES_IN_A_CALL:
            raise InvalidArgument(
                f"one call takes 1 to {SEARCHES_IN_A_CALL} probes, not {len(request.probes):,}"
            )
        if any(probe.HasField("answer") for probe in request.probes):
            raise InvalidArgument("a device's answer needs a call of its own: use Identify")
        if len({probe.model for probe in request.probes}) > 1:
            raise WrongModel("the probes of one call must name the same face model")
        return self._identify(context, request, searches_in(request))

    def _identify(
        self,
        context: Context,
        request: pb.IdentifyRequest | pb.IdentifyManyRequest,
        searches: Sequence[pb.IdentifyRequest],
    ) -> pb.IdentifyManyReply:
        """Runs the request's searches. Each counts against the limits, and has an audit event."""

        def identify(call: AuditedCall) -> pb.IdentifyManyReply:
            gallery = call.gallery(request.gallery, ClientRole.IDENTIFY)
            gallery = gallery.for_probe(searches[0].probe.model)
            if further := len(searches) - 1:
                self.gate.rates.count_call(call.client, further)
            probes = [self._sample_in(search, call, gallery) for search in searches]

            def find() -> list[list[str]]:
                with self.searches.slot(call.backend.caller, Group(call.client.id, gallery.id)):
                    found = identification.identify(
                        call.backend, gallery, call.catalog.key_ids, probes, request.top
                    )
                self._settle(call, gallery.id, found)  # So a copy that ends second is no miss.
                return found

            return _reply(call, self.gate.rates.searches(call.client, len(probes), find))

        def again(call: AuditedCall, recorded: bytes) -> pb.IdentifyManyReply:
            """The record holds pseudonyms, so whoever was erased since is left out."""
            reply = pb.IdentifyManyReply.FromString(recorded)
            gallery = call.catalog.galleries.get(checked_name(request.gallery.name))
            with self.store.database.reading() as connection:
                for search in reply.searches:
                    hits = list(map(bytes.fromhex, search.subjects))
                    enrolled = templates.names_of(connection, gallery.id, hits) if gallery else {}
                    search.subjects[:] = [enrolled[hit] for hit in hits if hit in enrolled]
            return reply

        return self.gate.once(context, "identify", request, identify, again)

    def _settle(self, call: AuditedCall, gallery_id: int, found: list[list[str]]) -> None:
        """Writes the call's receipt, which names the subjects by their pseudonyms."""
        hits = [[self.store.pseudonyms.of(subject).hex() for subject in each] for each in found]
        call.receipt.note_matches(gallery_id, (bytes.fromhex(hit) for each in hits for hit in each))
        call.receipt.events = [
            replace(
                call.event,
                outcome="match" if each else "no match",
                subject="".join(each[:1]),
                hits=" ".join(each),
            )
            for each in hits
        ]
        call.receipt.finish(_reply(call, hits))


def _reply(call: AuditedCall, found: list[list[str]]) -> pb.IdentifyManyReply:
    searches = [pb.IdentifyReply(subjects=subjects) for subjects in found]
    return pb.IdentifyManyReply(searches=searches, trace=call.trace())
