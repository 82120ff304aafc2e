"""Scores probes against segments, in parts that can each be decided as soon as they are scored."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from veilmatch_core.errors import WrongKey
from veilmatch_core.ring import Ciphertext, TensorProduct, TiledCiphertexts, ring_for
from veilmatch_core.ring.scan import BLOCKS_AT_ONCE, QUERIES_AT_ONCE
from veilmatch_core.schemes import Scheme
from veilmatch_dbserver.index.blocks import Block, BlockId, orbit
from veilmatch_dbserver.index.segment import Evaluators, Segment, Snapshot
from veilmatch_dbserver.scores import Scan
from veilmatch_dbserver.threads import BackgroundPool, Caller

Orbits = Mapping[str, TiledCiphertexts]  # One probe's, by key id.


class Probe(NamedTuple):
    """What a search looks for. With `first_lanes`, only that many of the gallery's are scored."""

    reversed_by_key: Mapping[str, Ciphertext]
    first_lanes: int | None = None

    def reaches(self, scheme: Scheme, segment: int) -> bool:
        """Returns whether any lane of the segment with this number is to be scored."""
        return self.first_lanes is None or segment * scheme.layout.segment_lanes < self.first_lanes

    def parts_of(self, snapshots: Sequence[Snapshot], scheme: Scheme) -> Sequence[Snapshot]:
        """Returns the snapshots, cut down to the lanes that are to be scored."""
        if self.first_lanes is None:
            return snapshots
        return [each.cut_to(self.first_lanes, scheme.lanes) for each in snapshots]


class Held(NamedTuple):
    """A segment, and the snapshot of it that one search keeps."""

    number: int
    segment: Segment
    snapshot: Snapshot


class Part(NamedTuple):
    """The work of scoring a few probes against a few segments, and the most scores it gives."""

    scan: Callable[[], Scan]
    scores: int


