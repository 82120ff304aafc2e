"""Scores as they cross the network: 20 bytes a template, where they take 48 in memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilmatch_core.ring import ring_for
from veilmatch_core.schemes import RingScheme
from veilmatch_core.wire import Words
from veilmatch_dbserver.matching.scores import Scan, Scores


class _Part(NamedTuple):
    segment: int
    key_id: str
    revision: int
    scores: int


class PackedScan(NamedTuple):
    """A few large arrays, which Ray's object store moves without copying them into a pickle."""

    parts: list[_Part]
    ciphertexts: Words
    positions: NDArray[np.uint16]
    places: NDArray[np.uint16]  # Counted from the segment's first.
    damaged: set[int]


def _segment_places(scheme: RingScheme) -> int:
    return scheme.layout.segment_pages * scheme.layout.lanes


def pack(scheme: RingScheme, scan: Scan) -> PackedScan:
    ring, size = ring_for(scheme.parameters), _segment_places(scheme)
    ciphertexts = np.empty((len(scan.scores), 2, 2, ring.degree), dtype=np.uint32)
    positions, places = np.empty((2, sum(map(len, scan.scores))), dtype=np.uint16)
    parts, start = [], 0
    for i, scores in enumerate(scan.scores):
        segment, stop = int(scores.places[0]) // size, start + len(scores)
        parts.append(_Part(segment, scores.key_id, scores.revision, len(scores)))
        ciphertexts[i] = ring.to_words(scores.ciphertext)
        positions[start:stop], places[start:stop] = scores.positions, scores.places - segment * size
        start = stop
    return PackedScan(parts, ciphertexts, positions, places, scan.damaged)


def unpack(scheme: RingScheme, portions: list[PackedScan]) -> Scan:
    """In the order of a single shard's scan, so that equal scores are ranked alike."""
    found = {}
    for portion in portions:
        start = 0
        for part, words in zip(portion.parts, portion.ciphertexts, strict=True):
            own = slice(start, start := start + part.scores)
            found[part.segment, part.key_id] = Scores(
                part.key_id,
                words.astype(np.float64),
                portion.positions[own].astype(np.int64),
                portion.places[own].astype(np.int64) + part.segment * _segment_places(scheme),
                part.revision,
            )
    damaged = {page for portion in portions for page in portion.damaged}
    return Scan([found[key] for key in sorted(found)], damaged)
