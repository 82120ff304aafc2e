"""A batch of hidden scores on its way through the comparison, wherever those scores are.

Whoever computes the scores also masks them and reads the replies. So a shard keeps its scores to
itself, and the database server carries only bytes between it and an authentication server.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from veilmatch_core.protocols.comparison import Pending, Precision
from veilmatch_core.schemes import Scheme
from veilmatch_dbserver.matching.comparer import Keys, Rounds, in_rounds
from veilmatch_dbserver.scores import EncryptedScores, Found, Scan, hits_at

Turn = bytes | Found[EncryptedScores]
"""The request for a batch's next round or, after its last, the hits."""


class Batch(Protocol):
    """It takes one round at a time, and one thread drives it."""

    def begin(self, threshold: float) -> Turn:
        """Computes the scores, and returns the first request."""

    def renew(self) -> bytes:
        """Returns the present round's request anew. Nothing of the last one is used again."""

    def answer(self, reply: bytes) -> Turn:
        """Takes the reply to the latest request, and returns the next."""


class LocalBatch:
    """A batch whose scores this process computes. It keeps only the ciphertexts that hold a hit."""

    _rounds: Rounds
    _boundary: float
    _pending: Pending

    def __init__(self, scheme: Scheme, keys: Keys, scan: Callable[[], Scan], at_once: int) -> None:
        self._scheme, self._keys, self._scan, self._at_once = scheme, keys, scan, at_once
        self._waiting = deque[Sequence[EncryptedScores]]()  # The scores of each round to come.
        self._found = Found[EncryptedScores]([], set())

    def begin(self, threshold: float) -> Turn:
        self._boundary = self._scheme.boundary(threshold)
        precision = Precision.for_decisions(self._scheme, self._boundary)
        self._rounds = Rounds(self._scheme, precision, self._keys)
        scores, damaged = self._scan()
        encrypted = [part for part in scores if isinstance(part, EncryptedScores)]
        assert len(encrypted) == len(scores)
        self._waiting.extend(parts for parts, _ in in_rounds(encrypted, self._at_once))
        self._found.damaged.update(damaged)
        return self._next_turn()

    def renew(self) -> bytes:
        scores = self._waiting[0]
        boundaries = np.broadcast_to(self._boundary, sum(map(len, scores)))
        self._pending, request = self._rounds.start(scores, boundaries)
        return request

    def answer(self, reply: bytes) -> Turn:
        passed = self._rounds.finish(self._pending, reply)
        del self._pending  # It has opened one reply, and must open no other.
        self._found.hits.extend(hits_at(self._waiting.popleft(), np.flatnonzero(passed).tolist()))
        return self._next_turn()

    def _next_turn(self) -> Turn:
        return self.renew() if self._waiting else self._found
