"""The authentication server signs its public keys, so that whoever relays one cannot swap it."""

import time
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from veilmatch_core.errors import WrongKey
from veilmatch_core.keys import PublicKey
from veilmatch_core.parameters import parameters_for
from veilmatch_core.sealing_keys import SealingKey
from veilmatch_proto.v1 import keys_pb2
from veilmatch_service import certificates
from veilmatch_service.folders import Role

SEALING_KEY_SECONDS = 24 * 3600
"""A signature on a sealing key lasts this long, and so does the use that a retired key has."""

_PUBLIC_KEY, _SEALING_KEY = b"veilmatch public key 1\n", b"veilmatch sealing key 1\n"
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
    signature = authority.key.sign(_PUBLIC_KEY + body, _ALGORITHM)
    return keys_pb2.SignedPublicKey(public_key=body, signature=signature)


def verified(signed: keys_pb2.SignedPublicKey, folder: Path) -> PublicKey:
    """Returns the key, if the authentication server that this folder trusts has signed it."""
    _require_signed(_PUBLIC_KEY + signed.public_key, signed.signature, *_trusted_in(folder))
    return from_message(keys_pb2.PublicKey.FromString(signed.public_key))


def sign_sealing_key(
    owner: PublicKey, public_key: bytes, authority: certificates.Authority
) -> keys_pb2.SignedSealingKey:
    """Returns the HPKE public key that belongs to `owner`, signed with an expiry."""
    body = keys_pb2.SealingKey(
        key_id=owner.id,
        security=owner.parameters.security,
        public_key=public_key,
        created_ns=owner.created_ns,
        expires=int(time.time()) + SEALING_KEY_SECONDS,
    ).SerializeToString()
    signature = authority.key.sign(_SEALING_KEY + body, _ALGORITHM)
    return keys_pb2.SignedSealingKey(sealing_key=body, signature=signature)


def verified_sealing_key(signed: keys_pb2.SignedSealingKey, folder: Path) -> SealingKey:
    """Returns the key, if this folder trusts its signer and the signature has not expired."""
    return sealing_key_signed_by(signed, *_trusted_in(folder))


def sealing_key_signed_by(
    signed: keys_pb2.SignedSealingKey, authority: x509.Certificate, name: str
) -> SealingKey:
    """Returns the key, if the authority's signature on it holds. Errors give it this name."""
    _require_signed(_SEALING_KEY + signed.sealing_key, signed.signature, authority, name)
    key = keys_pb2.SealingKey.FromString(signed.sealing_key)
    if key.expires < time.time():
        raise WrongKey(
            "the sealing key's signature has expired: it is a retired key, or this machine's "
            "clock is ahead of the authentication server's"
        )
    parameters = parameters_for(key.security)
    return SealingKey(key.key_id, parameters, key.public_key, key.created_ns, key.expires)


def _trusted_in(folder: Path) -> tuple[x509.Certificate, str]:
    """Returns the authentication server's authority as this folder has it, and the file's path."""
    file = Role.AUTHSERVER.authority
    return certificates.load(folder, file), str(folder / file)


def _require_signed(text: bytes, signature: bytes, authority: x509.Certificate, name: str) -> None:
    signer = authority.public_key()
    try:
        if not isinstance(signer, ec.EllipticCurvePublicKey):
            raise InvalidSignature
        signer.verify(signature, text, _ALGORITHM)
    except InvalidSignature:
        raise WrongKey(f"the public key is not signed by {name}") from None
