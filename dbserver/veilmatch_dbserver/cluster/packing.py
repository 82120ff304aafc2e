"""Scores as they cross the network: 20 bytes a template, or 12 once they are concealed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilmatch_core import wire
from veilmatch_core.ring import ring_for
from veilmatch_core.schemes import RingScheme
from veilmatch_dbserver.matching.scores import Scan, Scores
from veilmatch_proto.v1.authentication_pb2 import Concealed


class _Part(NamedTuple):
    segment: int
    key_id: str
    revision: int
    offsets: NDArray[np.uint16]  # The positions, and the places from the segment's first.
    concealed: bool
    body: NDArray[np.uint8]  # Ray's object store moves arrays without copying them into a pickle.


class PackedScan(NamedTuple):
    parts: list[_Part]
    damaged: set[int]


def _segment_places(scheme: RingScheme) -> int:
    return scheme.layout.segment_pages * scheme.layout.lanes


def _body(scheme: RingScheme, scores: Scores) -> bytes:
    if scores.concealed:
        return scores.concealed.SerializeToString()
    return ring_for(scheme.parameters).to_words(scores.ciphertext).tobytes()


def pack(scheme: RingScheme, scan: Scan) -> PackedScan:
    size, parts = _segment_places(scheme), []
    for scores in scan.scores:
        segment = int(scores.places[0]) // size
        offsets = np.array([scores.positions, scores.places - segment * size], dtype=np.uint16)
        body = np.frombuffer(_body(scheme, scores), np.uint8)
        concealed = scores.concealed is not None
        parts.append(_Part(segment, scores.key_id, scores.revision, offsets, concealed, body))
    return PackedScan(parts, scan.damaged)


def _scores(scheme: RingScheme, part: _Part) -> Scores:
    positions, places = part.offsets.astype(np.int64)
    places += part.segment * _segment_places(scheme)
    if part.concealed:
        concealed = Concealed.FromString(part.body.tobytes())
        return Scores(part.key_id, np.empty(0), positions, places, part.revision, concealed)
    words = wire.ciphertext_from_bytes(part.body.tobytes(), scheme.parameters)
    return Scores(part.key_id, words.astype(np.float64), positions, places, part.revision)


def unpack(scheme: RingScheme, portions: list[PackedScan]) -> Scan:
    """In the order of a single shard's scan, so that equal scores are ranked alike."""
    parts = [part for portion in portions for part in portion.parts]
    parts.sort(key=lambda part: (part.segment, part.key_id))
    damaged = {page for portion in portions for page in portion.damaged}
    return Scan([_scores(scheme, part) for part in parts], damaged)
