"""A batch of hidden scores on its way through the comparison, wherever those scores are.

Whoever computes the scores also masks them and reads the replies. So a shard keeps its scores to
itself, and the database server carries only bytes between it and an authentication server.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from veilmatch_core.protocols.comparison import Pending, Precision
from veilmatch_core.schemes import Scheme
from veilmatch_dbserver.matching.comparer import Keys, Rounds, in_rounds
from veilmatch_dbserver.scores import EncryptedScores, Found, Scan, hits_at

Turn = list[bytes] | Found[EncryptedScores]
"""The requests for a batch's next rounds or, after its last, the hits."""


class Pace(NamedTuple):
    """How much of a batch is under way at once."""

    scores_in_a_round: int
    rounds_in_a_turn: int

    @property
    def scores_in_a_turn(self) -> int:
        return self.scores_in_a_round * self.rounds_in_a_turn


class Batch(Protocol):
    """One thread drives it, and answers all requests of a turn before it gets the next."""

    def begin(self, threshold: float) -> Turn:
        """Computes the scores, and returns the first turn."""

    def renew(self, number: int) -> bytes:
        """Returns this request of the turn anew. Nothing of the one before is used again."""

    def answer(self, replies: Sequence[bytes]) -> Turn:
        """Takes the reply to the latest form of each request, and returns the next turn."""


class LocalBatch:
    """A batch whose scores this process computes. It keeps only the ciphertexts that hold a hit."""

    _rounds: Rounds
    _boundary: float

    def __init__(self, scheme: Scheme, keys: Keys, scan: Callable[[], Scan], pace: Pace) -> None:
        self._scheme, self._keys, self._scan, self._pace = scheme, keys, scan, pace
        self._waiting = deque[Sequence[EncryptedScores]]()  # The scores of each unanswered round.
        self._pending: dict[int, Pending] = {}  # By the number of its request in the turn.
        self._found = Found[EncryptedScores]([], set())

    def begin(self, threshold: float) -> Turn:
        self._boundary = self._scheme.boundary(threshold)
        precision = Precision.for_decisions(self._scheme, self._boundary)
        self._rounds = Rounds(self._scheme, precision, self._keys)
        scores, damaged = self._scan()
        encrypted = [part for part in scores if isinstance(part, EncryptedScores)]
        assert len(encrypted) == len(scores)
        rounds = in_rounds(encrypted, self._pace.scores_in_a_round)
        self._waiting.extend(parts for parts, _ in rounds)
        self._found.damaged.update(damaged)
        return self._next_turn()

    def renew(self, number: int) -> bytes:
        scores = self._waiting[number]
        boundaries = np.broadcast_to(self._boundary, sum(map(len, scores)))
        self._pending[number], request = self._rounds.start(scores, boundaries)
        return request

    def answer(self, replies: Sequence[bytes]) -> Turn:
        for number, reply in zip(range(len(self._pending)), replies, strict=True):
            passed = np.flatnonzero(self._rounds.finish(self._pending.pop(number), reply))
            self._found.hits.extend(hits_at(self._waiting.popleft(), passed.tolist()))
        return self._next_turn()

    def _next_turn(self) -> Turn:
        count = min(len(self._waiting), self._pace.rounds_in_a_turn)
        return list(map(self.renew, range(count))) if count else self._found
