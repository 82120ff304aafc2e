"""The device's side of a challenge, as in the JavaScript package. It needs no client folder.

answer = seal(challenge, embedding, action="verify", gallery="staff", authority=authority_pem)
"""

from typing import Any

import numpy as np
from cryptography import x509

from veilmatch.samples import Embeddings, require_one
from veilmatch_core.errors import InvalidArgument, InvalidChallenge
from veilmatch_core.names import checked_name
from veilmatch_core.protocols import sealing
from veilmatch_core.schemes import scheme_for
from veilmatch_core.templates import Standardisation, as_rows
from veilmatch_proto.v1.challenges_pb2 import Answer, Challenge
from veilmatch_service import challenges, signed_keys
from veilmatch_service.challenges import Action


def seal(
    challenge: str,
    embedding: Any,
    *,
    action: Action,
    authority: str,
    gallery: str | None = None,
    subject: str | int | None = None,
    model: str | None = None,
) -> str:
    """Returns the answer to the challenge, which the backend passes on as `Sealed(answer)`.

    `authority` is the text of authserver-authority.pem, and `model` the pin of the embedding's
    model. It raises WrongKey unless that authority signed the challenge's key, and InvalidChallenge
    if the challenge is malformed, or for another action, gallery or subject than given.

    Give `gallery`: in one that the backend has filled with decoys, a search's hits show the face.
    """
    try:
        signer = x509.load_pem_x509_certificate(authority.encode())
    except (AttributeError, ValueError):
        raise InvalidArgument("authority must be the text of authserver-authority.pem") from None
    asked, body = challenges.CHALLENGE.read(challenge)
    key = signed_keys.sealing_key_signed_by(asked.key, signer, "this authority")
    if asked.action != action:
        raise InvalidChallenge(f"the challenge is to {asked.action!r:.40}, and not to {action!r}")
    for part, wanted in (("gallery", gallery), ("subject", subject)):
        if wanted is not None and getattr(asked, part) != checked_name(wanted, part):
            raise InvalidChallenge(f"the challenge is for another {part} than {wanted!r}")
    try:
        scheme = scheme_for(asked.scheme, key.parameters, asked.dim)
    except InvalidArgument as error:
        raise InvalidChallenge(f"the challenge describes no gallery: {error}") from None
    rows, _ = require_one(Embeddings(as_rows(embedding, scheme.dim), model))
    template = scheme.templates(rows, _standardisation_in(asked), None)
    answer = Answer(challenge_id=challenges.id_of(body), model=model or "")
    sealed = sealing.seal(key, scheme, challenges.context_of(answer), template)
    for name, part in vars(sealed).items():
        setattr(answer.sealed, name, part)
    return challenges.ANSWER.write(answer.SerializeToString())


def _standardisation_in(challenge: Challenge) -> Standardisation | None:
    if not (challenge.mean or challenge.spread):
        return None
    mean, spread = np.array(challenge.mean), np.array(challenge.spread)
    fits = len(mean) == len(spread) == challenge.dim
    if not (fits and np.isfinite([mean, spread]).all() and spread.min() > 0):
        raise InvalidChallenge("the challenge's calibration does not fit its gallery")
    return Standardisation(mean, spread)
