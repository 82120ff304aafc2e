"""Writes docs/vectors/challenges.json again:

    PYTHONPATH=tests:examples python -m interop.make_challenge_vectors

A change of the vectors is a change of the protocol. The product makes them, under the test key.
"""

import hashlib
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from devices import edited, skewed_calibration
from interop import make_vectors
from interop.make_vectors import FACE
from veilmatch import device
from veilmatch_core import randomness
from veilmatch_core.protocols import sealing
from veilmatch_core.sealing_keys import SealingKey
from veilmatch_proto.v1.challenges_pb2 import Challenge
from veilmatch_service import challenges, signed_keys
from veilmatch_service.certificates import Authority
from veilmatch_service.challenges import ANSWER, CHALLENGE
from veilmatch_service.folders import Role

VECTORS = make_vectors.VECTORS.with_name("challenges.json")
_CENTURY = 100 * 365 * 24 * 3600


def product_answer(case, authority):
    """What the product computes from the case's inputs, with its randomness in place of fresh."""
    drawn, fresh_seal = map(bytes.fromhex, [case["seed"], case["nonce"]]), SealingKey.seal

    def given_seal(key, seed, info):
        return bytes.fromhex(case["seal"]) if "seal" in case else fresh_seal(key, seed, info)

    with (
        patch.object(sealing.os, "urandom", side_effect=drawn),
        patch.object(randomness, "within", return_value=np.array(case["noise"])),
        patch.object(SealingKey, "seal", given_seal),
    ):
        options = {"action": case["action"], "model": case["model"], "authority": authority}
        text = device.seal(case["challenge"], case["embedding"], **options)
    answer, _ = ANSWER.read(text)
    return {
        "challenge_id": answer.challenge_id.hex(),
        "context": challenges.context_of(answer).hex(),
        "seal": answer.sealed.seal.hex(),
        "answer": text,
    }


def _answered(key, authority):
    calibrated = vars(skewed_calibration(len(FACE)).standardisation)
    for name, fields in {
        "ckks": {"scheme": "ckks", "action": "verify", "subject": "Zoë"},
        "bfv, calibrated": {"scheme": "bfv", "action": "enrol", "subject": "Zoë", **calibrated},
        "ntru, pinned": {"scheme": "ntru", "action": "identify", "model": "made-up"},
    }.items():
        stream = hashlib.shake_256(name.encode()).digest(96 + 2 * len(FACE))
        asked = Challenge(key=key, nonce=stream[64:96], gallery="users", dim=len(FACE), **fields)
        noise = (np.frombuffer(stream[96:], "<u2") % 513).astype(int) - 256
        case = {
            "name": name,
            "challenge": CHALLENGE.write(asked.SerializeToString()),
            "action": asked.action,
            "embedding": FACE,
            "model": asked.model,
            "noise": noise.tolist() if asked.scheme == "ckks" else None,
            "seed": stream[:32].hex(),
            "nonce": stream[32:64].hex(),
        }
        yield case | product_answer(case, authority)


def _refused(good, foreign_key, expired_key):
    """Each is a challenge to verify, but for the one fault that it is named after."""

    def changed(**fields):
        return edited(CHALLENGE, good, lambda challenge: challenge.MergeFrom(Challenge(**fields)))

    zeros = [0.0] * len(FACE)
    for name, error, text in [
        ("another authority signed its key", "WrongKey", changed(key=foreign_key)),
        ("its key has expired", "WrongKey", changed(key=expired_key)),
        ("it has no key", "WrongKey", CHALLENGE.write(b"")),
        ("it is to enrol", "InvalidChallenge", changed(action="enrol")),
        ("its scheme is unknown", "InvalidChallenge", changed(scheme="constructor")),
        ("its dimension is too large", "InvalidChallenge", changed(dim=2049)),
        ("its spread is zero", "InvalidChallenge", changed(scheme="bfv", mean=zeros, spread=zeros)),
        ("it is cut short", "InvalidChallenge", good[:102]),
    ]:
        yield {"name": name, "challenge": text, "error": error}


def main():
    secret = make_vectors.published_secret()

    def sign(authority, seconds=_CENTURY):
        with patch.object(signed_keys, "SEALING_KEY_SECONDS", seconds):
            return signed_keys.sign_sealing_key(secret.public, secret.sealing.public_key, authority)

    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        authority, foreign = (Authority.create(Path(at), Role.AUTHSERVER) for at in (ours, theirs))
        signer = Path(ours, Role.AUTHSERVER.authority).read_text()
    answered = list(_answered(sign(authority), signer))
    refused = _refused(answered[0]["challenge"], sign(foreign), sign(authority, -_CENTURY // 5))
    vectors = {
        "version": 1,
        "warning": "TEST DATA. The secret of this key is public, so it protects nothing.",
        "authserver_authority": signer,
        "answered": answered,
        "refused": list(refused),
    }
    make_vectors.write(VECTORS, vectors)


if __name__ == "__main__":
    main()
