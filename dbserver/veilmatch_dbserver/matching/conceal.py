"""The only way in which a ring ciphertext leaves for the key holder."""

import numpy as np

from veilmatch_core import randomness, wire
from veilmatch_core.errors import ProtocolError
from veilmatch_core.ring import Evaluator, Ring
from veilmatch_core.templates import Floats, Integers
from veilmatch_proto.v1 import authentication_pb2 as pb
from veilmatch_service.statuses import from_other_server


def conceal(
    evaluator: Evaluator, ciphertext: Floats, positions: Integers, offsets: Integers | None = None
) -> pb.Concealed:
    """Re-randomises it, and omits c0 outside these ascending positions: as good as a mask.

    The offsets are added to the phases that remain.
    """
    ring, zero = evaluator.ring, evaluator.zeros.take()
    c0 = (ring.to_coefficients(ciphertext[0]) + zero[0]).take(positions, axis=1)
    if offsets is not None:
        c0 += ring.residues(offsets)
    kept = np.zeros(ring.degree, dtype=np.bool_)
    kept[positions] = True
    return pb.Concealed(
        key_id=evaluator.public_key.id,
        kept=np.packbits(kept, bitorder="little").tobytes(),
        c0=ring.to_words(c0).tobytes(),
        c1=ring.to_words(ciphertext[1] + zero[1]).tobytes(),
    )


def uniform_mask(ring: Ring, count: int) -> Integers:
    return randomness.within(ring.parameters.modulus // 2, count)


def received(ring: Ring, reply: pb.Ciphertexts, count: int) -> Floats:
    """The ciphertexts that the key holder sent back."""
    if len(reply.bodies) != count:
        raise ProtocolError(f"expected {count} ciphertexts, and got {len(reply.bodies)}")
    with from_other_server():
        words = [wire.ciphertext_from_bytes(body, ring.parameters) for body in reply.bodies]
    return np.array(words, dtype=np.float64)
