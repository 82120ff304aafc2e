"""Secret keys as bytes: in the key store, in an export, and on the way to another replica.

A key file is a first line, then either a SHA-256 and the keys, or a salt and the keys under
AES-256-GCM with a key from scrypt.
"""

import hashlib
import os
import unicodedata
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from google.protobuf.message import DecodeError

from veilmatch_authserver.keys import wrapping
from veilmatch_authserver.keys.secret_key import SecretKey
from veilmatch_core.errors import ConfigError, InvalidArgument, InvalidFile, WrongKey
from veilmatch_proto.v1 import stored_pb2

MAX_FILE_BYTES = 64 << 20
LEAST_PASSPHRASE = 8
_PLAIN = b"veilmatch secret keys 1\n"
_PROTECTED = b"veilmatch secret keys 1 protected\n"
_SUCCESSOR = b"veilmatch successor key 1"
_SALT, _DIGEST = 16, 32  # Their lengths in bytes.


def _serialised(keys: Sequence[SecretKey]) -> bytes:
    return stored_pb2.SecretKeys(
        keys=[key.insecure_to_message() for key in keys]
    ).SerializeToString()


def _parsed(body: bytes, name: object) -> list[SecretKey]:
    try:
        keys = [SecretKey.from_message(key) for key in stored_pb2.SecretKeys.FromString(body).keys]
    except (DecodeError, InvalidArgument):
        keys = []
    if not keys:
        raise InvalidFile(f"{name} holds no usable key")
    return keys


def _stretched(passphrase: str, salt: bytes) -> bytes:
    text = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(text)


def checked_passphrase(passphrase: str) -> str:
    """Returns a new passphrase as it is, and refuses one that is too short."""
    if len(passphrase) < LEAST_PASSPHRASE:
        raise InvalidArgument(f"a new passphrase needs at least {LEAST_PASSPHRASE} characters")
    return passphrase


def is_protected(content: bytes) -> bool:
    """Returns whether the content of a key file is under a passphrase."""
    return content.startswith(_PROTECTED)


def to_file(keys: Sequence[SecretKey], passphrase: str | None) -> bytes:
    """Returns the content of a key file with these keys, under the passphrase if there is one."""
    body = _serialised(keys)
    if passphrase is None:
        return _PLAIN + hashlib.sha256(body).digest() + body
    salt = os.urandom(_SALT)
    return (
        _PROTECTED + salt + wrapping.encrypt(_stretched(checked_passphrase(passphrase), salt), body)
    )


def from_file(content: bytes, passphrase: str | None, name: object) -> list[SecretKey]:
    """Returns the keys in a key file's content. Errors call the file by `name`."""
    if len(content) > MAX_FILE_BYTES or not content.startswith((_PLAIN, _PROTECTED)):
        raise InvalidFile(f"{name} is not a veilmatch key file of format 1")
    rest = content.partition(b"\n")[2]
    if not is_protected(content):
        if hashlib.sha256(rest[_DIGEST:]).digest() != rest[:_DIGEST]:
            raise InvalidFile(f"{name} is damaged: its checksum is wrong")
        return _parsed(rest[_DIGEST:], name)
    if passphrase is None:
        raise ConfigError(
            f"{name} is under a passphrase: set VEILMATCH_KEY_PASSPHRASE, or pass --passphrase-file"
        )
    try:
        return _parsed(wrapping.decrypt(_stretched(passphrase, rest[:_SALT]), rest[_SALT:]), name)
    except InvalidTag:
        raise InvalidFile(f"the passphrase is wrong for {name}, or the file is damaged") from None


def wrap(key: SecretKey, predecessor: SecretKey) -> bytes:
    """Returns the key encrypted so that only a holder of its predecessor can read it."""
    return wrapping.encrypt(predecessor.derive(_SUCCESSOR), _serialised([key]))


def unwrap(body: bytes, predecessor: SecretKey) -> SecretKey:
    """Returns the key that `wrap` encrypted under this predecessor, or raises WrongKey."""
    try:
        return _parsed(wrapping.decrypt(predecessor.derive(_SUCCESSOR), body), "the wrapped key")[0]
    except InvalidTag:
        raise WrongKey("the new key was not made by a replica of this server") from None
