"""A gallery: enrol, verify, identify and erase."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Unpack

from veilmatch import batch_search, bulk, duplicates, records, settings
from veilmatch.batch_search import Faces, Identifications
from veilmatch.connection import Connection, next_origin
from veilmatch.duplicates import Duplicates, DuplicatesStep
from veilmatch.encoder import Encoder, ModelSource
from veilmatch.records import LockPage, SubjectExport, SubjectPage, SubjectRecord
from veilmatch.results import (
    Erasure,
    GalleryInfo,
    Identification,
    ImportReport,
    TemplateId,
    Verification,
)
from veilmatch.samples import Embeddings, Face
from veilmatch.settings import GallerySettings
from veilmatch_core.errors import InvalidArgument, NoMatch
from veilmatch_core.names import checked_name
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service.challenges import Action, checked_subject
from veilmatch_service.claims import check_claims

Subject = str | int


class Gallery:
    """From `Client.gallery` or `Client.create_gallery`. Threads may share one.

    A face is an embedding (array, list, tensor or file) or a photo (path, bytes or pixels). In
    `enrol`, `verify`, `require_match` and `identify` it may be a device's answer to a `challenge`.
    """

    def __init__(
        self, connection: Connection, described: pb.Gallery, face_model: ModelSource
    ) -> None:
        self.name, self.scheme, self.dim = described.name, described.scheme, described.dim
        self.model = described.model or None  # As it was when this was opened.
        self._connection, self._encoder = connection, Encoder(described, face_model)
        self._ref = self._encoder.ref
        self._was_unique = described.settings.unique  # It only chooses an enrolment's deadline.

    def __repr__(self) -> str:
        return f"<Gallery {self.name!r}: {self.scheme}, {self.dim} values>"

    def checked(self, face: Face) -> list[Embeddings]:
        """Reads a file or embeds a photo, and checks it, with no call. Each item is one face."""
        rows, model = self._encoder.embeddings(face)
        self._encoder.templates(rows)
        return [Embeddings(row[None], model) for row in rows]

    def challenge(self, action: Action, subject: Subject | None = None) -> str:
        """Returns text with which a device seals a face for one such call, within two minutes.

        Pass the device's answer to that call as `Sealed(answer)`. A search has no subject.
        """
        name = checked_subject(action, subject)
        request = pb.ChallengeRequest(gallery=self._ref, action=action, subject=name)
        return self._connection.call(lambda stub: stub.IssueChallenge, request).challenge

    def enrol(
        self,
        subject: Subject,
        face: Face,
        *,
        template_id: str | None = None,
        unique: bool | None = None,
        must_match: bool = False,
        replace: bool = False,
    ) -> TemplateId:
        """Adds a template, and returns its id once it is on disk. Again: a further template.

        With `unique`, which defaults to the gallery's setting, it raises DuplicateFace if another
        subject matches. With `must_match` it raises NoMatch unless the face matches one of the
        subject's templates, if there are any. `replace` erases those in the same step. With both,
        a subject without templates raises UnknownSubject.

        To repeat an enrolment that timed out and have it stored once, pass the same `template_id`,
        32 random hex digits, both times. If it was erased in between, it stays erased.
        """
        name, (template, sample) = checked_name(subject), self._encoder.single(face)
        request = pb.EnrolRequest(
            gallery=self._ref,
            subject=name,
            template=sample,
            template_id=_new_template_id() if template_id is None else _text(template_id),
            unique=None if unique is None else settings.flag("unique", unique),
            must_match=settings.flag("must_match", must_match),
            replace=settings.flag("replace", replace),
        )
        long = replace or (self._was_unique if unique is None else unique)
        reply, trace = self._connection.send(
            lambda stub: stub.Enrol, request, self._encoder.scheme, template, long=long
        )
        old = reply.replaced
        replaced = Erasure(old.templates, old.purged) if old.templates else None
        return TemplateId(reply.template_id).with_details(trace, reply.erased, replaced)

    def enrol_many(
        self,
        subjects: Iterable[Subject],
        embeddings: Iterable[Face],
        *,
        model: str | None = None,
        progress: bulk.Progress | None = None,
        include_erased: bool = False,
        unique: bool | None = None,
    ) -> ImportReport:
        """The administrator's bulk path. Run again from the same folder, it adds no duplicates.

        `model` is the pin of the model that made the embeddings. `progress` gets (done, total).
        Rows of people who were erased are left out and reported, unless `include_erased` is set.
        With `unique`, which defaults to the gallery's setting, so is each row whose face another
        subject has, in the gallery or in an earlier row.
        """
        options = bulk.Options(
            include_erased, None if unique is None else settings.flag("unique", unique)
        )
        return bulk.enrol_many(
            self._connection, self._encoder, subjects, embeddings, model, progress, options
        )

    def verify(
        self,
        subject: Subject,
        probe: Face,
        *,
        conceal_unknown: bool = False,
        audience: str | None = None,
        nonce: str | None = None,
    ) -> Verification:
        """Whether the probe matches any of the subject's templates.

        With `conceal_unknown`, and always for a client that may not enrol, an unknown subject is a
        non-match like any other. With an `audience`, a match has a `.token`: a short-lived JWT for
        the service of that name, which holds the `nonce` and is checked with `Client.jwks`.
        """
        check_claims(audience, nonce)
        name, (template, sample) = checked_name(subject), self._encoder.single(probe)
        request = pb.VerifyRequest(
            gallery=self._ref,
            subject=name,
            probe=sample,
            conceal_unknown=conceal_unknown,
            audience=audience or "",
            nonce=nonce or "",
        )
        reply, trace = self._connection.send(
            lambda stub: stub.Verify, request, self._encoder.scheme, template
        )
        return Verification(reply.match, trace, reply.token or None)

    def require_match(self, subject: Subject, probe: Face) -> None:
        """As `verify`, but raises NoMatch, so that a forgotten `if` admits nobody."""
        if not self.verify(subject, probe):
            raise NoMatch(f"the probe does not match subject {subject!r}")

    def identify(self, probe: Face, top: int = 5) -> Identification:
        """At most `top` subject ids above the search's threshold, best first, each once."""
        count, (template, sample) = settings.whole_number("top", top), self._encoder.single(probe)
        request = pb.IdentifyRequest(gallery=self._ref, probe=sample, top=count)
        reply, trace = self._connection.send(
            lambda stub: stub.Identify, request, self._encoder.scheme, template, long=True
        )
        return Identification(reply.subjects, trace)

    def identify_many(self, faces: Faces, top: int = 5) -> Identifications:
        """Returns one list of ids for each face, as `identify` does. A generator is not held whole.

        A face that cannot be used gets an empty list with an `error`, and is among `.rejected`.
        """
        return Identifications(self.identify_each(faces, top))

    def identify_each(self, faces: Faces, top: int = 5) -> Iterator[Identification]:
        """Yields the answers of `identify_many` as they come."""
        count = settings.whole_number("top", top)
        return batch_search.BatchSearch(self._connection, self._encoder, count).answers(faces)

    def duplicates(
        self,
        *,
        since: datetime | None = None,
        cursor: str | None = None,
        progress: bulk.Progress | None = None,
    ) -> Duplicates:
        """Returns the pairs of subjects whose stored templates match at the search's threshold.

        With `since`, or the `cursor` of an earlier run, only pairs with a newer template are found.
        `progress` gets (done, total).
        """
        return duplicates.run(self.duplicates_step, since, cursor, progress)

    def duplicates_step(
        self, *, since: datetime | None = None, cursor: str | None = None
    ) -> DuplicatesStep:
        """Takes one short step of `duplicates`. Keep its pairs and cursor to resume at any time."""
        return duplicates.take_step(self._connection, self._ref, since, cursor)

    def subjects(self, *, locked: bool | None = None) -> list[str]:
        """Returns all subject ids, sorted, or with `locked` only those in that state."""
        if locked is not None:
            return records.in_lock_state(self._connection, self._ref, locked)
        parts = self._connection.collect(lambda stub: stub.ListSubjects, self._ref)
        return sorted(subject for part in parts for subject in part.subjects)

    def subject_page(
        self, cursor: str | None = None, *, limit: int = 1000, locked: bool | None = None
    ) -> SubjectPage:
        """Returns the first subject ids, or those after the page that gave `cursor`.

        The order is fixed but not alphabetical. Whoever stays enrolled is listed exactly once.
        """
        return records.page(self._connection, self._ref, cursor, limit, locked)

    def lock_page(self, cursor: str | None = None, *, limit: int = 1000) -> LockPage:
        """Returns who is locked and until when, a page at a time as `subject_page` does."""
        return records.lock_page(self._connection, self._ref, cursor, limit)

    def subject(self, subject: Subject) -> SubjectRecord:
        """Returns the subject's templates, times and lock state, or raises UnknownSubject."""
        request = pb.SubjectRef(gallery=self._ref, subject=checked_name(subject))
        reply = self._connection.call(lambda stub: stub.GetSubject, request)
        return records.record_from(request.subject, reply)

    def export_subject(self, subject: Subject) -> SubjectExport:
        """Returns all that this gallery holds on a person, also if they are not enrolled."""
        return records.export(self._connection, self._ref, checked_name(subject))

    def preview_retention(self, retain_days: float) -> int:
        """Returns how many subjects this `retain_days` would erase at once, and changes nothing."""
        days = settings.days_retained(retain_days)
        request = pb.RetentionQuery(gallery=self._ref, retain_days=days)
        return self._connection.call(lambda stub: stub.PreviewRetention, request).subjects

    def templates(self, subject: Subject) -> list[str]:
        """The ids of the subject's templates, oldest first."""
        request = pb.SubjectRef(gallery=self._ref, subject=checked_name(subject))
        return list(self._connection.call(lambda stub: stub.ListTemplates, request).ids)

    def erase(self, subject: Subject, template: str | None = None) -> Erasure:
        """Erases the subject, or the one template of theirs with this id.

        It stops matching at once.
        """
        template_id = None if template is None else _text(template)
        request = pb.EraseRequest(
            gallery=self._ref, subject=checked_name(subject), template_id=template_id
        )
        reply = self._connection.call(lambda stub: stub.Erase, request, long=True)
        return Erasure(reply.templates, reply.purged)

    def unlock(self, subject: Subject) -> None:
        """Forgets the subject's failed verifications in a row. Those of the day still count."""
        request = pb.SubjectRef(gallery=self._ref, subject=checked_name(subject))
        self._connection.call(lambda stub: stub.Unlock, request)

    def update(
        self, *, erase_overdue: bool = False, **changes: Unpack[GallerySettings]
    ) -> GalleryInfo:
        """Changes thresholds and limits, but cannot weaken a gallery that holds templates.

        A `retain_days` that would erase anyone at once is refused, unless `erase_overdue` is True.
        """
        settings.refuse_removals(changes)
        request = pb.UpdateGalleryRequest(
            gallery=self._ref,
            settings=settings.to_message(changes),
            erase_overdue=erase_overdue is True,
        )
        return settings.info_from(self._connection.call(lambda stub: stub.UpdateGallery, request))

    def info(self) -> GalleryInfo:
        """Settings and size, as they are now."""
        request = pb.GetGalleryRequest(gallery=self._ref, count=True)
        return settings.info_from(self._connection.call(lambda stub: stub.GetGallery, request))


def _new_template_id() -> str:
    """Returns a random id. It follows from the call's, so a repeated HTTP request has the same."""
    return hashlib.sha256(f"template {next_origin().call_id}".encode()).hexdigest()[:32]


def _text(template_id: object) -> str:
    if not isinstance(template_id, str) or not template_id.isascii():
        raise InvalidArgument("a template id is 32 hex digits")
    return template_id
