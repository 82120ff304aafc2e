"""Decisions on scores that neither server sees."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from veilmatch_core.errors import LimitExceeded
from veilmatch_core.protocols.comparison import MOST_COMPARISONS, Precision
from veilmatch_dbserver.matching.batch import Batch, LocalBatch, Pace
from veilmatch_dbserver.matching.comparer import Comparer, in_rounds
from veilmatch_dbserver.matching.decider import Decider
from veilmatch_dbserver.matching.ordering import EncryptedHit, Ordering
from veilmatch_dbserver.scores import EncryptedScores, Found, Scan

MAX_HITS = 100_000  # For each probe.
_PACE = Pace(MOST_COMPARISONS, 1)  # What one round keeps is then still in the processor's cache.


@dataclass(frozen=True)
class HiddenDecider(Decider[EncryptedScores]):
    """`hits` finds which scores pass but not their order, which takes further comparisons."""

    limits_hits: bool = True  # Only a caller that orders no hits may turn this off.

    def hits(self, scores: Sequence[EncryptedScores], threshold: float) -> list[EncryptedHit]:
        rounds = in_rounds(scores, MOST_COMPARISONS)
        scans = [partial(Scan, [*parts], set()) for parts, _ in rounds]
        return self.decide(self.local_batches(scans), threshold).hits

    def local_batches(self, scans: Sequence[Callable[[], Scan]]) -> list[Batch]:
        """Returns a batch for each scan, which this process runs when the batch's turn comes."""
        return [LocalBatch(self.scheme, self.keyring, scan, _PACE) for scan in scans]

    def decide(self, batches: Sequence[Batch], threshold: float) -> Found[EncryptedScores]:
        """Carries the rounds of several batches at a time, and returns their hits in order."""
        hits_by_probe, counting = Counter[int](), threading.Lock()

        def carry(batch: Batch) -> Found[EncryptedScores]:
            turn = batch.begin(threshold)
            while isinstance(turn, list):
                turn = batch.answer([self._reply_to(batch, *each) for each in enumerate(turn)])
            with counting:
                hits_by_probe.update(hit.scores.probe for hit in turn.hits)
                if self.limits_hits and max(hits_by_probe.values(), default=0) > MAX_HITS:
                    raise LimitExceeded(
                        f"more than {MAX_HITS:,} templates hit; raise the search's threshold"
                    )
            return turn

        return Found.joined(self.pool.map(carry, batches, self.authservers.caller))

    def _reply_to(self, batch: Batch, number: int, request: bytes) -> bytes:
        """Sends the request once. Every further attempt, on any replica, sends a new one."""
        attempts = itertools.chain([request], map(batch.renew, itertools.repeat(number)))
        _, reply = self.authservers.exchange(
            lambda stub: stub.CompareSerialised, lambda: (None, next(attempts))
        )
        return reply

    def best(self, subjects: dict[EncryptedHit, str], top: int) -> list[str]:
        precision = Precision.for_ordering(self.scheme)
        comparer = Comparer(self.scheme, precision, self.keyring, self.authservers, self.pool)
        return Ordering(comparer).best_subjects(subjects, top)
