"""A hidden search on the shards, for which the database server only carries messages."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from veilmatch_dbserver.cluster.remote_shard import RemoteShard
from veilmatch_dbserver.cluster.transport import (
    in_page_order,
    pack_messages,
    unpack_hits,
    unpack_messages,
)
from veilmatch_dbserver.cluster.worker import Opened
from veilmatch_dbserver.matching.batch import Turn
from veilmatch_dbserver.matching.hidden import HiddenDecider
from veilmatch_dbserver.scores import EncryptedScores, Found


@dataclass(frozen=True)
class RemoteSearch:
    """The search with this number, which the shards have opened."""

    number: int
    decider: HiddenDecider
    wait_seconds: float

    def decide(
        self, opened: Mapping[RemoteShard, Opened], threshold: float
    ) -> Found[EncryptedScores]:
        """Returns the hits of all shards. Their batches take turns, so that all shards work."""
        lacking = [
            (shard, key_id) for shard in opened for key_id in opened[shard].lacking_transfers
        ]
        caller = self.decider.authservers.caller
        self.decider.pool.map(lambda each: self._run_base_transfers(*each), lacking, caller)
        by_shard = (
            [_RemoteBatch(self, shard, number) for number in range(part.batches)]
            for shard, part in opened.items()
        )
        batches = [batch for turn in itertools.zip_longest(*by_shard) for batch in turn if batch]
        hits, damaged = self.decider.decide(batches, threshold)
        hits.sort(key=lambda hit: in_page_order(self.decider.scheme, hit.scores))
        return Found(hits, damaged)

    def _run_base_transfers(self, shard: RemoteShard, key_id: str) -> None:
        """The shard draws the seeds, and they pass here only inside capsules."""
        _, ticket = self.decider.keyring.run_base_transfers(
            key_id, lambda public_keys: (None, self.ask(shard, "encapsulate", key_id, public_keys))
        )
        self.ask(shard, "keep_ticket", key_id, ticket.SerializeToString())

    def ask(self, shard: RemoteShard, method: str, *arguments: object) -> Any:
        """Returns what a method of `Worker` answers for this search."""
        call = shard.call(method, self.number, *arguments)
        return call.result(self.wait_seconds, self.decider.authservers.caller)


@dataclass(frozen=True)
class _RemoteBatch:
    """A `Batch` that stands for a shard's `LocalBatch`."""

    search: RemoteSearch
    shard: RemoteShard
    number: int

    def begin(self, threshold: float) -> Turn:
        return self._turn("begin", threshold)

    def renew(self, number: int) -> bytes:
        request: bytes = self.search.ask(self.shard, "renew", self.number, number)
        return request

    def answer(self, replies: Sequence[bytes]) -> Turn:
        return self._turn("answer", pack_messages(replies))

    def _turn(self, method: str, argument: object) -> Turn:
        turn = self.search.ask(self.shard, method, self.number, argument)
        if isinstance(turn, list):
            return unpack_messages(turn)
        return unpack_hits(self.search.decider.scheme, turn)
