"""Scores under encryption, each with the stored template that it belongs to."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from veilmatch_core.arrays import Integers
from veilmatch_core.protocols import ranking
from veilmatch_core.protocols.concealment import Concealed
from veilmatch_core.ring import Ciphertext, Evaluator
from veilmatch_core.schemes import Scheme


@dataclass(frozen=True, eq=False)
class Scores:
    """Coefficient indices[i] of some ciphertext scores the template in lane lane_numbers[i]."""

    key_id: str
    indices: Integers  # These are ascending.
    lane_numbers: Integers
    revision: int  # Templates that were enrolled after this revision are not among them.
    probe: int = field(default=0, kw_only=True)  # Its number, in a search for several probes.

    def __len__(self) -> int:
        return len(self.indices)


@dataclass(frozen=True, eq=False)
class EncryptedScores(Scores):
    """Scores as they were computed. Their ciphertext must not reach an authentication server."""

    ciphertext: Ciphertext = field(repr=False)

    def made_visible(self, evaluator: Evaluator, scheme: Scheme) -> "ConcealedScores":
        """Returns the same scores as the authentication server may read them."""
        concealed = ranking.smudge(evaluator, scheme, self.ciphertext, self.indices)
        return ConcealedScores(
            self.key_id, self.indices, self.lane_numbers, self.revision, concealed
        )


@dataclass(frozen=True, eq=False)
class ConcealedScores(Scores):
    """Visible scores that are ready to be sent: concealed, and under smudging noise."""

    concealed: Concealed = field(repr=False)


S = TypeVar("S", bound=Scores)


class Hit(NamedTuple, Generic[S]):
    """The score with this number among `scores` has reached a threshold."""

    scores: S
    number: int

    @property
    def coefficient(self) -> int:
        return int(self.scores.indices[self.number])

    @property
    def lane_number(self) -> int:
        return int(self.scores.lane_numbers[self.number])


def hits_at(scores: Sequence[S], numbers: Iterable[int]) -> list[Hit[S]]:
    """Returns the hits with these numbers, which count through one ciphertext after another."""
    starts = [0, *accumulate(map(len, scores))]
    parts = ((bisect(starts, number) - 1, number) for number in numbers)
    return [Hit(scores[part], number - starts[part]) for part, number in parts]


class Scan(NamedTuple):
    """A probe's scores against a whole gallery, and the numbers of the pages that were damaged."""

    scores: list[Scores]
    damaged: set[int]

    @classmethod
    def joined(cls, parts: Iterable["Scan"]) -> "Scan":
        whole = cls([], set())
        for part in parts:
            whole.scores.extend(part.scores)
            whole.damaged.update(part.damaged)
        return whole

    def of_probe(self, number: int) -> "Scan":
        """Returns the same scores, marked as those of the probe with this number."""
        return Scan([replace(part, probe=number) for part in self.scores], self.damaged)


class Found(NamedTuple, Generic[S]):
    """The hits of a search or of a part of it, and the numbers of the pages that were damaged."""

    hits: list[Hit[S]]
    damaged: set[int]

    @classmethod
    def joined(cls, parts: Sequence["Found[S]"]) -> "Found[S]":
        hits = [hit for part in parts for hit in part.hits]
        return cls(hits, {page for part in parts for page in part.damaged})

    def of_probe(self, number: int) -> "Found[S]":
        """Returns what was found for the probe with this number."""
        return Found([hit for hit in self.hits if hit.scores.probe == number], set(self.damaged))


def sorted_by_index(indices: Integers, lane_numbers: Integers) -> tuple[Integers, Integers]:
    """Returns both arrays in the order that makes the indices ascend."""
    order = np.argsort(indices)
    return indices[order], lane_numbers[order]
