"""The index as a whole: asks every shard, and adds shards as the galleries grow."""

import math
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import ray

from veilmatch_core.errors import Unavailable
from veilmatch_core.ring import Ciphertext
from veilmatch_core.schemes import Scheme
from veilmatch_dbserver.cluster.remote_search import RemoteSearch
from veilmatch_dbserver.cluster.remote_shard import ActorOptions, RemoteShard
from veilmatch_dbserver.cluster.transport import unpack
from veilmatch_dbserver.cluster.worker import Keys, Searches
from veilmatch_dbserver.index.partition import Partition
from veilmatch_dbserver.index.scanner import Probe
from veilmatch_dbserver.keyring import Keyring
from veilmatch_dbserver.matching.hidden import HiddenDecider
from veilmatch_dbserver.scores import EncryptedScores, Found, Scan
from veilmatch_dbserver.storage import pages
from veilmatch_dbserver.storage.store import Store
from veilmatch_dbserver.threads import Caller
from veilmatch_proto.v1.database_pb2 import Shard as ShardStatus
from veilmatch_service.observability import log

MAX_SHARDS = 1024
_ERASURE_SECONDS = 20


class ClusterIndex:
    """The first `_serving` shards share the searches. Any others are building their partitions.

    A search reads that number once and tells each shard, so its parts always make up the whole.
    """

    builds_ahead = True  # A first search could not wait for shards to be added.

    def __init__(self, actor_options: ActorOptions, store: Store, keyring: Keyring) -> None:
        self._actor_options, self._settings = actor_options, actor_options.settings
        self._store, self._keyring = store, keyring
        self._shards: list[RemoteShard] = []  # It only grows.
        self._serving = self._wanted = 0
        self._page_counts: dict[int, int] = {}
        self._changed = pages.ChangedGalleries()
        self._stored_keys: dict[str, ray.ObjectRef[Any]] = {}
        self._searches = Searches(0, frozenset())
        self._lock = threading.Lock()
        self._closed = False

    def _keys(self, key_ids: Iterable[str]) -> Keys:
        keys = {}
        for key_id in key_ids:
            if (stored := self._stored_keys.get(key_id)) is None:
                material = self._keyring.fetch(key_id)
                with self._lock:
                    self._require_open()
                    stored = self._stored_keys.setdefault(key_id, ray.put(material))
            keys[key_id] = stored
        return keys

    def _require_open(self) -> None:
        if self._closed:
            raise Unavailable("the database server is stopping")

    def _searchers(self) -> list[RemoteShard]:
        return self._shards[: self._serving]

    def scan(
        self,
        gallery_id: int,
        scheme: Scheme,
        reversed_probes: Mapping[str, Ciphertext],
        visible: bool,
        caller: Caller,
    ) -> Scan:
        job = (self._keys(reversed_probes), gallery_id, scheme, reversed_probes, visible)
        return unpack(scheme, list(self._ask_searchers(caller, "scan", *job).values()))

    def search(
        self,
        gallery_id: int,
        probes: Sequence[Probe],
        decider: HiddenDecider,
        threshold_for: Callable[[int], float],
    ) -> tuple[Found[EncryptedScores], float]:
        keys = self._keys({key_id for probe in probes for key_id in probe.reversed_by_key})
        with self._lock:
            self._require_open()
            job = (keys, gallery_id, decider.scheme, ray.put(probes))  # One copy serves all shards.
        with self._numbered_search() as number:
            opened = self._ask_searchers(decider.authservers.caller, "open", number, *job)
            threshold = threshold_for(sum(part.templates for part in opened.values()))
            search = RemoteSearch(number, decider, self._settings.wait_seconds)
            return search.decide(opened, threshold), threshold

    def _ask_searchers(
        self, caller: Caller, method: str, *arguments: object
    ) -> dict[RemoteShard, Any]:
        """Calls every serving shard with its partition as the last argument, and waits for all."""
        if not (shards := self._searchers()):
            raise Unavailable("the shards have not started yet")
        calls = {s: s.call(method, *arguments, Partition(s.number, len(shards))) for s in shards}
        return {s: call.result(self._settings.wait_seconds, caller) for s, call in calls.items()}

    @contextmanager
    def _numbered_search(self) -> Iterator[int]:
        """However the search ends, the next heartbeat tells the shards to forget it."""
        with self._lock:
            number, running = self._searches
            self._searches = Searches(number + 1, running | {number})
        try:
            yield number
        finally:
            with self._lock:
                begun, running = self._searches
                self._searches = Searches(begun, running - {number})

    def warm(self, galleries: Mapping[int, Scheme]) -> None:
        """It waits for no shard. Being called every second, it is also the shards' heartbeat."""
        for shard in self._shards:
            shard.check(self._searches)
        serving = self._serving  # Searches that began before a shard joined get one more round.
        self._grow(galleries)
        key_ids = self._store.catalog.now().key_ids
        for retired in set(self._stored_keys).difference(key_ids):
            del self._stored_keys[retired]
        keys = self._keys(key_ids)
        for shard in self._shards:
            shard.warm(keys, galleries, Partition(shard.number, max(serving, shard.number + 1)))

    def _index_bytes(self, galleries: Mapping[int, Scheme]) -> int:
        """Counts pages only in the galleries that are new to it, or have changed."""
        with self._store.database.reading() as connection:
            changed = self._changed.since_last_call(connection, galleries)
            known = self._page_counts.keys() - changed
            self._page_counts = {
                id_: self._page_counts[id_] if id_ in known else pages.count(connection, id_)
                for id_ in galleries
            }
        return sum(self._page_counts[id_] * scheme.page_bytes for id_, scheme in galleries.items())

    def _grow(self, galleries: Mapping[int, Scheme]) -> None:
        """One shard joins at a time, and takes part in searches once its partition is built."""
        needed = math.ceil(self._index_bytes(galleries) / 1e9 / self._settings.shard_gigabytes)
        self._wanted = min(MAX_SHARDS, max(self._settings.shards, needed))
        if not self._shards:
            self._add(self._wanted)
            self._serving = self._wanted
        elif len(self._shards) > self._serving and self._shards[-1].problem is None:
            self._serving += 1
            log.info("a shard has joined", shards=self._serving)
        if len(self._shards) == self._serving < self._wanted:
            self._add(1)

    def _add(self, count: int) -> None:
        with self._lock:
            self._require_open()
            for _ in range(count):
                self._shards.append(RemoteShard(len(self._shards), self._actor_options))
                self._shards[-1].check(self._searches)

    def _tell_all(self, method: str, *arguments: object) -> None:
        """Reaches every shard that it can, before it reports one that it cannot."""
        calls, missing = [], None
        for shard in self._shards:
            try:
                if shard.has_started:
                    calls.append(shard.call(method, *arguments))
            except Unavailable as error:
                missing = error
        for call in calls:
            call.result(_ERASURE_SECONDS)
        if missing:
            raise missing

    def forget(self, gallery_id: int, scheme: Scheme, page_numbers: Collection[int]) -> None:
        """A shard that is away comes back empty, or else reads what has changed as it is warmed."""
        self._tell_all("forget", gallery_id, scheme, page_numbers)

    def drop(self, gallery_id: int) -> None:
        with suppress(Unavailable):  # Warming drops it too, and other erasures must not wait.
            self._tell_all("drop", gallery_id)

    def status(self) -> list[ShardStatus]:
        return [shard.status() for shard in self._searchers()] or [ShardStatus(name="0")]

    def problems(self) -> list[str]:
        if not (shards := self._searchers()):
            return ["the shards have not started yet"]
        return [problem for shard in shards if (problem := shard.problem)]

    def warnings(self, index_bytes: int) -> list[str]:
        return [
            f"the index needs {self._wanted} shards and has {self._serving}: {problem}"
            for shard in self._shards[self._serving :]
            if (problem := shard.problem)
        ]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for shard in self._shards:
                shard.close()
