"""Oblivious transfer: the receiver gets the one of two messages that its choice bit names.

The receiver learns nothing of the other message, and the sender nothing of the choice. Here the
database server receives and the authentication server sends. Both follow the protocol.

The *base transfers* use ML-KEM, and run once. They leave the receiver with 64 groups of four
seeds, and the sender with all but one seed of each group. The numbers of the missing seeds, two
bits for each group, make up the sender's secret 128-bit *offset*:

    sender    offer_keys    -> public keys
    receiver  encapsulate   -> capsules
    sender    decapsulate

The *extension* turns those seeds into any number of transfers, with AES alone:

    receiver  choose        -> Choices
    sender    send          -> Transfers
    receiver  receive

The seeds never change. Each side draws a fresh nonce for each of its messages, and all that hides
that message depends on the nonce. So there is no counter to keep, and neither a retry nor a fork
can use a pad twice. See docs/protocol.md, "Oblivious transfer".
"""

import hashlib
import os
from dataclasses import dataclass, field
from typing import NewType

import numpy as np
from cryptography.hazmat.primitives.asymmetric.mlkem import MLKEM768PrivateKey, MLKEM768PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numba import types
from numpy.typing import NDArray

from veilmatch_core import randomness, wire
from veilmatch_core.arrays import Booleans
from veilmatch_core.ring.simd import Array, inlined, kernel, reads, writes

Blocks = NDArray[np.uint64]
"""Values of 128 bits, each as two words on the last axis."""

Messages = NDArray[np.uint32]
"""One message of 32 bits for each transfer."""

ReceiverSeeds = NewType("ReceiverSeeds", Blocks)
"""Seed x of every group, for x from 0 to 3, of shape (4, 64 groups, 2)."""

BLOCK_BITS = 128
GROUPS, GROUP_SIZE = BLOCK_BITS // 2, 4
NONCE_BYTES = 32

CHUNK = 2048
"""Each chunk of this many transfers is hashed under AES keys of its own: see equation 17."""

# The sizes and the modulus of ML-KEM-768, from FIPS 203.
_PUBLIC_KEY_BYTES, _CAPSULE_BYTES, _KEY_SEED_BYTES = 1184, 1088, 64
_KEM_MODULUS, _KEM_COEFFICIENTS, _KEM_MATRIX_SEED_BYTES = 3329, 768, 32
_BLOCK_BY_BLOCK = modes.ECB()


@dataclass(frozen=True, eq=False, repr=False)
class SenderSeeds:
    """What the base transfers leave the sender with.

    Each group is renumbered, so that its seed x is the receiver's seed x XOR the missing number.
    That makes seed 0 the missing one, and `seeds` holds those from 1 to 3.
    """

    offset: Blocks
    seeds: Blocks  # Its shape is (3, 64 groups, 2).

    def to_bytes(self) -> bytes:
        """Returns the offset and the seeds in the clear, for the sender to put in a ticket."""
        return self.offset.tobytes() + self.seeds.tobytes()

    @classmethod
    def from_bytes(cls, body: bytes) -> "SenderSeeds":
        """Returns the seeds that `to_bytes` wrote."""
        blocks = np.frombuffer(body, np.uint64).reshape(-1, 2)
        return cls(blocks[0], blocks[1:].reshape(GROUP_SIZE - 1, GROUPS, 2))


@dataclass(frozen=True)
class Choices:
    """The receiver's message: for each group, its choice bits under a pseudorandom pad."""

    nonce: bytes
    corrections: bytes = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Receiver:
    """What the receiver keeps for the reply: each transfer's choice, and the key that it chose."""

    choices: Booleans
    keys: Blocks


@dataclass(frozen=True, eq=False)
class Transfers:
    """The sender's message: both messages of every transfer, each under a pad of its own."""

    nonce: bytes
    padded: Messages = field(repr=False)  # Its shape is (2 choices, transfers).


def offer_keys(secret: bytes) -> bytes:
    """Sender: returns a public key for each seed, given a fresh secret from which it derives all.

    In each group one key has no private key. It cannot be told from the others.
    """
    _, private_keys = _derive_keys(secret)
    return b"".join(
        key.public_key().public_bytes_raw() if key else _key_without_secret()
        for key in private_keys
    )


def encapsulate(public_keys: bytes) -> tuple[ReceiverSeeds, bytes]:
    """Receiver: returns a fresh seed for each public key, and the capsules that carry them."""
    keys = map(MLKEM768PublicKey.from_public_bytes, _one_per_seed(public_keys, _PUBLIC_KEY_BYTES))
    secrets, capsules = zip(*(key.encapsulate() for key in keys), strict=True)
    seeds = np.array(list(map(_seed_from, secrets))).reshape(GROUP_SIZE, GROUPS, 2)
    return ReceiverSeeds(seeds), b"".join(capsules)


