"""Makes and carries the messages of the hidden comparison: see `protocols.comparison`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from veilmatch_core.arrays import Booleans, Floats, Integers
from veilmatch_core.errors import ProtocolError
from veilmatch_core.protocols import comparison
from veilmatch_core.protocols.comparison import MOST_COMPARISONS, Pairs, Pending, Precision
from veilmatch_core.protocols.concealment import mask
from veilmatch_core.ring import Ciphertext, Evaluator
from veilmatch_core.schemes import Scheme
from veilmatch_dbserver.authservers import AuthServers
from veilmatch_dbserver.keyring import BaseTransfers, Keyring
from veilmatch_dbserver.scores import EncryptedScores
from veilmatch_dbserver.threads import BackgroundPool
from veilmatch_proto.v1 import authentication_pb2 as pb
from veilmatch_service.messages import concealed_to_message
from veilmatch_service.statuses import from_other_server


class Packed(NamedTuple):
    """A ciphertext under this key holds a score at each of these ascending indices."""

    key_id: str
    ciphertext: Ciphertext
    indices: Integers


P = TypeVar("P", bound=Packed | EncryptedScores)


class Keys(Protocol):
    """What a process needs for each key. No two processes share their base transfers."""

    def evaluator(self, key_id: str) -> Evaluator: ...

    def base_transfers(self, key_id: str) -> BaseTransfers: ...


@dataclass(frozen=True)
class Rounds:
    """The database server's arithmetic before and after a round, which a shard can do as well."""

    scheme: Scheme
    precision: Precision
    keys: Keys

    def start(
        self,
        scores: Sequence[Packed | EncryptedScores],
        boundaries: Floats,
        pairs: Pairs | None = None,
    ) -> tuple[Pending, bytes]:
        """Returns what to keep and the serialised request, both from fresh masks and a nonce."""
        scheme, precision, keys = self.scheme, self.precision, self.keys
        transfers = keys.base_transfers(scores[0].key_id)
        masked = [
            mask(keys.evaluator(part.key_id), part.ciphertext, part.indices, switch_modulus=True)
            for part in scores
        ]
        masks = np.concatenate([masks for masks, _ in masked])
        shares = comparison.database_shares(scheme, precision, masks, boundaries, pairs)
        pending, choices = comparison.start(transfers.seeds, shares)
        request = pb.ComparisonRequest(
            masked_scores=[concealed_to_message(concealed) for _, concealed in masked],
            gain=precision.gain,
            bits=precision.bits,
            pairs=b"" if pairs is None else pairs.tobytes(),
            seeds=transfers.ticket,
            nonce=choices.nonce,
            corrections=choices.corrections,
        )
        return pending, request.SerializeToString()

    @from_other_server()
    def finish(self, pending: Pending, reply: bytes) -> Booleans:
        """Returns whether each comparison passed, given the serialised reply."""
        try:
            rows = pb.GarbledRows.FromString(reply)
        except DecodeError:
            raise ProtocolError("the authentication server's reply cannot be parsed") from None
        return comparison.finish(pending, comparison.GarbledRows(rows.nonce, rows.body))


@dataclass(frozen=True)
class Comparer:
    """Compares encrypted scores with one another, at one precision."""

    scheme: Scheme
    precision: Precision
    keyring: Keyring
    authservers: AuthServers
    pool: BackgroundPool

    def reach(self, scores: Sequence[Packed], boundaries: Floats, minus: Packed) -> Booleans:
        """Returns whether each score, less the one score in `minus`, reaches its boundary.

        It takes as many rounds as that needs.
        """

        def compare_round(round_: tuple[Sequence[Packed], slice]) -> Booleans:
            parts, numbers = round_
            count = numbers.stop - numbers.start
            pairs = np.column_stack([np.arange(count), np.full(count, count)]).astype("<u2")
            return self.compare([*parts, minus], boundaries[numbers], pairs)

        rounds = list(in_rounds(scores, MOST_COMPARISONS))
        return np.concatenate(self.pool.map(compare_round, rounds, self.authservers.caller))

    def compare(self, scores: Sequence[Packed], boundaries: Floats, pairs: Pairs) -> Booleans:
        """Returns whether each pair's difference reaches its boundary, in one round."""
        rounds = Rounds(self.scheme, self.precision, self.keyring)
        start = partial(rounds.start, scores, boundaries, pairs)
        return rounds.finish(*self.authservers.exchange(lambda stub: stub.CompareSerialised, start))


def in_rounds(scores: Sequence[P], at_once: int) -> Iterator[tuple[Sequence[P], slice]]:
    """Yields runs of whole ciphertexts that fit one round, each with the numbers of its scores."""
    first = start = stop = 0
    for i, part in enumerate(scores):
        if stop - start + len(part.indices) > at_once:
            yield scores[first:i], slice(start, stop)
            first, start = i, stop
        stop += len(part.indices)
    if scores:
        yield scores[first:], slice(start, stop)
