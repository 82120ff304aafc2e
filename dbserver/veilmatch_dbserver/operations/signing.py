"""Signed results: a match as a short-lived JWT, and the public keys that check one.

A private key is stored nowhere. It follows from a random seed in the database and a secret in the
server's folder, so servers that share a database agree on it, and a thief needs both. A renewal
draws a new seed, so nothing that leaked before it says anything of the new key.

PyJWT is imported at its first use, since it would slow every start.
"""

import hmac
import os
import time
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec

from veilmatch_dbserver.storage import revisions, signing_keys
from veilmatch_dbserver.storage.ledger import Kind
from veilmatch_dbserver.storage.outcomes import Settle
from veilmatch_dbserver.storage.store import Store

ALGORITHM = "ES256"
TOKEN_SECONDS = 120
_CLOCK_ALLOWANCE_SECONDS = 60  # A retired key is published for this long after its last token.
_CURVE = ec.SECP256R1()


def _private_key(store: Store, seed: bytes) -> ec.EllipticCurvePrivateKey:
    # No subject id holds a zero byte, so this is nobody's pseudonym. 512 bits leave no bias.
    secret = hmac.digest(store.pseudonyms.key, b"\0signing key " + seed, "sha512")
    return ec.derive_private_key(1 + int.from_bytes(secret) % (_CURVE.group_order - 1), _CURVE)


def sign_match(
    store: Store, *, gallery: str, subject: str, client: str, audience: str, nonce: str
) -> str:
    """Returns a JWT which says that this client has just verified this subject."""
    import jwt

    now = int(time.time())  # Before the key is read, so that no token outlives its key.
    with store.database.reading() as connection:
        key = signing_keys.current(connection)
    claims = {
        "sub": subject,
        "aud": audience,
        **({"nonce": nonce} if nonce else {}),
        "gallery": gallery,
        "azp": client,
        "iat": now,
        "exp": now + TOKEN_SECONDS,
        "jti": os.urandom(16).hex(),
    }
    return jwt.encode(claims, _private_key(store, key.seed), ALGORITHM, {"kid": key.id})


def public_keys(store: Store) -> dict[str, Any]:
    """Returns the JSON Web Key Set that checks every unexpired token. The current key is first."""
    from jwt.algorithms import ECAlgorithm

    with store.database.reading() as connection:
        rows = signing_keys.published(connection, time.time_ns())
    keys = [
        ECAlgorithm.to_jwk(_private_key(store, row.seed).public_key(), as_dict=True)
        | {"kid": row.id, "use": "sig", "alg": ALGORITHM}
        for row in rows
    ]
    return {"keys": keys}


def renew(store: Store, settle: Settle, *, revoke: bool) -> str:
    """Replaces the signing key, and returns the new one's id.

    Earlier keys stay published until their tokens have expired or, with `revoke`, no longer.
    """
    with revisions.changing(store.database) as (connection, _):
        old, now_ns = signing_keys.current(connection), time.time_ns()
        grace_ns = 0 if revoke else (TOKEN_SECONDS + _CLOCK_ALLOWANCE_SECONDS) * 10**9
        signing_keys.retire(connection, now_ns + grace_ns)
        signing_keys.drop_expired(connection, now_ns)
        signing_keys.ensure_current(connection)
        key_id: str = signing_keys.current(connection).id
        settle(connection, key_id)
        store.ledger.record(connection, Kind.SIGNER, old.id)
    return key_id