def decapsulate(secret: bytes, capsules: bytes) -> SenderSeeds:
    """Sender: returns the seeds that it has private keys for, given the secret of its offer."""
    offset, private_keys = _derive_keys(secret)
    opened = [
        key and _seed_from(key.decapsulate(capsule))
        for key, capsule in zip(private_keys, _one_per_seed(capsules, _CAPSULE_BYTES), strict=True)
    ]
    missing_numbers = _missing_numbers(offset)
    seeds = [
        [opened[GROUPS * (x ^ missing) + group] for group, missing in enumerate(missing_numbers)]
        for x in range(1, GROUP_SIZE)
    ]
    return SenderSeeds(offset, np.array(seeds))


def choose(seeds: ReceiverSeeds, choices: Booleans) -> tuple[Receiver, Choices]:
    """Receiver: returns what it keeps and what it sends, for one transfer for each choice bit.

    The sender lacks one of the four streams that pad each group's correction: see equation 15.
    """
    nonce, (chunks, words) = os.urandom(NONCE_BYTES), _size_of_rows(len(choices))
    packed = np.packbits(choices, bitorder="little").tobytes().ljust(8 * chunks * words, b"\0")
    choice_rows = np.frombuffer(packed, np.uint64).reshape(chunks, words)
    corrections = np.empty((chunks, GROUPS, words), np.uint64)
    keys, inputs = np.empty((chunks, 64 * words, 2), np.uint64), _with_counters(seeds, words)
    for chunk in range(chunks):
        encrypted = _encrypt(inputs, b"stream" + nonce, chunk)
        _receivers_keys(keys[chunk], corrections[chunk], inputs, encrypted, choice_rows[chunk])
    return Receiver(choices, keys), Choices(nonce, corrections.tobytes())


def send(seeds: SenderSeeds, choices: Choices, messages: Messages) -> Transfers:
    """Sender: returns the messages, of shape (2 choices, transfers), each under its own pad.

    It computes each transfer's key for the choice 0, and the key for the choice 1 differs from
    that by the offset. The receiver holds the one that it chose: see equation 16.
    """
    chunks, words = _size_of_rows(messages.shape[1])
    wire.require_length(choices.nonce, NONCE_BYTES, "nonce")
    wire.require_length(choices.corrections, 8 * chunks * GROUPS * words, "list of corrections")
    corrections = np.frombuffer(choices.corrections, np.uint64).reshape(chunks, GROUPS, words)
    keys, inputs = np.empty((2, 64 * words, 2), np.uint64), _with_counters(seeds.seeds, words)
    nonce, padded = os.urandom(NONCE_BYTES), messages.copy()
    for chunk in range(chunks):
        encrypted = _encrypt(inputs, b"stream" + choices.nonce, chunk)
        _senders_keys(keys, corrections[chunk], inputs, encrypted, seeds.offset)
        _add_pads(padded, chunk, keys, _encrypt(keys, b"pad" + nonce, chunk))
    return Transfers(nonce, padded)


def receive(receiver: Receiver, transfers: Transfers) -> Messages:
    """Receiver: returns the message that it chose in each transfer."""
    wire.require_length(transfers.nonce, NONCE_BYTES, "nonce")
    for_0, for_1 = transfers.padded
    chosen: Messages = (for_0 ^ (for_0 ^ for_1) * receiver.choices)[None]
    for chunk, keys in enumerate(receiver.keys[:, None]):
        _add_pads(chosen, chunk, keys, _encrypt(keys, b"pad" + transfers.nonce, chunk))
    return chosen.ravel()


