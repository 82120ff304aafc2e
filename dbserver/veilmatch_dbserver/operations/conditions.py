"""What an enrolment can require of its face: that it is the subject's, or that it is nobody else's.

A comparison needs the authentication server, so none runs inside a transaction. A condition is
checked first, and the enrolment commits only if that check still stands. Otherwise it is checked
again. See docs/protocol.md, "Conditions on an enrolment".
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import Connection, select, update

from veilmatch_core.errors import DuplicateFace, NoMatch, UnknownSubject
from veilmatch_dbserver.access.throttle import Throttle
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.matching.samples import AdmittedSample
from veilmatch_dbserver.operations import identification, verification
from veilmatch_dbserver.storage import revisions, templates
from veilmatch_dbserver.storage.schema import galleries
from veilmatch_dbserver.storage.templates import Template

_MOST_NAMED = 100
_STRICT_CHECKS = 3


@dataclass
class Condition(ABC):
    """One condition on storing this sample as this template."""

    backend: Backend
    gallery: Gallery
    template: Template
    sample: AdmittedSample

    @abstractmethod
    def check(self) -> None:
        """Compares the face with the gallery as it is now, and raises if it must be refused."""

    @abstractmethod
    def stands(self, connection: Connection) -> bool:
        """Returns whether a check has passed, and nothing since could change its outcome."""

    def note_enrolment(self, connection: Connection, revision: int) -> None:  # noqa: B027
        """Writes what other enrolments must know, in the transaction that stores the template."""


@dataclass
class MustMatch(Condition):
    """The face matches one of the subject's templates, or a new subject has none."""

    throttle: Throttle
    may_be_new: bool = True  # A change of photo needs somebody to change.
    _compared: set[bytes] = field(default_factory=set)  # Their templates before the last match.

    def check(self) -> None:
        """Verifies the face, which is an attempt like any other, and raises NoMatch if it fails."""
        with self.backend.store.database.reading() as connection:
            held = self._held(connection)
        with suppress(UnknownSubject):  # They were erased just now, so there is nothing to match.
            if not verification.verify(
                self.backend,
                self.throttle,
                self.gallery,
                self.template.subject,
                list(self.sample.probes),
                self.sample,
                conceal_unknown=False,
            ):
                raise NoMatch
            self._compared = held

    def stands(self, connection: Connection) -> bool:
        """A template that was added since cannot undo a match, but one that was erased can."""
        held = self._held(connection)
        if not (held or self.may_be_new):
            raise verification.unknown_subject(self.gallery, self.template.subject)
        return not held or (bool(self._compared) and self._compared <= held)

    def _held(self, connection: Connection) -> set[bytes]:
        return set(templates.tokens_of(connection, self.gallery.id, self.template.pseudonym))


@dataclass
class Unique(Condition):
    """No template of another subject reaches the search threshold."""

    _checks: int = 0
    _revision: int = 0  # All templates that were enrolled up to this one have been compared.
    _threshold: float = 0.0

    def check(self) -> None:
        """Searches the gallery, or only its newcomers, and raises DuplicateFace on any hit."""
        backend, gallery, probes = self.backend, self.gallery, self.sample.probes
        with backend.store.database.reading() as connection:
            revision = revisions.latest(connection)  # It must be read first.
            newcomers = self._newcomers(connection) if self._checks else None
        if newcomers is None or len(newcomers) > templates.HELD_AT_ONCE:
            [(hits, self._threshold, damaged)] = identification.search(backend, gallery, [probes])
        else:
            damaged = set()
            hits = identification.hits_among(
                backend, gallery, probes, self._threshold, newcomers, damaged
            )
        others = {hit: subject for hit, subject in hits.items() if subject != self.template.subject}
        if subjects := identification.best_of(backend, gallery, others, damaged, _MOST_NAMED):
            raise DuplicateFace(subjects=subjects)
        self._checks, self._revision = self._checks + 1, revision

    def stands(self, connection: Connection) -> bool:
        """At first any newcomer calls for another check, and after a few only a unique one does.

        Otherwise a stream of plain enrolments could hold this one off for ever. Those that it
        passes over came during this call and check nothing, so the outcome is the same as if they
        had come just after it.
        """
        if self._checks < _STRICT_CHECKS:
            return self._checks > 0 and not self._newcomers(connection)
        last_unique = select(galleries.c.last_unique).filter_by(id=self.gallery.id)
        return bool(connection.execute(last_unique).scalar_one() <= self._revision)

    def note_enrolment(self, connection: Connection, revision: int) -> None:
        """Records that the gallery's newest unique enrolment is at this revision."""
        connection.execute(
            update(galleries).filter_by(id=self.gallery.id).values(last_unique=revision)
        )

    def _newcomers(self, connection: Connection) -> list[int]:
        """Returns the templates since the last check, or enough to show that they are many."""
        most = templates.HELD_AT_ONCE + 1
        return templates.added_after(connection, self.gallery.id, self._revision, most)