@dataclass(frozen=True)
class Plan:
    """A scan that has yet to run. Each probe's parts are in the order of pages."""

    parts: list[Part]
    templates: int
    key_ids: set[str]  # The keys that those templates are under.
    threads: int

    def batches(self, scores: int) -> list[Callable[[], Scan]]:
        """Returns the parts, with small ones joined up to this many scores.

        Each thread is left two, so that it can work on one while the other awaits a reply.
        """
        largest = max([1, *(part.scores for part in self.parts)])
        size = max(1, min(scores // largest, len(self.parts) // (2 * self.threads)))
        starts = range(0, len(self.parts), size)
        return [partial(_scan_all, self.parts[start : start + size]) for start in starts]


def _scan_all(parts: Sequence[Part]) -> Scan:
    return Scan.joined(part.scan() for part in parts)


class _SharedOrbits:
    """The orbits of a few probes are large, so they last only from the first part to the last."""

    def __init__(self, compute: Callable[[], list[Orbits]], parts: int) -> None:
        self._compute, self._parts_left = compute, parts
        self._orbits: list[Orbits] | None = None
        self._lock = threading.Lock()

    def compute_now(self) -> None:
        self._orbits = self._compute()

    def take(self) -> list[Orbits]:
        with self._lock:
            orbits = self._compute() if self._orbits is None else self._orbits
            self._parts_left -= 1
            self._orbits = orbits if self._parts_left else None
            return orbits


class Scanner:
    """Any thread may run a plan's parts, and at most `threads` of them scan at a time."""

    def __init__(self, evaluators: Evaluators, threads: int) -> None:
        self._evaluators, self._threads = evaluators, threads
        self._pool, self._turns = BackgroundPool(threads, "scan"), threading.Semaphore(threads)

    def plan(
        self,
        scheme: Scheme,
        held: Sequence[Held],
        depth: int,
        probes: Sequence[Probe],
        caller: Caller,
        *,
        visible: bool,
    ) -> Plan:
        """Computes the first probes' orbits, and returns the rest of the work.

        Probes go a few at a time, which share one pass over memory.
        """
        parts = []
        for first in range(0, len(probes), QUERIES_AT_ONCE):
            few = dict(enumerate(probes[first : first + QUERIES_AT_ONCE], first))
            reached = [h for h in held if any(p.reaches(scheme, h.number) for p in few.values())]
            chunks = self._in_chunks(reached)
            compute = partial(self._orbits, scheme, reached, depth, list(few.values()), caller)
            orbits = _SharedOrbits(compute, len(chunks))
            if first == 0:
                orbits.compute_now()
            scan = partial(self._scan, scheme, depth, few, orbits, visible)
            parts += [Part(partial(scan, c), len(few) * _templates_in(c)) for c in chunks]
        key_ids = {key_id for each in held for key_id in each.snapshot.live}
        return Plan(parts, _templates_in(held), key_ids, self._threads)

    def run(self, plan: Plan, caller: Caller) -> Scan:
        """Returns all the scores of a plan for one probe."""
        return Scan.joined(self._pool.map(lambda part: part.scan(), plan.parts, caller))

    def _in_chunks(self, held: Sequence[Held]) -> list[Sequence[Held]]:
        """Takes enough segments to fill the scan kernel, and few enough to occupy every thread."""
        blocks = sum(len(each.snapshot.blocks) for each in held)
        filling = round(BLOCKS_AT_ONCE * len(held) / max(blocks, 1))
        size = 1 if _any_spilled(held) else max(1, min(filling, len(held) // self._threads))
        return [held[start : start + size] for start in range(0, len(held), size)]

    def _orbits(
        self, scheme: Scheme, held: Sequence[Held], depth: int, probes: list[Probe], caller: Caller
    ) -> list[Orbits]:
        blocks = [block.id for each in held for block in each.snapshot.blocks]
        spread = partial(self._pool.map, caller=caller)

        def orbits_of(probe: Probe) -> Orbits:
            orbits = {}
            for key_id, ciphertext in probe.reversed_by_key.items():
                depths = [block.depth for block in blocks if block.key_id == key_id]
                if depths := depths + [depth] * _any_spilled(held):
                    evaluator, deepest = self._evaluators(key_id), max(depths)
                    orbits[key_id] = orbit(evaluator, scheme.layout, ciphertext, deepest, spread)
            return orbits

        return list(map(orbits_of, probes))

    def _scan(
        self,
        scheme: Scheme,
        depth: int,
        probes: Mapping[int, Probe],
        shared: _SharedOrbits,
        visible: bool,
        chunk: Sequence[Held],
    ) -> Scan:
        """Returns the scores of these probes, which are given by their numbers."""
        orbits = shared.take()
        with self._turns:
            whole = [
                segment.load(depth) if snapshot.spilled_bytes else snapshot
                for _, segment, snapshot in chunk
            ]
            wanted = {number: probe.parts_of(whole, scheme) for number, probe in probes.items()}
            blocks = {b.id: b for parts in wanted.values() for s in parts for b in s.blocks}
            products = dict(zip(probes, _products(scheme, [*blocks.values()], orbits), strict=True))
            return Scan.joined(
                each.scores(scheme, self._evaluators, products[number], visible).of_probe(number)
                for number, snapshots in wanted.items()
                for each in snapshots
            )

    def close(self) -> None:
        self._pool.close()


def _products(
    scheme: Scheme, blocks: Sequence[Block], orbits: Sequence[Orbits]
) -> list[dict[BlockId, TensorProduct]]:
    """Returns for each probe the product of each block with its orbit under the block's key."""
    products: list[dict[BlockId, TensorProduct]] = [{} for _ in orbits]
    for key_id in {block.id.key_id for block in blocks}:
        if any(key_id not in each for each in orbits):
            raise WrongKey("the key changed during the search: fetch the public key again")
        tiled = {block.id: block.tiled for block in blocks if block.id.key_id == key_id}
        scanned = ring_for(scheme.parameters).scan([*tiled.values()], [o[key_id] for o in orbits])
        for of_probe, found in zip(products, scanned, strict=True):
            of_probe.update(zip(tiled, found, strict=True))
    return products


def _templates_in(held: Sequence[Held]) -> int:
    return sum(len(indices) for each in held for indices, _ in each.snapshot.live.values())


def _any_spilled(held: Sequence[Held]) -> bool:
    return any(each.snapshot.spilled_bytes for each in held)
