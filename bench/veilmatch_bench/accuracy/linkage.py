"""What a thief of the database can link: stored ciphertexts, and a score that compares them."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from veilmatch_bench.accuracy.unlinkability import d_sys
from veilmatch_core import ntru, wire
from veilmatch_core.arrays import Floats, Integers
from veilmatch_core.schemes import Bfv, Ntru, RingScheme, Scheme
from veilmatch_dbserver.folder import DatabaseSettings
from veilmatch_dbserver.storage import pages, schema, templates
from veilmatch_dbserver.storage.database import Database

SHUFFLES = 100
_NON_MATED_FOR_EACH = 32


@dataclass(frozen=True)
class Stored:
    """For each subject, the coefficients that carry its template, as fractions of their modulus."""

    fractions: Floats
    key_ids: frozenset[str] = frozenset()

    @classmethod
    def read(cls, dbserver: Path, gallery: str, scheme: Scheme) -> Self:
        """From a database server's default database, for a gallery of subjects named by number."""
        database = Database(DatabaseSettings.model_fields["database"].default, dbserver)
        with closing(database), database.snapshot() as connection:
            named = select(schema.galleries.c.id).filter_by(name=gallery)
            gallery_id = connection.execute(named).scalar_one()
            count = pages.count(connection, gallery_id)
            held = pages.in_range(connection, gallery_id, 0, count, bodies=True)
            tenants = templates.in_lanes(connection, gallery_id, range(count * scheme.lanes))
        lanes = np.vstack([lanes_of(scheme, page.body) for page in held])
        by_subject = sorted(tenants, key=lambda lane: int(tenants[lane][1]))
        return cls(lanes[by_subject], frozenset(page.key_id for page in held))

    @classmethod
    def unprotected(cls, scheme: Scheme, rows: Integers) -> Self:
        """What the same coefficients would hold if these templates were only encoded."""
        if isinstance(scheme, RingScheme):
            phases = scheme.encode(rows)
            return cls(_fractions(scheme, [phases % prime for prime in scheme.parameters.primes]))
        return cls(rows / 2)

    def scores(self, other: "Stored") -> Floats:
        """How near to zero the difference of each two ciphertexts is: the mean cosine of its angle.

        It would show an unencrypted template, a repeated ciphertext, or randomness used twice.
        """
        ours, theirs = (np.exp(2j * np.pi * side.fractions) for side in (self, other))
        return np.asarray((ours @ theirs.conj().T).real / ours.shape[1], dtype=np.float64)


def lanes_of(scheme: Scheme, page: bytes) -> Floats:
    """A row of fractions for each lane of a stored page."""
    if isinstance(scheme, Ntru):
        blocks = scheme.unpack(page, scheme.lanes)
        return ntru.without_spare_bits(blocks, scheme.bits) / ntru.MODULUS
    c0 = wire.ciphertext_from_bytes(page, scheme.parameters)[0]
    return _fractions(scheme, c0.reshape(2, scheme.lanes, -1)[:, :, : scheme.dim])


def _fractions(scheme: Scheme, residues: Iterable[NDArray[Any]]) -> Floats:
    """Coefficients times a gain, over q. The gain makes an encoded value a small angle."""
    primes, t = scheme.parameters.primes, scheme.parameters.plain_modulus
    gain = pow(scheme.twist, -1, t) * (t // 16) if isinstance(scheme, Bfv) else primes[1]
    parts = [
        values.astype(np.uint64) * (gain * pow(other, -1, prime) % prime) % prime / prime
        for values, prime, other in zip(residues, primes, primes[::-1], strict=True)
    ]
    return np.asarray(np.add(*parts) % 1, dtype=np.float64)


@dataclass(frozen=True)
class Linkability:
    """D_sys of ciphertexts, and its two controls."""

    ciphertexts: float
    unprotected: float
    shuffled_mean: float
    shuffled_highest: float

    @classmethod
    def of(cls, ciphertexts: Floats, unprotected: Floats) -> Self:
        """Takes square matrices of linkage scores, with the mated pairs on the diagonal."""
        rng, count = np.random.default_rng(0), len(ciphertexts)
        shuffled = [
            d_sys(*_mated_and_not(ciphertexts[:, rng.permutation(count)])) for _ in range(SHUFFLES)
        ]
        protected, control = (d_sys(*_mated_and_not(s)) for s in (ciphertexts, unprotected))
        return cls(protected, control, float(np.mean(shuffled)), max(shuffled))


def _mated_and_not(scores: Floats) -> tuple[Floats, Floats]:
    """The diagonal, and the few diagonals after it."""
    rows = np.arange(len(scores))[:, None]
    others = (rows + np.arange(1, min(len(scores), _NON_MATED_FOR_EACH + 1))) % len(scores)
    return scores.diagonal(), scores[rows, others].ravel()
