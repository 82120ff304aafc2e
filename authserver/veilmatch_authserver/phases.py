"""Concealed ciphertexts to phases, and phases to fresh ciphertexts.

Phases never leave this process.
"""

import numpy as np
from numpy.typing import NDArray

from veilmatch_authserver.keys.secret_key import SecretKey
from veilmatch_authserver.keys.store import KeyStore
from veilmatch_core import wire
from veilmatch_core.ring import ring_for
from veilmatch_core.templates import Integers
from veilmatch_proto.v1 import authentication_pb2 as pb
from veilmatch_service.statuses import from_other_server


def kept_positions(concealed: pb.Concealed) -> NDArray[np.intp]:
    bits = np.unpackbits(np.frombuffer(concealed.kept, np.uint8), bitorder="little")
    return np.flatnonzero(bits.view(np.bool_))


def decrypt(keys: KeyStore, concealed: pb.Concealed) -> Integers:
    """c0 + c1 * s at the kept coefficients, between -q/2 and q/2."""
    key = keys.get(concealed.key_id)
    ring = ring_for(key.parameters)
    with from_other_server():
        wire.require_length(concealed.kept, ring.degree // 8, "list of kept coefficients")
        positions = kept_positions(concealed)
        c0 = wire.polynomial_from_bytes(concealed.c0, key.parameters, len(positions))
        c1 = wire.polynomial_from_bytes(concealed.c1, key.parameters)
    return ring.to_integers(ring.to_coefficients(key.times_secret(c1)).take(positions, axis=1) + c0)


def encrypt(key: SecretKey, phases: Integers) -> bytes:
    """N phases as a ciphertext in NTT form."""
    ring = ring_for(key.parameters)
    ciphertext = key.zeros.take().astype(np.float64)
    ciphertext[0] += ring.from_coefficients(ring.residues(phases))
    return ring.to_words(ciphertext).tobytes()
