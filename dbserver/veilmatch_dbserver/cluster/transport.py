"""Scores as they cross the network: 20 bytes a template, or 12 once they are concealed.

Of hidden scores, only the ciphertexts that hold a hit cross it, so that the hits can be ordered.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilmatch_core.protocols.concealment import Concealed
from veilmatch_core.ring import Ciphertext, ring_for
from veilmatch_core.schemes import Scheme
from veilmatch_core.wire import Words
from veilmatch_dbserver.scores import ConcealedScores, EncryptedScores, Found, Hit, Scan, Scores


class _Part(NamedTuple):
    probe: int
    segment: int
    key_id: str
    revision: int
    offsets: NDArray[np.uint16]  # The indices, and the lane numbers from the segment's first.
    words: tuple[Words, Words] | Words  # The halves of a concealed ciphertext, or a whole one.


class PackedScan(NamedTuple):
    parts: list[_Part]
    damaged: set[int]


class PackedHits(NamedTuple):
    parts: list[tuple[_Part, list[int]]]  # Each with the numbers of its scores that hit.
    damaged: set[int]


PackedMessages = list[NDArray[np.uint8]]


def pack_messages(messages: Sequence[bytes]) -> PackedMessages:
    """Returns views of serialised messages, since Ray copies arrays fewer times than bytes."""
    return [np.frombuffer(message, np.uint8) for message in messages]


def unpack_messages(packed: PackedMessages) -> list[bytes]:
    """Returns the messages as gRPC and protobuf take them."""
    return [message.tobytes() for message in packed]


def in_page_order(scheme: Scheme, scores: Scores) -> tuple[int, int, str]:
    """Returns the key that sorts shards' scores as one index gives them, so ties rank alike."""
    return scores.probe, int(scores.lane_numbers[0]) // scheme.layout.segment_lanes, scores.key_id


def pack(scheme: Scheme, scan: Scan) -> PackedScan:
    """Returns a shard's scan in compact arrays, which Ray moves without copying them."""
    return PackedScan([_part(scheme, scores) for scores in scan.scores], scan.damaged)


def unpack(scheme: Scheme, partitions: list[PackedScan]) -> Scan:
    """Returns the shards' scans as one, in page order."""
    scores = [_scores(scheme, part) for partition in partitions for part in partition.parts]
    scores.sort(key=lambda part: in_page_order(scheme, part))
    return Scan(scores, {page for partition in partitions for page in partition.damaged})


def pack_hits(scheme: Scheme, found: Found[EncryptedScores]) -> PackedHits:
    """Returns a batch's hits in compact arrays, with each of their ciphertexts once."""
    numbers: dict[EncryptedScores, list[int]] = {}
    for hit in found.hits:
        numbers.setdefault(hit.scores, []).append(hit.number)
    return PackedHits([(_part(scheme, each), numbers[each]) for each in numbers], found.damaged)


def unpack_hits(scheme: Scheme, packed: PackedHits) -> Found[EncryptedScores]:
    """Returns the hits that `pack_hits` was given."""
    hits = []
    for part, numbers in packed.parts:
        scores = _scores(scheme, part)
        assert isinstance(scores, EncryptedScores)
        hits += [Hit(scores, number) for number in numbers]
    return Found(hits, packed.damaged)


def _part(scheme: Scheme, scores: Scores) -> _Part:
    probe, segment, key_id = in_page_order(scheme, scores)
    lanes = scores.lane_numbers - segment * scheme.layout.segment_lanes
    offsets = np.array([scores.indices, lanes], dtype=np.uint16)
    return _Part(probe, segment, key_id, scores.revision, offsets, _words(scheme, scores))


def _words(scheme: Scheme, scores: Scores) -> tuple[Words, Words] | Words:
    if isinstance(scores, ConcealedScores):
        return scores.concealed.c0, scores.concealed.c1
    assert isinstance(scores, EncryptedScores)
    return ring_for(scheme.parameters).to_words(scores.ciphertext)


def _scores(scheme: Scheme, part: _Part) -> Scores:
    indices, lane_numbers = part.offsets.astype(np.int64)
    lane_numbers += part.segment * scheme.layout.segment_lanes
    common = (part.key_id, indices, lane_numbers, part.revision)
    if isinstance(part.words, tuple):
        concealed = Concealed(part.key_id, indices, *part.words)
        return ConcealedScores(*common, concealed, probe=part.probe)
    return EncryptedScores(*common, Ciphertext(part.words.astype(np.float64)), probe=part.probe)
