"""A whole client with sealed samples, from gRPC, `cryptography` and the generated stubs alone.

    python examples/sealed_client.py deploy/admin staff ada probe.json      # A list of numbers.

It exits with 0 on a match, 1 on none and 2 on an error. docs/wire-format.md explains each step.
It is written to be read, and Python's integers are not constant-time.
"""

import hashlib
import json
import math
import os
import secrets
import sys
import time
import tomllib
import traceback
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric import ec, mlkem, x25519
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from google.protobuf.empty_pb2 import Empty

from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_proto.v1.database_pb2_grpc import DatabaseStub
from veilmatch_proto.v1.keys_pb2 import SealingKey

PRIME = 2**192 - 2**64 - 1
Embedding = Sequence[float]


def template(scheme: str, embedding: Embedding, calibration: Any = None) -> list[int]:
    """Returns the embedding as the scheme's integers, or refuses one that describes no face."""
    if not all(map(math.isfinite, embedding)) or min(embedding) == max(embedding):
        raise ValueError("the embedding is constant or not finite")
    length = math.hypot(*embedding)
    unit = [float(value) / length for value in embedding]
    if scheme == "ckks":
        return [round(value * 2**26) for value in unit]
    quartiles = ranked(unit)
    spans = Counter(value for value, _ in set(zip(unit, quartiles, strict=True)))
    if sum(spans[value] > 1 for value in unit) > len(unit) / 4:
        raise ValueError("the embedding has too many equal values")
    if calibration:
        columns = zip(unit, calibration["mean"], calibration["spread"], strict=True)
        quartiles = ranked([(value - mean) / spread for value, mean, spread in columns])
    if scheme == "bfv":
        return [2 * quartile - 3 for quartile in quartiles]
    return [int(quartile > plane) for plane in range(3) for quartile in quartiles]


