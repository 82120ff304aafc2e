"""This server's half of a decision on hidden scores.

All that it decrypts is uniformly random to it: masked scores, then blinded comparisons whose
outcome the database server has flipped at random.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from veilmatch_authserver.keys.secret_key import SecretKey
from veilmatch_authserver.keys.store import KeyStore
from veilmatch_authserver.phases import decrypt, encrypt
from veilmatch_core import codewords, shares
from veilmatch_core.errors import ProtocolError
from veilmatch_core.parameters import SLOT_MODULUS
from veilmatch_core.ring import ring_for
from veilmatch_core.templates import Integers
from veilmatch_proto.v1 import authentication_pb2 as pb

_MOST_PAIRED = 2048


def compare(
    keys: KeyStore, masked: pb.MaskedScores, requests: Iterator[pb.DecideRequest]
) -> Iterator[pb.DecideReply]:
    key, bits = keys.get(masked.scores[0].key_id), masked.bits
    parameters = key.parameters
    fractions = np.concatenate([decrypt(keys, part) for part in masked.scores]) / float(
        parameters.modulus
    )
    if not 2 <= bits <= shares.most_bits(parameters) or (
        masked.pairs and len(fractions) > _MOST_PAIRED
    ):
        raise ProtocolError("the comparison is larger than the protocol allows")
    if masked.pairs:
        fractions = shares.pair_differences(fractions)
    for batch in shares.batches(shares.top_bits(fractions, bits), parameters):
        few = len(batch) <= shares.MOST_LOOK_UPS
        encrypted = _monomials(key, batch, bits) if few else _prefixes(key, batch, bits)
        yield pb.DecideReply(shares=pb.Ciphertexts(bodies=encrypted))
        blinded = next(requests, pb.DecideRequest()).blinded.comparisons
        phases = [decrypt(keys, comparison) for comparison in blinded]
        if [len(part) for part in phases] != [1 if few else parameters.degree] * len(encrypted):
            raise ProtocolError("the blinded comparisons have the wrong shape")
        decisions = np.concatenate(phases) > 0 if few else _any_zero(key, phases, batch, bits)
        yield pb.DecideReply(decisions=decisions.astype(np.uint8).tobytes())


def _monomials(key: SecretKey, batch: Integers, bits: int) -> list[bytes]:
    """X^share for each share, spread over the 2N powers of X, at a quarter of the modulus."""
    n, encrypted = key.parameters.degree, []
    for power in batch * (2 * n >> bits):
        phases = np.zeros(n, dtype=np.int64)
        phases[power % n] = key.parameters.modulus // 4 * (1 if power < n else -1)
        encrypted.append(encrypt(key, phases))
    return encrypted


def _prefixes(key: SecretKey, batch: Integers, bits: int) -> list[bytes]:
    """Ciphertext i holds, in slots, each share without its top bit and its lowest i bits."""
    ring = ring_for(key.parameters)
    slots = np.zeros((bits - 1, ring.degree), dtype=np.int64)
    slots[:, : len(batch)] = batch % 2 ** (bits - 1) >> np.arange(bits - 1)[:, None]
    messages = ring.from_slots(slots).astype(np.int64)
    return [
        encrypt(key, codewords.encode(m, key.parameters.modulus, SLOT_MODULUS)) for m in messages
    ]


def _any_zero(
    key: SecretKey, phases: list[Integers], batch: Integers, bits: int
) -> NDArray[np.bool_]:
    """A zero says that the subtraction borrows, or that it does not: the flip decides which."""
    ring, found = ring_for(key.parameters), np.zeros(len(batch), dtype=np.bool_)
    for part in phases:
        slots = ring.to_slots(codewords.decode(part, key.parameters.modulus, SLOT_MODULUS))
        found |= slots[: len(batch)] == 0
    return found ^ (batch >> (bits - 1)).astype(np.bool_)
