"""The hidden comparison: the database server learns which scores pass, and nobody sees a score.

    database server        mask, database_shares, start    -> masked scores, Choices
    authentication server  authentication_shares, respond  -> GarbledRows
    database server        finish

The masked phase and the mask are two *shares* of a score. Each server keeps the top bits of its
own, z at the authentication server and w at the database server, which adds the threshold to its
mask. A score passes when (z - w) modulo 2^bits is in the lower half, so that its top bit is 0.

The authentication server garbles that subtraction, with its z built in. The database server gets
the row for each of its lower bits of w by oblivious transfer, and follows the rows to a last bit,
which its own top bit turns into the answer.

What each sees: the authentication server gets uniform phases and pseudorandom bits. The database
server gets uniform bits, and the answer. See docs/protocol.md, "Hidden scores".
"""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from veilmatch_core import randomness, wire
from veilmatch_core.arrays import Booleans, Floats, Integers
from veilmatch_core.errors import ProtocolError
from veilmatch_core.parameters import Parameters
from veilmatch_core.protocols import bounds, oblivious_transfer
from veilmatch_core.protocols.oblivious_transfer import (
    Choices,
    Receiver,
    ReceiverSeeds,
    SenderSeeds,
    Transfers,
)
from veilmatch_core.ring.simd import Array, inlined, kernel, reads, writes
from veilmatch_core.schemes import Scheme

MOST_BITS = 16  # A row holds two labels of one bit fewer, and is one 32-bit message.
MOST_COMPARISONS = 16384  # This limits one message, and so the memory that it takes.

Pairs = NDArray[np.uint16]
"""Rows (i, j), each of which asks for score i minus score j in place of a score itself."""


@dataclass(frozen=True)
class Precision:
    """How both servers cut a phase to a share: times `gain` modulo q, then its top `bits` bits."""

    gain: int
    bits: int

    def __post_init__(self) -> None:
        if not 2 <= self.bits <= MOST_BITS:
            raise ProtocolError(f"a share has 2 to {MOST_BITS} bits, not {self.bits}")

    @classmethod
    def for_decisions(cls, scheme: Scheme, boundary: float) -> "Precision":
        """Returns the precision for comparing similarities, from -1 to 1, with this boundary."""
        return cls._needed(scheme, 1 + abs(boundary), bounds.rounding_allowance(scheme))

    @classmethod
    def for_ordering(cls, scheme: Scheme) -> "Precision":
        """Returns the precision for comparing two similarities with one another.

        An order that rests on several comparisons can err by twice as much as one of them.
        """
        return cls._needed(scheme, 2 + scheme.step, bounds.rounding_allowance(scheme) / 2)

    @classmethod
    def _needed(cls, scheme: Scheme, span: float, error: float) -> "Precision":
        """Returns the fewest bits that decide to within `error`: see equation 13.

        No value lies further than `span` from its boundary, but for errors. The gain is the
        largest that then keeps every difference within half of the modulus.
        """
        share_of_modulus = scheme.unit / scheme.parameters.modulus
        reach = span + 4 * bounds.rounding_allowance(scheme)  # This covers all errors together.
        gain = math.floor(1 / (2 * share_of_modulus * reach))
        return cls(gain, math.ceil(math.log2(1 / (2 * gain * share_of_modulus * error))))


@dataclass(frozen=True, eq=False)
class Shares:
    """One server's shares of a batch of comparisons, each a number under 2^bits."""

    values: NDArray[np.uint16] = field(repr=False)
    bits: int

    @property
    def steps(self) -> int:
        """This is the number of bits below the top one, each of which takes one transfer."""
        return self.bits - 1


@dataclass(frozen=True, eq=False, repr=False)
class Pending:
    """What the database server keeps between its request and the reply."""

    receiver: Receiver
    shares: Shares


@dataclass(frozen=True)
class GarbledRows:
    """The reply: for each step of each comparison, both rows under their transfer's pads."""

    nonce: bytes
    body: bytes = field(repr=False)