def ranked(values: list[float]) -> list[int]:
    """Returns each value's quartile. Equal values keep their order."""
    places = {i: at for at, i in enumerate(sorted(range(len(values)), key=values.__getitem__))}
    return [4 * places[i] // len(values) for i in range(len(values))]


def digest(label: str, *parts: bytes) -> bytes:
    """Returns SHA-256 of the label and the parts, each after its length."""
    parts = (f"veilmatch {label} 1".encode(), *parts)
    return hashlib.sha256(b"".join(len(p).to_bytes(8, "little") + p for p in parts)).digest()


def draw(key: bytes, sizes: list[int]) -> list[int]:
    """Returns one integer for each of these sizes in bytes, from the key's stream."""
    stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()
    return [int.from_bytes(stream.update(bytes(size)), "little") for size in sizes]


def split(
    scheme: str, dim: int, m: list[int], context: bytes, seed: bytes, nonce: bytes
) -> tuple[bytes, bytes, bytes]:
    """Returns `padded`, `shares` and HPKE's `info`, for the values m of one template or more."""
    drawn = draw(seed, [8] * len(m) + [24] * (2 * len(m) // dim))
    words, their_shares = drawn[: len(m)], iter(drawn[len(m) :])
    if scheme == "ntru":
        r = [word % 2 for word in words]
        y = [value ^ pad for value, pad in zip(m, r, strict=True)]
    else:
        r = [2**62 + word // 4 for word in words]
        y = [value + pad for value, pad in zip(m, r, strict=True)]
    padded = b"".join(value.to_bytes(1 if scheme == "ntru" else 8, "little") for value in y)
    mask_seed = digest("mask", context, nonce, padded)
    a, shares = draw(mask_seed, [24] * len(m)), b""
    for start in range(0, len(m), dim):
        for vector in (y, a):
            product = sum(vector[i] * r[i] for i in range(start, start + dim))
            shares += ((product - next(their_shares)) % PRIME).to_bytes(24, "little")
    return padded, shares, digest("info", mask_seed, shares)


def seal(key: SealingKey, seed: bytes, info: bytes) -> bytes:
    """Returns the seed under HPKE, which only the authentication server can open."""
    if key.security == 128:
        suite = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
        lattice = mlkem.MLKEM768PublicKey.from_public_bytes(key.public_key[:1184])
        curve = x25519.X25519PublicKey.from_public_bytes(key.public_key[1184:])
        return suite.encrypt(seed, hpke.MLKEM768X25519PublicKey(lattice, curve), info=info)
    suite = hpke.Suite(hpke.KEM.MLKEM1024_P384, hpke.KDF.HKDF_SHA384, hpke.AEAD.AES_256_GCM)
    larger = mlkem.MLKEM1024PublicKey.from_public_bytes(key.public_key[:1568])
    point = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP384R1(), key.public_key[1568:])
    return suite.encrypt(seed, hpke.MLKEM1024P384PublicKey(larger, point), info=info)


def require_signed(text: bytes, signature: bytes, authority_pem: bytes) -> None:
    """Raises InvalidSignature unless the authentication server's authority signed the text."""
    signer: Any = x509.load_pem_x509_certificate(authority_pem).public_key()
    signer.verify(signature, text, ec.ECDSA(hashes.SHA256()))


def error_name(failure: Any) -> str | None:
    """Returns the name of the error with which veilmatch refused a call."""
    return dict(failure.trailing_metadata() or ()).get("veilmatch-error")


class Client:
    """Enrols, imports, verifies and identifies, with the files in a client's folder."""

    def __init__(self, folder: Path) -> None:
        address = tomllib.loads((folder / "config.toml").read_text())["dbserver"]
        files = ("dbserver-authority.pem", "tls.key", "tls.pem")
        tls = grpc.ssl_channel_credentials(*((folder / name).read_bytes() for name in files))
        name = ("grpc.ssl_target_name_override", "dbserver.veilmatch.internal")
        self.channel = grpc.secure_channel(address, tls, [name, ("grpc.enable_http_proxy", 0)])
        self.stub = DatabaseStub(self.channel)
        self.authority = (folder / "authserver-authority.pem").read_bytes()
        self.key = self.fetch_key()

    def fetch_key(self) -> SealingKey:
        signed = self.stub.GetSealingKey(Empty())
        text = b"veilmatch sealing key 1\n" + signed.sealing_key
        require_signed(text, signed.signature, self.authority)
        if (key := SealingKey.FromString(signed.sealing_key)).expires < time.time():
            raise ValueError("the server offers an expired key")
        return key

    def renew_key(self) -> None:
        if (key := self.fetch_key()).created_ns < self.key.created_ns:
            raise ValueError("the server offers an older key")
        self.key = key

    def protect(self, gallery: pb.Gallery, m: list[int], call: list[str]) -> pb.Sample:
        """Returns the values as a sample that is good for this one call."""
        if self.key.expires < time.time():
            self.renew_key()
        if gallery.scheme == "ckks":
            m = [(value + secrets.randbelow(513) - 256 + 32) // 64 for value in m]
        fields = [self.key.key_id, str(gallery.id), "", *call]  # The third would name a face model.
        context = digest("context", *(text.encode() for text in fields))
        seed, nonce = os.urandom(32), os.urandom(32)
        padded, shares, info = split(gallery.scheme, gallery.dim, m, context, seed, nonce)
        parts = pb.Sealed(
            padded=padded, nonce=nonce, shares=shares, seal=seal(self.key, seed, info)
        )
        return pb.Sample(key_id=self.key.key_id, sealed=parts)

    def send(
        self, method: Any, request: Any, sample: pb.Sample, call: list[str], *faces: Embedding
    ) -> Any:
        """Fills the request's sample with the faces, and sends it: again after a rotation."""
        gallery = self.stub.GetGallery(pb.GetGalleryRequest(gallery=request.gallery))
        request.gallery.id = gallery.id
        calibration = json.loads(gallery.settings.calibration or "null")
        if any(len(face) != gallery.dim for face in faces):
            raise ValueError(f"the gallery takes embeddings of {gallery.dim} values")
        m = [value for face in faces for value in template(gallery.scheme, face, calibration)]
        for new_keys in range(4):
            sample.CopyFrom(self.protect(gallery, m, call))
            try:
                return method(request, timeout=600)
            except grpc.RpcError as failure:
                if error_name(failure) != "WrongKey" or new_keys == 3:
                    raise
            self.renew_key()
        return None

    def enrol(self, gallery: str, subject: str, face: Embedding) -> str:
        ref, new_id = pb.GalleryRef(name=gallery), secrets.token_hex(16)
        request = pb.EnrolRequest(gallery=ref, subject=subject, template_id=new_id)
        self.send(self.stub.Enrol, request, request.template, ["enrol", subject, new_id], face)
        return new_id

    def import_pages(self, gallery: str, subjects: list[str], faces: list[Embedding]) -> int:
        ref, ids = pb.GalleryRef(name=gallery), [secrets.token_hex(16) for _ in subjects]
        request = pb.ImportRequest(gallery=ref, subjects=subjects, template_ids=ids)
        call = ["import", *subjects, *ids]
        return int(self.send(self.stub.Import, request, request.templates, call, *faces).enrolled)

    def verify(self, gallery: str, subject: str, face: Embedding) -> bool:
        request = pb.VerifyRequest(gallery=pb.GalleryRef(name=gallery), subject=subject)
        call = ["verify", subject, "0"]
        return bool(self.send(self.stub.Verify, request, request.probe, call, face).match)

    def identify(self, gallery: str, face: Embedding, top: int = 5) -> list[str]:
        request = pb.IdentifyRequest(gallery=pb.GalleryRef(name=gallery), top=top)
        call = ["identify", str(top)]
        return list(self.send(self.stub.Identify, request, request.probe, call, face).subjects)


if __name__ == "__main__":
    try:
        folder, gallery, subject, probe = sys.argv[1:]
        match = Client(Path(folder)).verify(gallery, subject, json.loads(Path(probe).read_bytes()))
    except Exception:  # Python would exit with 1, which means no match.
        traceback.print_exc()
        sys.exit(2)
    print("match" if match else "no match")
    sys.exit(0 if match else 1)
