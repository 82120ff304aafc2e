"""A shard: the index of some segments, or of all. It holds ciphertexts and public keys only."""

import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from veilmatch_core.errors import Overloaded
from veilmatch_core.protocols.comparison import MOST_COMPARISONS
from veilmatch_core.ring import Ciphertext
from veilmatch_core.schemes import Scheme
from veilmatch_dbserver.index.blocks import best_depth
from veilmatch_dbserver.index.cache import BlockCache
from veilmatch_dbserver.index.partition import WHOLE, Partition
from veilmatch_dbserver.index.scanner import Held, Plan, Probe, Scanner
from veilmatch_dbserver.index.segment import Evaluators, Segment, Snapshot
from veilmatch_dbserver.matching.hidden import HiddenDecider
from veilmatch_dbserver.memory import Memory
from veilmatch_dbserver.scores import EncryptedScores, Found, Scan
from veilmatch_dbserver.storage import pages as stored_pages
from veilmatch_dbserver.storage.database import Database
from veilmatch_dbserver.threads import THE_SERVER, BackgroundPool, Caller
from veilmatch_proto.v1.database_pb2 import Shard as ShardStatus

T = TypeVar("T")

_LONGEST_STALE_SECONDS = 60  # Under constant writing, warming waits no longer than this.
_WARNING_SHARE = 0.8  # Of the memory that the index may take.


@dataclass
class _Gallery:
    segments: dict[int, Segment] = field(default_factory=dict)
    stored_revisions: dict[int, int] = field(default_factory=dict)  # Of other shards' too.
    segment_count: int = 0  # Likewise.
    revision: int = -1
    warmed_revision: int | None = None
    settled: Partition | None = None  # What is built, unless pages have changed since.
    warmed_at: float = field(default_factory=time.monotonic)
    searched_at: float = 0.0
    just_searched: bool = False  # Since the last warming, whose list may be older than the search.
    lock: threading.Lock = field(default_factory=threading.Lock)


