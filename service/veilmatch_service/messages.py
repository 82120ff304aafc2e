"""The protocols' values as messages between the two servers, and back with their checks."""

from typing import TypeVar

import numpy as np

from veilmatch_core import wire
from veilmatch_core.errors import ProtocolError
from veilmatch_core.parameters import Parameters, parameters_for
from veilmatch_core.protocols.concealment import Concealed
from veilmatch_core.ring import Ciphertexts
from veilmatch_core.schemes import Scheme, scheme_for
from veilmatch_proto.v1 import authentication_pb2 as pb
from veilmatch_service.statuses import from_other_server

S = TypeVar("S", bound=Scheme)


def scheme_to_message(scheme: Scheme) -> pb.SchemeId:
    """Returns all that the other server needs to build the same scheme."""
    return pb.SchemeId(name=scheme.name, dim=scheme.dim, security=scheme.parameters.security)


def scheme_from_message(message: pb.SchemeId, family: type[S]) -> S:
    """Returns the scheme that the message names, which must be of the family that a call serves."""
    scheme = scheme_for(message.name, parameters_for(message.security), message.dim)
    if not isinstance(scheme, family):
        raise ProtocolError(f"this call does not serve {scheme.name}")
    return scheme


def concealed_to_message(concealed: Concealed) -> pb.Concealed:
    """Returns the concealed ciphertext with its indices as a bitmap."""
    primes, degree = concealed.c1.shape
    kept = np.zeros(degree, dtype=np.bool_)
    kept[concealed.indices] = True
    return pb.Concealed(
        key_id=concealed.key_id,
        kept=np.packbits(kept, bitorder="little").tobytes(),
        c0=concealed.c0.tobytes(),
        c1=concealed.c1.tobytes(),
        one_prime=primes == 1,
    )


@from_other_server()
def concealed_from_message(message: pb.Concealed, parameters: Parameters) -> Concealed:
    """Returns the concealed ciphertext, once its lengths and ranges are checked."""
    primes = parameters.primes[: 1 if message.one_prime else 2]
    wire.require_length(message.kept, parameters.degree // 8, "list of kept coefficients")
    kept = np.unpackbits(np.frombuffer(message.kept, np.uint8), bitorder="little")
    indices = np.flatnonzero(kept.view(np.bool_))
    c0 = wire.words_from_bytes(message.c0, primes, len(primes), len(indices))
    c1 = wire.words_from_bytes(message.c1, primes, len(primes), parameters.degree)
    return Concealed(message.key_id, indices, c0, c1)


@from_other_server()
def ciphertexts_from_message(
    message: pb.RingCiphertexts, parameters: Parameters, count: int
) -> Ciphertexts:
    """Returns the `count` ciphertexts in a reply, with each c1 drawn from the seed again."""
    c0 = wire.words_from_bytes(message.c0, parameters.primes, count, 2, parameters.degree)
    c1 = wire.polynomials_from_seed(message.seed, parameters, count)
    return Ciphertexts(np.concatenate([c0[:, None], c1[:, None]], axis=1, dtype=np.float64))
