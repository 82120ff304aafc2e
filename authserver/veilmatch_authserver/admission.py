"""Judges the evidence that a template or probe is well formed."""

import numpy as np

from veilmatch_authserver.keys.store import KeyStore
from veilmatch_authserver.phases import decrypt
from veilmatch_core import admission
from veilmatch_core.errors import MalformedCiphertext, ProtocolError
from veilmatch_core.schemes import Ntru, RingScheme, Scheme, scheme_for
from veilmatch_proto.v1 import authentication_pb2 as pb

# Which check failed is not said: that would tell a client more about the decryption.
REFUSAL = "the ciphertext was refused at admission: it is not a well-formed template under this key"


def scheme_of(keys: KeyStore, scheme: pb.SchemeId, key_id: str) -> Scheme:
    return scheme_for(scheme.name, keys.get(key_id).parameters, scheme.dim)


def failed_checks(keys: KeyStore, evidence: pb.Admission) -> set[str]:
    scheme = scheme_of(keys, evidence.scheme, evidence.norm.key_id or evidence.planes.key_id)
    if isinstance(scheme, Ntru):
        if len(planes := decrypt(keys, evidence.planes)) == 3:
            return set() if admission.ntru_planes_weigh_right(scheme, planes) else {"planes"}
    elif isinstance(scheme, RingScheme) and evidence.projections:
        support, norm = decrypt(keys, evidence.support), decrypt(keys, evidence.norm)
        projections = np.concatenate([decrypt(keys, part) for part in evidence.projections])
        expected = (scheme.parameters.degree - scheme.dim, 1, admission.projection_count(scheme))
        if (len(support), len(norm), len(projections)) == expected:
            return admission.failed_ring_checks(scheme, support, int(norm[0]), projections)
    raise ProtocolError("the evidence for admission is incomplete")


def require_admitted(keys: KeyStore, evidence: pb.Admission) -> None:
    if failed_checks(keys, evidence):
        raise MalformedCiphertext(REFUSAL)