class Shard:
    """Every search first asks the database what has changed, so nobody need tell a shard.

    Given a `memory`, it spills the segments that outgrow it, and reads those at each search.
    """

    builds_ahead = False

    def __init__(
        self,
        database: Database,
        evaluators: Evaluators,
        cache: BlockCache | None,
        threads: int,
        memory: Memory | None = None,
    ) -> None:
        self._database, self._evaluators, self._cache = database, evaluators, cache
        self._memory = memory
        self._scanner = Scanner(evaluators, threads)
        self._builders = BackgroundPool(threads, "build")
        self._galleries: dict[int, _Gallery] = {}
        self._changed = stored_pages.ChangedGalleries()

    def _gallery(self, gallery_id: int) -> _Gallery:
        return self._galleries.get(gallery_id) or self._galleries.setdefault(gallery_id, _Gallery())

    def _segment(self, gallery: _Gallery, gallery_id: int, scheme: Scheme, number: int) -> Segment:
        if number not in gallery.segments:
            gallery.settled = None
            cache = self._cache.of(gallery_id, number) if self._cache else None
            gallery.segments[number] = Segment(
                gallery_id, number, scheme, self._database, self._evaluators, cache, self._has_room
            )
        return gallery.segments[number]

    def _has_room(self) -> bool:
        return self._memory is None or self._memory.spare() >= 0

    def _all_segments(self) -> list[tuple[_Gallery, Segment]]:
        """Returns every segment with its gallery, those of the one searched longest ago first."""
        galleries = sorted(self._galleries.values(), key=lambda g: g.searched_at)
        return [(g, segment) for g in galleries for segment in list(g.segments.values())]

    def _survey(
        self, gallery_id: int, scheme: Scheme, partition: Partition
    ) -> tuple[dict[int, Segment], int]:
        """Returns the partition's segments, each told of its changes, and their best depth."""
        gallery, size = self._gallery(gallery_id), scheme.layout.segment_pages
        with gallery.lock, self._database.snapshot() as connection:
            changed = stored_pages.changed_segments(connection, gallery_id, size, gallery.revision)
            gallery.stored_revisions.update(changed)
            gallery.revision = max([gallery.revision, *changed.values()])
            pages, segments = stored_pages.count(connection, gallery_id), {}
            gallery.segment_count = -(-pages // size)
            for number in partition.segments(gallery_id, gallery.segment_count):
                segments[number] = self._segment(gallery, gallery_id, scheme, number)
                segments[number].stored_revision = gallery.stored_revisions[number]
            return segments, best_depth(scheme.layout, min(pages, size * len(segments)))

    def _snapshots(
        self, segments: Mapping[int, Segment], depth: int, caller: Caller = THE_SERVER
    ) -> list[Snapshot]:
        stale = [segment for segment in segments.values() if not segment.is_current(depth)]
        self._builders.map(lambda segment: segment.current(depth), stale, caller)
        return [segment.current(depth) for segment in segments.values()]

    def plan(
        self,
        gallery_id: int,
        scheme: Scheme,
        probes: Sequence[Probe],
        caller: Caller = THE_SERVER,
        partition: Partition = WHOLE,
        *,
        visible: bool = False,
    ) -> Plan:
        """Brings the segments that the probes reach up to date, and returns the scan of them."""
        gallery = self._gallery(gallery_id)
        gallery.searched_at, gallery.just_searched = time.monotonic(), True
        ours, depth = self._survey(gallery_id, scheme, partition)
        segments = {n: ours[n] for n in ours if any(each.reaches(scheme, n) for each in probes)}
        held = list(
            map(Held, segments, segments.values(), self._snapshots(segments, depth, caller))
        )
        return self._scanner.plan(scheme, held, depth, probes, caller, visible=visible)

    def scan(
        self,
        gallery_id: int,
        scheme: Scheme,
        reversed_probes: Mapping[str, Ciphertext],
        visible: bool,
        caller: Caller = THE_SERVER,
        partition: Partition = WHOLE,
    ) -> Scan:
        job = (gallery_id, scheme, [Probe(reversed_probes)], caller, partition)
        return self._making_room(
            lambda: self._scanner.run(self.plan(*job, visible=visible), caller)
        )

    def search(
        self,
        gallery_id: int,
        probes: Sequence[Probe],
        decider: HiddenDecider,
        threshold_for: Callable[[int], float],
    ) -> tuple[Found[EncryptedScores], float]:
        def attempt() -> tuple[Found[EncryptedScores], float]:
            plan = self.plan(gallery_id, decider.scheme, probes, decider.authservers.caller)
            batches = decider.local_batches(plan.batches(MOST_COMPARISONS))
            threshold = threshold_for(plan.templates)
            return decider.decide(batches, threshold), threshold

        return self._making_room(attempt)

    def _making_room(self, search: Callable[[], T]) -> T:
        """Runs the search, and once more with every segment spilled if memory runs out."""
        for _ in range(2):
            with suppress(MemoryError):
                return search()
            if self._memory:  # Other calls have taken more than was reserved for them.
                for _, segment in self._all_segments():
                    segment.spill()
        raise Overloaded("the database server has too little memory for this search")

    def warm(self, galleries: Mapping[int, Scheme], partition: Partition = WHOLE) -> None:
        for gallery_id, gallery in list(self._galleries.items()):
            if not (gallery_id in galleries or gallery.just_searched):
                self._galleries.pop(gallery_id, None)
            gallery.just_searched = False
        if self._cache:
            self._cache.drop_galleries(lambda i: i not in galleries and i not in self._galleries)
        if self._memory:
            self._fit_into(self._memory)
        with self._database.reading() as connection:
            changed = self._changed.since_last_call(connection, galleries)
        for gallery_id in changed:
            self._gallery(gallery_id).settled = None
        for gallery_id, scheme in galleries.items():
            if (gallery := self._gallery(gallery_id)).settled == partition:
                continue
            segments, depth = self._survey(gallery_id, scheme, partition)
            self._drop_others(gallery_id, scheme, partition)
            quiet = gallery.warmed_revision in (None, gallery.revision)
            gallery.warmed_revision = gallery.revision
            if quiet or time.monotonic() - gallery.warmed_at > _LONGEST_STALE_SECONDS:
                gallery.settled = partition  # First, so that an erasure meanwhile undoes it.
                try:
                    self._snapshots(segments, depth)
                except BaseException:
                    gallery.settled = None
                    raise
                gallery.warmed_at = time.monotonic()

    def _drop_others(self, gallery_id: int, scheme: Scheme, partition: Partition) -> None:
        """Lets go of the segments that another shard has taken over, or compaction has deleted."""
        gallery = self._gallery(gallery_id)
        cached = self._cache.segments(gallery_id) if self._cache else set()
        with gallery.lock:
            ours = partition.segments(gallery_id, gallery.segment_count)
            numbers = cached.union(gallery.segments).difference(ours)
            others = [self._segment(gallery, gallery_id, scheme, number) for number in numbers]
        for segment in others:
            segment.clear()

    def _fit_into(self, memory: Memory) -> None:
        """Spills segments once memory is well short, and recalls those that fit again."""
        spare, segments = memory.spare(), self._all_segments()
        if spare < -memory.reserve / 2:
            for _, segment in segments:
                if spare < 0:
                    spare += segment.spill()
            return
        for gallery, segment in reversed(segments):
            if 0 < (size := segment.snapshot.spilled_bytes) < spare - memory.reserve / 4:
                spare, gallery.settled = spare - size, None
                segment.recall()

    def forget(self, gallery_id: int, scheme: Scheme, page_numbers: Collection[int]) -> None:
        gallery = self._gallery(gallery_id)
        for number in {page // scheme.layout.segment_pages for page in page_numbers}:
            with gallery.lock:
                segment = self._segment(gallery, gallery_id, scheme, number)
            segment.forget(page_numbers)
        gallery.settled = None

    def drop(self, gallery_id: int) -> None:
        for segment in list(self._galleries.pop(gallery_id, _Gallery()).segments.values()):
            segment.clear()  # Waits for a build that could still write to the cache.
        if self._cache:
            self._cache.drop_galleries(gallery_id.__eq__)

    def status(self) -> list[ShardStatus]:
        held = [segment.snapshot for _, segment in self._all_segments()]
        templates = sum(len(indices) for snapshot in held for indices, _ in snapshot.live.values())
        size = sum(snapshot.bytes for snapshot in held)
        return [ShardStatus(name="local", ready=True, templates=templates, bytes=size)]

    def problems(self) -> list[str]:
        return []

    def warnings(self, index_bytes: int) -> list[str]:
        if self._memory is None:
            return []
        held, limit = [s.snapshot for _, s in self._all_segments()], self._memory.tightest()
        if spilled := sum(snapshot.spilled_bytes for snapshot in held):
            return [
                f"memory is short, since {limit}: every search reads up to "
                f"{spilled / 1e6:,.1f} MB of the index from disk, and is slower"
            ]
        room = sum(snapshot.bytes for snapshot in held) + self._memory.spare()
        if index_bytes > _WARNING_SHARE * room:
            return [
                f"memory is running short, since {limit}: the galleries that can be searched "
                f"need {index_bytes / 1e6:,.1f} MB for their index, and there is room for "
                f"{max(room, 0) / 1e6:,.1f} MB. Searches read the rest from disk, and are slower"
            ]
        return []

    def close(self) -> None:
        self._scanner.close()
        self._builders.close()
