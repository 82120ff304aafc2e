"""The calls that carry samples, and the keys that clients protect those with."""

from google.protobuf.empty_pb2 import Empty
from sqlalchemy import Connection

from veilmatch_core.errors import InvalidArgument, LimitExceeded, PermissionDenied
from veilmatch_core.names import checked_name
from veilmatch_core.protocols.sealing import Sealed
from veilmatch_dbserver.access.gate import AuditedCall, Call
from veilmatch_dbserver.access.throttle import Throttle
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.matching.samples import ClientSample, PublicKeySample, SealedSample
from veilmatch_dbserver.operations import (
    challenges,
    enrolment,
    signing,
    verification,
)
from veilmatch_dbserver.operations.current_key import with_first_key
from veilmatch_dbserver.operations.enrolment import Accepted, Skip
from veilmatch_dbserver.service.base import Calls, as_recorded, token_of
from veilmatch_dbserver.storage import templates, tombstones
from veilmatch_dbserver.storage.challenges import Purpose
from veilmatch_dbserver.storage.templates import Template
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_proto.v1.keys_pb2 import SignedPublicKey, SignedSealingKey
from veilmatch_service import contexts
from veilmatch_service.calls import Context
from veilmatch_service.claims import check_claims
from veilmatch_service.roles import ClientRole

MAX_IDS = 8192


class MatchingCalls(Calls):
    def GetSealingKey(self, request: Empty, context: Context) -> SignedSealingKey:
        call = self.gate.enter(context)
        key_id = with_first_key(call.backend, call.catalog).key_ids[0]
        return call.backend.keyring.sealing_key(key_id)

    def GetPublicKey(self, request: Empty, context: Context) -> SignedPublicKey:
        call = self.gate.enter(context)
        return call.backend.keyring.signed(with_first_key(call.backend, call.catalog).key_ids[0])

    def Verify(self, request: pb.VerifyRequest, context: Context) -> pb.VerifyReply:
        def verify(call: AuditedCall) -> pb.VerifyReply:
            gallery, subject = (
                call.gallery(request.gallery, ClientRole.VERIFY),
                call.subject(request.subject),
            )
            gallery = gallery.for_probe(request.probe.model)
            check_claims(request.audience or None, request.nonce or None)
            match = verification.verify(
                call.backend,
                Throttle(self.attempts, call.receipt),
                gallery,
                subject,
                call.catalog.key_ids,
                self._sample_in(request, call, gallery),
                conceal_unknown=request.conceal_unknown
                or not call.client.may(gallery.name, ClientRole.ENROL),
            )
            call.event.outcome = "match" if match else "no match"
            if match:
                call.receipt.note_matches(gallery.id, [self.store.pseudonyms.of(subject)])
            reply = pb.VerifyReply(match=match, trace=call.trace())
            if match and request.audience:
                reply.token = signing.sign_match(
                    self.store,
                    gallery=gallery.name,
                    subject=subject,
                    client=call.client.name,
                    audience=request.audience,
                    nonce=request.nonce,
                )
            return reply

        again = as_recorded(pb.VerifyReply)
        return self.gate.once(context, "verify", request, verify, again, look_first=False)

    def _sample_in(
        self, request: contexts.Request, call: AuditedCall, gallery: Gallery
    ) -> ClientSample:
        """Returns the request's sample, if this server takes its form. It is not admitted yet."""
        sample = contexts.sample_in(request)
        if (form := sample.WhichOneof("form")) == "answer":
            purpose = Purpose(gallery.id, call.event.action, call.event.subject)
            relayed = challenges.redeem(
                self.store.database, gallery, purpose, sample.answer, call.receipt.copy.sent
            )
            call.catalog.require_current(relayed.key_id)
            return relayed
        if form != "ciphertext":
            return _sealed_sample_in(request, call, gallery)
        if not self.settings.public_key_clients:
            raise PermissionDenied(
                "this deployment takes only sealed samples, and not a ciphertext that the client "
                "made. Use the SDK's default encryption or, if all clients are trusted with the "
                "key, set `public_key_clients = true` in the database server's config.toml"
            )
        call.catalog.require_current(sample.key_id)
        return PublicKeySample(sample.key_id, sample.ciphertext)

    def _template(self, subject: str, template_id: str) -> Template:
        subject = checked_name(subject)
        return Template(token_of(template_id), subject, self.store.pseudonyms.of(subject))

    def FindNewTemplates(self, request: pb.TemplateIds, context: Context) -> pb.NewTemplates:
        call = self.gate.enter(context)
        gallery = call.gallery(request.gallery, ClientRole.ADMINISTER)
        _require_few(len(request.ids))
        if len(request.subjects) not in (0, len(request.ids)):
            raise InvalidArgument("give one subject for each template id, or none")
        tokens = list(map(token_of, request.ids))
        named = enumerate(map(self._template, request.subjects, request.ids))
        with self.store.database.reading() as connection:
            stored = templates.owners(connection, gallery.id, tokens)
            absent = {i: template for i, template in named if template.token not in stored}
            found = tombstones.erased_among(connection, gallery.id, absent, by_subject=True)
        erased = {tokens[i] for i in found}
        return pb.NewTemplates(
            ids=[token.hex() for token in tokens if token not in stored and token not in erased],
            erased=[token.hex() for token in erased],
        )

    def Import(self, request: pb.ImportRequest, context: Context) -> pb.ImportReply:
        def store(call: AuditedCall) -> pb.ImportReply:
            gallery = call.gallery(request.gallery, ClientRole.ADMINISTER)
            if gallery.settings.unique and not request.allow_duplicates:
                raise InvalidArgument(
                    f"gallery {gallery.name!r} is unique, so each row must be sent with Enrol; "
                    "the SDK does that if the import is run again"
                )
            _require_few(len(request.subjects))
            if len(request.subjects) != len(request.template_ids):
                raise InvalidArgument("an import needs one template id for each subject")
            batch = list(map(self._template, request.subjects, request.template_ids))
            sample, model = _sealed_sample_in(request, call, gallery), request.templates.model
            after = token_of(request.after_template_id) if request.after_template_id else None
            reply = pb.ImportReply()

            def settle(connection: Connection, accepted: Accepted) -> None:
                reply.enrolled, reply.erased[:] = len(accepted.new), accepted.erased
                reply.too_early = accepted.too_early
                call.event.outcome = f"{reply.enrolled} enrolled"
                if reply.erased:
                    call.event.outcome += f", {len(reply.erased)} skipped as erased"
                call.receipt.settle(connection, reply)

            skip = Skip.NONE if request.include_erased else Skip.SAME_SUBJECT
            enrolment.import_pages(call.backend, gallery, batch, sample, model, skip, settle, after)
            return reply

        return self.gate.once(context, "import", request, store, as_recorded(pb.ImportReply))


def _sealed_sample_in(request: contexts.Request, call: Call, gallery: Gallery) -> SealedSample:
    """Returns the request's sealed sample, with the context that its seal must open under."""
    sample = contexts.sample_in(request)
    if not sample.HasField("sealed"):
        raise InvalidArgument("the request holds no sealed sample")
    call.catalog.require_current(sample.key_id)
    parts, context = sample.sealed, contexts.context_of(request, gallery.id)
    sealed = Sealed(parts.padded, parts.nonce, parts.shares, parts.seal)
    return SealedSample(sample.key_id, context, sealed)


def _require_few(count: int) -> None:
    if count > MAX_IDS:
        raise LimitExceeded(f"one request takes at most {MAX_IDS:,} templates, not {count:,}")
