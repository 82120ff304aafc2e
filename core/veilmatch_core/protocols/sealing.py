"""Sealed samples: a client splits its template between the servers, and they admit it.

The client adds a one-time pad r to its template m, and gives y = m + r to the database server. It
*seals* the pad's seed to the authentication server, with HPKE. So it makes no lattice ciphertext,
and chooses none of a ciphertext's noise.

    client                 seal            -> Sealed, to the database server
    database server        request_checks  -> CheckRequest
    authentication server  answer_checks   -> its shares of two sums
    database server        require_admitted

The servers must learn that |m|^2 is right. That is |y|^2 - 2c + |r|^2 with c = <y, r>, which only
the client can compute. So the client shares c between them, and they check it on a masked copy of
y. Under NTRU the pad is an XOR pad, and the same sum counts the ones in each plane of bits.

`transciphering` then turns y and r into a ciphertext of m. See docs/protocol.md, "Sealed samples".
This module needs neither SEAL nor Numba.
"""

import hashlib
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilmatch_core import prime_field, randomness, sealing_keys, wire
from veilmatch_core.arrays import Integers
from veilmatch_core.errors import LimitExceeded, MalformedCiphertext
from veilmatch_core.prime_field import ELEMENT_BYTES, PRIME, Vectors, inner_products
from veilmatch_core.schemes import Scheme
from veilmatch_core.schemes.base import PaddedRows, PadRows
from veilmatch_core.sealing_keys import SealingKey

NONCE_BYTES = 32
MOST_VALUES = 2**19  # This limits one sealed sample, and so the memory that its checks take.


@dataclass(frozen=True, repr=False)
class Sealed:
    """What a client sends for one template, or for the many rows of an import."""

    padded: bytes  # y, for every row.
    nonce: bytes  # It never reaches the authentication server, which could else test a guess at m.
    shares: bytes  # The database server's shares of c and d, for every vector.
    seal: bytes  # The seed of r and of the other shares, under HPKE.


@dataclass(frozen=True)
class CheckRequest:
    """What the database server passes on. Without the nonce, it says nothing of y."""

    seal: bytes = field(repr=False)
    info: bytes = field(repr=False)  # The seal opens only with this hash of the whole call.
    masked: bytes = field(repr=False)  # v = rho * y + a, which is uniform because a is.


@dataclass(frozen=True, eq=False, repr=False)
class Pending:
    """What the database server keeps for the reply."""

    padded: PaddedRows
    shares: NDArray[Any]  # A row (c, d) for each vector.
    challenge: int


def digest(label: str, *parts: bytes) -> bytes:
    """Returns SHA-256 of the label and the parts, each after its length, so that none can shift."""
    hashed = hashlib.sha256()
    for part in (f"veilmatch {label} 1".encode(), *parts):
        hashed.update(len(part).to_bytes(8, "little"))
        hashed.update(part)
    return hashed.digest()


def seal(key: SealingKey, scheme: Scheme, context: bytes, templates: Integers) -> Sealed:
    """Client: returns the rows of templates, sealed for the one call that `context` describes."""
    seed, nonce = os.urandom(randomness.SEED_BYTES), os.urandom(NONCE_BYTES)
    pads, their_shares = _expand_seed(scheme, seed, len(templates))
    padded = scheme.apply_pads(templates, pads)
    body = padded.astype(scheme.padded_type, copy=False).tobytes()
    mask_seed = digest("mask", context, nonce, body)
    y, r = _vectors(scheme, padded), _vectors(scheme, pads)
    c, d = inner_products(y, r), inner_products(_masks(mask_seed, y), r)
    shares = prime_field.elements_to_bytes(np.array([c, d]).T - their_shares)
    return Sealed(body, nonce, shares, key.seal(seed, info=digest("info", mask_seed, shares)))


def request_checks(
    scheme: Scheme, context: bytes, sealed: Sealed, rows: int
) -> tuple[Pending, CheckRequest]:
    """Database server: returns what it keeps and what it sends, for a sample of this many rows.

    It draws nothing at random. Two values of v for one y would show the authentication server y,
    so a call that is tried again must give the same one: see equation 21.
    """
    padded = _checked_rows(scheme, sealed, rows)
    mask_seed = digest("mask", context, sealed.nonce, sealed.padded)
    info, y = digest("info", mask_seed, sealed.shares), _vectors(scheme, padded)
    challenge = _challenge(info, sealed.seal)
    masked = prime_field.scale_and_add(challenge, y, _masks(mask_seed, y))
    shares = prime_field.elements_from_bytes(sealed.shares).reshape(-1, 2)
    return Pending(padded, shares, challenge), CheckRequest(sealed.seal, info, masked.tobytes())