def database_shares(
    scheme: Scheme, precision: Precision, masks: Integers, boundaries: Floats, pairs: Pairs | None
) -> Shares:
    """Database server: returns its shares w, given the masks and what each comparison must reach.

    Half of the lowest bit is added, so that cutting errs by at most that much either way.
    """
    offsets = boundaries * (precision.gain * scheme.unit / scheme.parameters.modulus)
    return _cut(scheme.parameters, precision, masks, pairs, offsets + 0.5 / 2**precision.bits)


def start(seeds: ReceiverSeeds, shares: Shares) -> tuple[Pending, Choices]:
    """Database server: returns what it keeps, and the request for one row of each step."""
    bits_of_shares = shares.values >> np.arange(shares.steps, dtype=np.uint16)[:, None] & 1
    receiver, choices = oblivious_transfer.choose(seeds, bits_of_shares.ravel() == 1)
    return Pending(receiver, shares), choices


def authentication_shares(
    parameters: Parameters, precision: Precision, masked_phases: Integers, pairs: Pairs | None
) -> Shares:
    """Authentication server: returns its shares z, given the phases that it has decrypted."""
    return _cut(parameters, precision, masked_phases, pairs, 0)


def respond(seeds: SenderSeeds, shares: Shares, choices: Choices) -> GarbledRows:
    """Authentication server: returns the subtraction from each of its shares, freshly garbled."""
    shape = (shares.steps, len(shares.values))
    rows = np.empty((2, *shape), np.uint32)
    _garble(rows, shares.values, _fresh_labels(shape))
    transfers = oblivious_transfer.send(seeds, choices, rows.reshape(2, -1))
    sent = _bytes_sent(shares.steps)
    body = np.empty((2, len(sent), len(shares.values)), np.uint8)
    _cut_into_bytes(body, transfers.padded.reshape(rows.shape), sent)
    return GarbledRows(transfers.nonce, body.tobytes())


def finish(pending: Pending, reply: GarbledRows) -> Booleans:
    """Database server: returns, for each of its shares, whether the score reaches its boundary."""
    rows = open_rows(pending, reply)
    labels = np.zeros(rows.shape[1], np.uint32)
    _follow(labels, rows)
    return np.asarray(labels == pending.shares.values >> pending.shares.steps)


def open_rows(pending: Pending, reply: GarbledRows) -> NDArray[np.uint32]:
    """Database server: returns all that it can read of the reply, which is one row of each step."""
    sent, count = _bytes_sent(pending.shares.steps), len(pending.shares.values)
    wire.require_length(reply.body, 2 * len(sent) * count, "list of rows")
    padded = np.zeros((2, pending.shares.steps, count), np.uint32)
    _join_bytes(padded, np.ndarray((2, len(sent), count), np.uint8, reply.body), sent)
    transfers = Transfers(reply.nonce, padded.reshape(2, -1))
    return oblivious_transfer.receive(pending.receiver, transfers).reshape(-1, count)


def _cut(
    parameters: Parameters,
    precision: Precision,
    phases: Integers,
    pairs: Pairs | None,
    offsets: Floats | float,
) -> Shares:
    """Returns the top bits of gain * phase / q + offset, modulo 1, for each phase or pair."""
    fractions = phases * (precision.gain / parameters.modulus)
    if pairs is not None:
        if pairs.max() >= len(phases):
            raise ProtocolError("a pair names a score that was not sent")
        fractions = fractions[pairs[:, 0]] - fractions[pairs[:, 1]]
    if not 0 < len(fractions) <= MOST_COMPARISONS:
        raise ProtocolError(f"one message holds 1 to {MOST_COMPARISONS:,} comparisons")
    cells = np.floor((fractions + offsets) * 2**precision.bits).astype(np.int64)
    return Shares((cells & (2**precision.bits - 1)).astype(np.uint16), precision.bits)


@cache
def _bytes_sent(steps: int) -> Integers:
    """Returns (step, lowest bit) for each byte that is sent: those that hold a row's two labels."""
    return np.array([(j, bit) for j in range(steps) for bit in range(0, 2 * (steps - j), 8)])


