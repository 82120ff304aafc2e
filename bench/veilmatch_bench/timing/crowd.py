"""Synthetic people in a real gallery, and calls on them whose clear answers are known."""

import secrets
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from veilmatch import Client, Identification, Identifications, TemplateId, Verification
from veilmatch.local import LocalDeployment
from veilmatch_bench.timing.clock import Trial
from veilmatch_core.arrays import Floats
from veilmatch_core.schemes import SCHEMES
from veilmatch_core.templates import clear_templates, similarity_at_cosine
from veilmatch_dbserver.host import update_gallery
from veilmatch_dbserver.storage.attempts import FAILURES_A_DAY
from veilmatch_proto.v1.database_pb2 import Gallery

_MATE_COSINE = 0.9
_ROWS_AT_ONCE = 8192
_PROBES = 8
_MOST_STRANGERS = FAILURES_A_DAY // 2  # For one subject, who would otherwise be locked.


class Crowd:
    """Even runs use a new sample of an enrolled person, and odd runs a stranger."""

    def __init__(self, deployment: LocalDeployment, client: Client, scheme: str, dim: int) -> None:
        self._server = deployment.folder / "dbserver"
        cosine = max(0.4, min(0.75, 7 / dim**0.5))  # No stranger reaches it, in any gallery.
        name = f"bench-{secrets.token_hex(4)}"
        self.gallery = client.create_gallery(
            name, scheme, dim, threshold=cosine, identify_threshold=cosine
        )
        self._kind, self._dim = SCHEMES[scheme].kind, dim
        self._threshold = similarity_at_cosine(self._kind, cosine)
        self._random = np.random.default_rng(0)  # Every run has the same people.
        self.size = self._next = 0
        self._erasable: list[int] = []
        self._strangers_tried = Counter[int]()
        # The first few subjects are the ones that are asked for.
        self._first, strangers, noise = self._random.standard_normal((3, _PROBES, dim))
        mates = _MATE_COSINE * self._first + (1 - _MATE_COSINE**2) ** 0.5 * noise
        self.probes: Floats = np.stack([mates, strangers], axis=1).reshape(-1, dim)
        self._hits: list[dict[str, float]] = [{} for _ in self.probes]

    def set_scores(self, scores: str) -> Gallery:
        """Makes the scores "hidden" or "visible", as only the host may, and returns the gallery."""
        return update_gallery(self._server, self.gallery.name, hide_scores=scores == "hidden")

    def newcomers(self, count: int) -> tuple[range, np.ndarray]:
        """Ids and embeddings, counted into the clear answers. The caller enrols them."""
        ids = range(self._next, self._next + count)
        rows = self._random.standard_normal((count, self._dim), dtype=np.float32)
        asked_for = self._first[ids.start : ids.stop]
        rows[: len(asked_for)] = asked_for
        probes = clear_templates(self._kind, self.probes)
        for start in range(0, count, _ROWS_AT_ONCE):
            scores = probes @ clear_templates(self._kind, rows[start : start + _ROWS_AT_ONCE]).T
            for probe, row in np.argwhere(scores >= self._threshold):
                self._hits[probe][str(ids[start + row])] = scores[probe, row]
        self._erasable += ids[len(asked_for) :]
        self._next, self.size = ids.stop, self.size + count
        return ids, rows

    def erase(self, count: int) -> None:
        self._random.shuffle(self._erasable)
        for subject in (self._erasable.pop() for _ in range(count)):
            self.gallery.erase(subject)
            for hits in self._hits:
                hits.pop(str(subject), None)
        self.size -= count

    def claim(self, run: int) -> tuple[str, Floats, bool]:
        """Returns a subject, a probe, and whether they match in the clear.

        The attempt limits stay on, so after many strangers a subject gets only their own probe.
        """
        subject, is_stranger = divmod(run % len(self.probes), 2)
        self._strangers_tried[subject] += is_stranger
        probe = 2 * subject + (is_stranger and self._strangers_tried[subject] <= _MOST_STRANGERS)
        return str(subject), self.probes[probe], str(subject) in self._hits[probe]

    def verification(self, run: int) -> Trial[Verification]:
        subject, probe, match = self.claim(run)
        return partial(self.gallery.verify, subject, probe), lambda answer: answer.match == match

    def verification_by(self, verify: Callable[[str, Floats], bool], run: int) -> Trial[bool]:
        subject, probe, match = self.claim(run)
        return partial(verify, subject, probe), lambda answer: answer == match

    def search(self, run: int) -> Trial[Identification]:
        probe = run % len(self.probes)
        best = self._best(probe)
        return partial(self.gallery.identify, self.probes[probe]), lambda answer: answer == best

    def batch_search(self, count: int) -> Trial[Identifications]:
        probes = np.arange(count) % len(self.probes)
        best = list(map(self._best, probes.tolist()))
        call = partial(self.gallery.identify_many, self.probes[probes])
        return call, lambda answers: answers == best

    def enrolment(self, _: int, *, unique: bool = False) -> Trial[TemplateId]:
        [subject], [embedding] = self.newcomers(1)
        call = partial(self.gallery.enrol, subject, embedding, unique=unique)
        return call, lambda template: self.gallery.templates(subject) == [template]

    def _best(self, probe: int) -> list[str]:
        return sorted(self._hits[probe], key=self._hits[probe].__getitem__, reverse=True)[:5]
