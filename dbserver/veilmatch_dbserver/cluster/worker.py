"""What runs in a Ray actor: a shard, which is given public keys, tickets and a URL, and no secret.

It keeps its index in memory only, so a worker that is lost leaves nothing behind to erase. It
draws its own masks, and its own seeds for the oblivious transfers, and none of those leaves it.
"""

import socket
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import ray

from veilmatch_core.errors import ConfigError, Unavailable, WrongKey
from veilmatch_core.protocols import oblivious_transfer
from veilmatch_core.protocols.comparison import MOST_COMPARISONS
from veilmatch_core.ring import Ciphertext, Evaluator
from veilmatch_core.schemes import Scheme
from veilmatch_dbserver.cluster import transport
from veilmatch_dbserver.cluster.transport import PackedHits, PackedMessages, PackedScan
from veilmatch_dbserver.index.partition import Partition
from veilmatch_dbserver.index.scanner import Probe
from veilmatch_dbserver.index.shard import Shard
from veilmatch_dbserver.keyring import BaseTransfers
from veilmatch_dbserver.matching.batch import LocalBatch, Pace, Turn
from veilmatch_dbserver.storage.database import Database
from veilmatch_proto.v1.authentication_pb2 import Ticket
from veilmatch_service import allocator

RELEASE = version("veilmatch")
# A call through Ray costs more than the bytes of a round, so a turn has several rounds.
_PACE = Pace(MOST_COMPARISONS, 4)

Keys = Mapping[str, "ray.ObjectRef[Any]"]  # What `Keyring.fetch` gives, in Ray's object store.
PackedTurn = PackedMessages | PackedHits
T = TypeVar("T")


class Report(NamedTuple):
    host: str
    warmed: bool  # Since this process started.
    templates: int
    bytes: int


class Searches(NamedTuple):
    """Which hidden searches the database server still runs, as of one heartbeat."""

    begun: int  # They are numbered from 0.
    running: frozenset[int]

    def has_ended(self, search: int) -> bool:
        """Returns False also for a search that began after the heartbeat, and overtook it."""
        return search < self.begun and search not in self.running


class Opened(NamedTuple):
    """A shard's part of a hidden search, before any of it is scanned."""

    templates: int
    batches: int
    lacking_transfers: list[str]  # The ids of the keys that it has no base transfers for yet.


@dataclass(repr=False)
class _Search:
    """What a shard keeps between the calls of one hidden search."""

    scheme: Scheme
    batches: dict[int, LocalBatch]
    # By key id, the seeds of base transfers that still wait for their ticket.
    seeds: dict[str, oblivious_transfer.ReceiverSeeds] = field(default_factory=dict)


class _ShardKeyring:
    """What one shard holds for each key. Its base transfers are its own, and end with it."""

    def __init__(self) -> None:
        self.stored: dict[str, ray.ObjectRef[Any]] = {}
        self.transfers: dict[str, BaseTransfers] = {}
        self._evaluators: dict[str, Evaluator] = {}
        self._listed: set[str] = set()

    def evaluator(self, key_id: str) -> Evaluator:
        if (evaluator := self._evaluators.get(key_id)) is None:
            stored = _for_key(self.stored, key_id)
            evaluator = self._evaluators[key_id] = Evaluator(*ray.get(stored))
        return evaluator

    def base_transfers(self, key_id: str) -> BaseTransfers:
        return _for_key(self.transfers, key_id)

    def follow(self, keys: Keys) -> None:
        """Takes the list of current keys, and forgets those that have left it."""
        for retired in self._listed.difference(keys):
            for held in (self.stored, self.transfers, self._evaluators):
                held.pop(retired, None)
        self._listed = set(keys)
        self.stored.update(keys)


def _for_key(held: Mapping[str, T], key_id: str) -> T:
    if (found := held.get(key_id)) is None:
        raise WrongKey("the key changed during the search: fetch the public key again")
    return found


