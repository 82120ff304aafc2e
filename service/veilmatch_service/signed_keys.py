"""The authentication server signs its public keys, so that whoever relays one cannot swap it."""

from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from veilmatch_core.errors import WrongKey
from veilmatch_core.keys import PublicKey
from veilmatch_proto.v1 import keys_pb2
from veilmatch_service import certificates
from veilmatch_service.folders import Role

_CONTEXT = b"veilmatch public key 1\n"
_ALGORITHM = ec.ECDSA(hashes.SHA256())


def to_message(key: PublicKey) -> keys_pb2.PublicKey:
    return keys_pb2.PublicKey(
        security=key.parameters.security,
        rlwe=key.rlwe.tobytes(),
        ntru=key.packed_ntru,
        created_ns=key.created_ns,
    )


def from_message(message: keys_pb2.PublicKey) -> PublicKey:
    return PublicKey.from_bytes(message.security, message.rlwe, message.ntru, message.created_ns)


def sign(key: PublicKey, authority: certificates.Authority) -> keys_pb2.SignedPublicKey:
    body = to_message(key).SerializeToString()
    signature = authority.key.sign(_CONTEXT + body, _ALGORITHM)
    return keys_pb2.SignedPublicKey(public_key=body, signature=signature)


def verified(signed: keys_pb2.SignedPublicKey, folder: Path) -> PublicKey:
    """The key, if the authentication server that this folder trusts has signed it."""
    signer = certificates.load(folder, Role.AUTHSERVER.authority).public_key()
    try:
        if not isinstance(signer, ec.EllipticCurvePublicKey):
            raise InvalidSignature
        signer.verify(signed.signature, _CONTEXT + signed.public_key, _ALGORITHM)
    except InvalidSignature:
        raise WrongKey(
            f"the public key is not signed by {folder / Role.AUTHSERVER.authority}"
        ) from None
    return from_message(keys_pb2.PublicKey.FromString(signed.public_key))