def answer_checks(scheme: Scheme, seed: bytes, request: CheckRequest) -> tuple[PadRows, bytes]:
    """Authentication server: returns the pads and its answer, given the seed that it unsealed.

    For each vector, the answer holds its shares of <v, r> - rho * c - d and of |r|^2 - 2c.
    """
    row_bytes = ELEMENT_BYTES * scheme.planes * scheme.dim
    rows = max(1, len(request.masked) // row_bytes)
    wire.require_length(request.masked, rows * row_bytes, "masked template")
    pads, shares = _expand_seed(scheme, seed, rows)
    (c, d), r = shares.T, _vectors(scheme, pads)
    v, challenge = (
        prime_field.from_bytes(request.masked, scheme.dim),
        _challenge(request.info, request.seal),
    )
    sums = [inner_products(v, r) - challenge * c - d, inner_products(r, r) - 2 * c]
    return pads, prime_field.elements_to_bytes(np.array(sums).T)


def require_admitted(scheme: Scheme, pending: Pending, answer: bytes) -> None:
    """Database server: raises MalformedCiphertext unless every row is a well-formed template.

    The first sum is zero only if the shares of c are true, which is equation 22. The second is
    then the squared length, over the integers, because that is far below P: see equation 23.
    """
    (c, d), y = pending.shares.T, _vectors(scheme, pending.padded)
    their_zero, their_length = prime_field.elements_from_bytes(answer).reshape(-1, 2).T
    zeros = (their_zero - pending.challenge * c - d) % PRIME
    lengths = (their_length - 2 * c + inner_products(y, y)) % PRIME
    for vector, (zero, squared_length) in enumerate(zip(zeros, lengths, strict=True)):
        row, plane = divmod(vector, scheme.planes)
        if zero or not scheme.is_right_length(plane, squared_length):
            which = f"template {row + 1}" if len(pending.padded) > 1 else "the template"
            cause = "its shares are false" if zero else "its length is not that of a template"
            raise MalformedCiphertext(f"{which} was refused at admission: {cause}")


def _checked_rows(scheme: Scheme, sealed: Sealed, rows: int) -> PaddedRows:
    """Returns y, once the lengths of all parts of the sample, and the range of y, are checked."""
    values = rows * scheme.planes * scheme.dim
    if values > MOST_VALUES:
        raise LimitExceeded(f"one request takes at most {MOST_VALUES:,} values, not {values:,}")
    wire.require_length(sealed.padded, values * scheme.padded_type.itemsize, "padded template")
    wire.require_length(sealed.nonce, NONCE_BYTES, "nonce")
    wire.require_length(sealed.shares, rows * scheme.planes * 2 * ELEMENT_BYTES, "list of shares")
    wire.require_length(sealed.seal, sealing_keys.seal_bytes(scheme.parameters), "seal")
    padded = np.frombuffer(sealed.padded, scheme.padded_type).astype(np.uint64, copy=False)
    if padded.max() > scheme.largest_padded:
        raise MalformedCiphertext("the padded template has a value that is out of range")
    return PaddedRows(padded.reshape(rows, -1))


def _expand_seed(scheme: Scheme, seed: bytes, rows: int) -> tuple[PadRows, NDArray[Any]]:
    """Returns the pads r, and the authentication server's shares (c, d) for each vector."""
    stream, vectors = randomness.stream_from(seed), rows * scheme.planes
    words = np.frombuffer(randomness.take_from(stream, 8 * vectors * scheme.dim), "<u8")
    shares = prime_field.elements_from_bytes(stream.update(bytes(2 * ELEMENT_BYTES * vectors)))
    return scheme.pads_from(words.reshape(rows, -1)), shares.reshape(-1, 2)


def _vectors(scheme: Scheme, rows: NDArray[np.uint64]) -> Vectors:
    """Returns a vector for each template, or under NTRU for each plane of each template."""
    return prime_field.from_words(rows.reshape(-1, scheme.dim))


def _masks(mask_seed: bytes, like: Vectors) -> Vectors:
    """Returns the uniform vectors a that mask y, one for each of the given vectors."""
    count, dim, _ = like.shape
    stream = randomness.stream_from(mask_seed)
    return prime_field.from_bytes(randomness.take_from(stream, ELEMENT_BYTES * count * dim), dim)


def _challenge(info: bytes, seal: bytes) -> int:
    """Returns rho, which the client cannot know before it has fixed all of its shares."""
    return int.from_bytes(digest("challenge", info, seal), "little") % PRIME