def _fresh_labels(shape: tuple[int, int]) -> NDArray[np.uint32]:
    """Returns 32 random bits for each step of each comparison, which make that step's labels."""
    count = math.prod(shape)
    return randomness.words(count // 2 + 1).view(np.uint32)[:count].reshape(shape)


@inlined
def _labels(random: int, width: int) -> tuple[int, int]:
    """Returns a step's labels for a borrow of 0 and of 1, with pads this long, from 32 bits."""
    pointer, ones = random & 1, (1 << width) - 1
    return pointer | (random >> 1 & ones) << 1, pointer ^ 1 | (random >> 16 & ones) << 1


@inlined
def _row(entry_0: int, entry_1: int, pointer: int, width: int) -> int:
    """Returns the entries for a borrow of 0 and of 1, with the first where its pointer says."""
    return entry_1 | entry_0 << width if pointer else entry_0 | entry_1 << width


@kernel(writes("uint32", 3), reads("uint16", 1), reads("uint32", 2))
def _garble(rows: Array, shares: Array, random: Array) -> None:
    """Writes rows[w_j, j, i], which takes comparison i through step j: see equation 18.

    Step j subtracts bit j, and its state is the borrow. Each borrow has a *label*: a pointer in
    bit 0, and above it a one-time pad. A row holds two entries, one for each borrow in, and the
    pointer says which is whose. An entry is the next step's label under that borrow's pad. The
    label after the last step is one bit, the top bit of z XOR the borrow.
    """
    steps, count = random.shape
    top_bits = (shares >> steps).astype(np.uint32)
    for j in range(steps):
        width = (steps - j) % MOST_BITS  # The length of the next step's labels, and of the pads.
        kept = 0xFFFF0000 if j == 0 else 0xFFFFFFFF  # The first label, for no borrow, is public: 0.
        drawn, following = random[j], random[j + 1] if j + 1 < steps else top_bits
        rows_for_0, rows_for_1 = rows[0, j], rows[1, j]
        for i in range(count):
            label_0, label_1 = _labels(drawn[i] & kept, width)
            pointer, pad_0, pad_1 = label_0 & 1, label_0 >> 1, label_1 >> 1
            clear, borrowed = _labels(following[i], width - 1)
            # z - w - borrow is negative if both of w and the borrow are 1, or one is and z is 0.
            by_z = clear if shares[i] >> j & 1 else borrowed
            rows_for_0[i] = _row(clear ^ pad_0, by_z ^ pad_1, pointer, width)
            rows_for_1[i] = _row(by_z ^ pad_0, borrowed ^ pad_1, pointer, width)


@kernel(writes("uint32", 1), reads("uint32", 2))
def _follow(labels: Array, rows: Array) -> None:
    """Takes each label through every step, by opening the entry that it points to."""
    steps, count = rows.shape
    for j in range(steps):
        width = steps - j
        for i in range(count):
            pointer, pad = labels[i] & 1, labels[i] >> 1
            entry = rows[j, i] >> width if pointer else rows[j, i]
            labels[i] = (entry ^ pad) & (1 << width) - 1


@kernel(writes("uint8", 3), reads("uint32", 3), reads("int64", 2))
def _cut_into_bytes(body: Array, rows: Array, sent: Array) -> None:
    """Writes to body[choice, k] the byte that sent[k] names, for every comparison."""
    for choice, k in np.ndindex(body.shape[:2]):
        step, bit = sent[k, 0], sent[k, 1] % 32
        for i in range(body.shape[2]):
            body[choice, k, i] = rows[choice, step, i] >> bit


@kernel(writes("uint32", 3), reads("uint8", 3), reads("int64", 2))
def _join_bytes(rows: Array, body: Array, sent: Array) -> None:
    """Undoes `_cut_into_bytes`, into rows that are zero."""
    for choice, k in np.ndindex(body.shape[:2]):
        step, bit = sent[k, 0], sent[k, 1] % 32
        for i in range(body.shape[2]):
            rows[choice, step, i] |= body[choice, k, i] << bit