class Worker:
    """A hidden search takes several calls, which name it by a number that is never used again."""

    def __init__(self, url: str, threads: int, release: str) -> None:
        if release != RELEASE:
            raise ConfigError(f"a worker has veilmatch {RELEASE}, and the server {release}")
        allocator.tune()
        self._keyring = _ShardKeyring()
        self._shard = Shard(Database(url, Path()), self._keyring.evaluator, None, threads)
        self._searches: dict[int, _Search] = {}
        self._warmed = False

    def scan(
        self,
        keys: Keys,
        gallery_id: int,
        scheme: Scheme,
        reversed_probes: Mapping[str, Ciphertext],
        visible: bool,
        partition: Partition,
    ) -> PackedScan:
        self._keyring.stored.update(keys)
        job = (gallery_id, scheme, reversed_probes, visible)
        return transport.pack(scheme, self._shard.scan(*job, partition=partition))

    def open(
        self,
        search: int,
        keys: Keys,
        gallery_id: int,
        scheme: Scheme,
        probes: Sequence[Probe],
        partition: Partition,
    ) -> Opened:
        """Plans this shard's part of a hidden search."""
        self._keyring.stored.update(keys)
        plan = self._shard.plan(gallery_id, scheme, probes, partition=partition)
        scans = plan.batches(_PACE.scores_in_a_turn)
        batches = (LocalBatch(scheme, self._keyring, scan, _PACE) for scan in scans)
        self._searches[search] = _Search(scheme, dict(enumerate(batches)))
        lacking = sorted(plan.key_ids.difference(self._keyring.transfers))
        return Opened(plan.templates, len(scans), lacking)

    def encapsulate(self, search: int, key_id: str, public_keys: bytes) -> bytes:
        """Draws seeds for base transfers, and returns the capsules that carry them."""
        self._search(search).seeds[key_id], capsules = oblivious_transfer.encapsulate(public_keys)
        return capsules

    def keep_ticket(self, search: int, key_id: str, ticket: bytes) -> None:
        """Completes the base transfers that this search began, and keeps them for later ones."""
        seeds = self._search(search).seeds.pop(key_id)
        self._keyring.transfers[key_id] = BaseTransfers(seeds, Ticket.FromString(ticket))

    def begin(self, search: int, batch: int, threshold: float) -> PackedTurn:
        return self._packed(search, batch, self._search(search).batches[batch].begin(threshold))

    def renew(self, search: int, batch: int, number: int) -> bytes:
        return self._search(search).batches[batch].renew(number)

    def answer(self, search: int, batch: int, replies: PackedMessages) -> PackedTurn:
        turn = self._search(search).batches[batch].answer(transport.unpack_messages(replies))
        return self._packed(search, batch, turn)

    def _packed(self, search: int, batch: int, turn: Turn) -> PackedTurn:
        """Returns the turn as it crosses the network, and forgets a batch that has ended."""
        if isinstance(turn, list):
            return transport.pack_messages(turn)
        held = self._search(search)
        del held.batches[batch]
        return transport.pack_hits(held.scheme, turn)

    def _search(self, search: int) -> _Search:
        if (held := self._searches.get(search)) is None:
            raise Unavailable("a shard was restarted during the search")
        return held

    def warm(self, keys: Keys, galleries: Mapping[int, Scheme], partition: Partition) -> None:
        self._keyring.follow(keys)
        self._shard.warm(galleries, partition)
        self._warmed = True

    def forget(self, gallery_id: int, scheme: Scheme, page_numbers: Collection[int]) -> None:
        self._shard.forget(gallery_id, scheme, page_numbers)

    def drop(self, gallery_id: int) -> None:
        self._shard.drop(gallery_id)

    def report(self, searches: Searches) -> Report:
        """Answers the heartbeat, and forgets what is left of the searches that have ended."""
        for search in filter(searches.has_ended, list(self._searches)):
            del self._searches[search]
        [held] = self._shard.status()
        return Report(socket.gethostname(), self._warmed, held.templates, held.bytes)
