"""Judges the evidence that a template or probe is well formed."""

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
    scheme = scheme_of(keys, evidence.scheme, evidence.support.key_id or evidence.planes.key_id)
    if isinstance(scheme, Ntru):
        if len(planes := decrypt(keys, evidence.planes)) == 3:
            return set() if admission.ntru_planes_weigh_right(scheme, planes) else {"planes"}
    elif isinstance(scheme, RingScheme) and evidence.HasField("products"):
        support, products = decrypt(keys, evidence.support), decrypt(keys, evidence.products)
        expected = (scheme.parameters.degree - scheme.dim, 1 + admission.projection_count(scheme))
        if (len(support), len(products)) == expected:
            return admission.failed_ring_checks(scheme, support, int(products[0]), products[1:])
    raise ProtocolError("the evidence for admission is incomplete")


def require_admitted(keys: KeyStore, evidence: pb.Admission) -> None:
    if failed_checks(keys, evidence):
        raise MalformedCiphertext(REFUSAL)