def _derive_keys(secret: bytes) -> tuple[Blocks, list[MLKEM768PrivateKey | None]]:
    """Returns the sender's offset, and a private key for each seed that the offset leaves it."""
    stream = randomness.stream_from(secret)
    offset = np.frombuffer(stream.update(bytes(BLOCK_BITS // 8)), np.uint64)
    return offset, [
        None
        if x == missing
        else MLKEM768PrivateKey.from_seed_bytes(stream.update(bytes(_KEY_SEED_BYTES)))
        for x in range(GROUP_SIZE)
        for missing in _missing_numbers(offset)
    ]


def _key_without_secret() -> bytes:
    """Returns coefficients that are uniform modulo 3329, and a matrix seed, as in a real key."""
    coefficients = randomness.between(0, _KEM_MODULUS - 1, _KEM_COEFFICIENTS, 1)
    packed = np.packbits(coefficients >> np.arange(12) & 1, bitorder="little")
    return packed.tobytes() + os.urandom(_KEM_MATRIX_SEED_BYTES)


def _one_per_seed(body: bytes, size: int) -> list[bytes]:
    wire.require_length(body, GROUPS * GROUP_SIZE * size, "list of base transfers")
    return [body[at : at + size] for at in range(0, len(body), size)]


def _seed_from(shared_secret: bytes) -> Blocks:
    return np.frombuffer(shared_secret, np.uint64, count=2)


def _missing_numbers(offset: Blocks) -> list[int]:
    """Returns each group's missing number. Word j of the offset holds bit j of them all."""
    low, high = offset.tolist()
    return [(low >> group & 1) + 2 * (high >> group & 1) for group in range(GROUPS)]


def _size_of_rows(transfers: int) -> tuple[int, int]:
    """Returns how many chunks these transfers take, and how many words a row has in each."""
    return -(-transfers // CHUNK), 2 * -(-min(transfers, CHUNK) // BLOCK_BITS)


def _with_counters(seeds: Blocks, words: int) -> Blocks:
    """Returns each seed XOR 0, 1, 2 and so on. The hashes of those make up the seed's stream."""
    inputs = seeds[:, :, None].repeat(words // 2, axis=2)
    inputs[..., 0] ^= np.arange(words // 2, dtype=np.uint64)
    return inputs.reshape(-1, GROUPS, words)


def _encrypt(blocks: Blocks, label: bytes, chunk: int) -> Blocks:
    """Returns AES of each block, under a public key that follows from the label and the chunk."""
    key = hashlib.sha256(label + chunk.to_bytes(4)).digest()[:16]
    aes = Cipher(algorithms.AES(key), _BLOCK_BY_BLOCK).encryptor()
    encrypted = np.empty(blocks.nbytes + BLOCK_BITS // 8, np.uint8).data  # AES asks for spare room.
    aes.update_into(blocks.data.cast("B"), encrypted)
    return np.ndarray(blocks.shape, np.uint64, encrypted)


@inlined
def _hash(blocks: Array, encrypted: Array, i: int, j: int, k: int) -> int:
    """Returns one word of AES(x) XOR x, which is equation 14, given blocks x and AES of them."""
    return encrypted[i, j, k] ^ blocks[i, j, k]  # type: ignore[no-any-return]


@kernel(writes("uint64", 2), writes("uint64", 3))
def _transpose(keys: Array, rows: Array) -> None:
    """Writes each transfer's key, which is its bit of all 128 rows. It overwrites the rows.

    It swaps the corners of ever smaller squares of bits.
    """
    words, flat = rows.shape[2], rows.ravel()
    side, low_halves = np.uint64(32), np.uint64(0xFFFFFFFF)
    while side:
        run = np.int64(side) * words  # The rows of one square lie one after another.
        for start in range(0, len(flat), 2 * run):
            upper, lower = flat[start : start + run], flat[start + run : start + 2 * run]
            for i in range(run):
                swapped = (upper[i] >> side ^ lower[i]) & low_halves
                upper[i] ^= swapped << side
                lower[i] ^= swapped
        side >>= np.uint64(1)
        low_halves ^= low_halves << side
    for word in range(words):
        for bit in range(64):
            keys[64 * word + bit, 0] = rows[0, bit, word]
            keys[64 * word + bit, 1] = rows[1, bit, word]


_HASHED = (reads("uint64", 3), reads("uint64", 3))


@kernel(writes("uint64", 2), writes("uint64", 2), *_HASHED, reads("uint64", 1))
def _receivers_keys(
    keys: Array, corrections: Array, inputs: Array, encrypted: Array, choices: Array
) -> None:
    """Writes one chunk's keys K and its corrections, from all four streams of each group.

    A group's row j is the XOR of the streams whose number has bit j set.
    """
    rows = np.empty((2, GROUPS, len(choices)), np.uint64)
    for g in range(GROUPS):
        for w in range(len(choices)):
            zero, one = _hash(inputs, encrypted, 0, g, w), _hash(inputs, encrypted, 1, g, w)
            two, three = _hash(inputs, encrypted, 2, g, w), _hash(inputs, encrypted, 3, g, w)
            corrections[g, w] = choices[w] ^ zero ^ one ^ two ^ three
            rows[0, g, w], rows[1, g, w] = one ^ three, two ^ three
    _transpose(keys, rows)


@kernel(writes("uint64", 3), reads("uint64", 2), *_HASHED, reads("uint64", 1))
def _senders_keys(
    keys: Array, corrections: Array, inputs: Array, encrypted: Array, offset: Array
) -> None:
    """Writes one chunk's keys for both choices, K' and K' XOR the offset, from streams 1 to 3.

    A group's row j also takes the correction, if the group's missing number has bit j set.
    """
    rows = np.empty((2, GROUPS, corrections.shape[1]), np.uint64)
    for g in range(GROUPS):
        for j in range(2):
            if_set = np.uint64(-(np.int64(offset[j]) >> g & 1))
            for w in range(corrections.shape[1]):
                streams = _hash(inputs, encrypted, j, g, w) ^ _hash(inputs, encrypted, 2, g, w)
                rows[j, g, w] = streams ^ corrections[g, w] & if_set
    _transpose(keys[0], rows)
    low, high = offset[0], offset[1]
    for i in range(keys.shape[1]):
        keys[1, i, 0], keys[1, i, 1] = keys[0, i, 0] ^ low, keys[0, i, 1] ^ high


@kernel(writes("uint32", 2), types.intp, *_HASHED)
def _add_pads(messages: Array, chunk: int, keys: Array, encrypted: Array) -> None:
    """XORs onto each of the chunk's messages the first 32 bits of its key's hash."""
    for choice in range(len(messages)):
        in_chunk = messages[choice, chunk * CHUNK : (chunk + 1) * CHUNK]
        for i in range(len(in_chunk)):
            in_chunk[i] ^= _hash(keys, encrypted, choice, i, 0)
