"""Issues challenges, and turns each one's answer into a sealed sample, once."""

import os
from typing import Any

from veilmatch_core.errors import ChallengeExpired, InvalidAnswer, MalformedCiphertext
from veilmatch_core.protocols import sealing
from veilmatch_core.templates import TemplateKind
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.matching.samples import SealedSample
from veilmatch_dbserver.storage import challenges as stored
from veilmatch_dbserver.storage.challenges import Purpose
from veilmatch_dbserver.storage.database import Database
from veilmatch_proto.v1.challenges_pb2 import Challenge
from veilmatch_service import challenges


class RelayedSample(SealedSample):
    """A device made this sample, so its refusal is no strike against the client that relayed it."""

    def _admit(self, *args: Any, **options: Any) -> Any:
        try:
            return super()._admit(*args, **options)
        except MalformedCiphertext as refusal:
            raise InvalidAnswer(f"the answer was refused: {refusal}") from None


def issue(backend: Backend, gallery: Gallery, key_id: str, action: str, subject: str) -> str:
    """Returns a new challenge as text. It does not show whether the subject is enrolled."""
    challenge = Challenge(
        key=backend.keyring.sealing_key(key_id),
        nonce=os.urandom(sealing.NONCE_BYTES),
        action=action,
        gallery=gallery.name,
        subject=subject,
        scheme=gallery.scheme.name,
        dim=gallery.scheme.dim,
        model=gallery.model or "",
    )
    if gallery.calibration and gallery.scheme.kind is not TemplateKind.FLOAT:
        challenge.mean.extend(gallery.calibration.standardisation.mean)
        challenge.spread.extend(gallery.calibration.standardisation.spread)
    body, store = challenge.SerializeToString(), backend.store
    purpose = Purpose(gallery.id, action, subject and store.pseudonyms.of(subject).hex())
    with store.database.autocommitting() as connection:
        stored.add(connection, challenges.id_of(body), purpose, key_id)
    return challenges.CHALLENGE.write(body)


def redeem(
    database: Database, gallery: Gallery, purpose: Purpose, text: str, copy: bytes
) -> RelayedSample:
    """Uses up the answer's challenge, and returns the answer as a sample that is not admitted yet.

    The use is on disk before the sample can go anywhere, because an altered second copy would show
    the authentication server the template: see equation 21. `copy` stands for the call's id and its
    very bytes. So only that call can come again, and it sends that server the same values.
    """
    answer, _ = challenges.ANSWER.read(text)
    if not answer.model.isprintable():  # A refusal quotes it, and backends log refusals.
        raise InvalidAnswer("the name of the answer's face model is not printable")
    gallery.check_model(answer.model)
    with database.writing() as connection:
        if (challenge := stored.use_up(connection, answer.challenge_id, copy)) is None:
            cause = (
                "was answered already"
                if stored.is_used(connection, answer.challenge_id)
                else f"is over {challenges.LIFETIME_SECONDS} s old, or was not issued here"
            )
            raise ChallengeExpired(f"the challenge {cause}; ask for a new one")
        for name, wanted in purpose._asdict().items():
            if getattr(challenge, name) != wanted:
                raise InvalidAnswer(f"the answer was made for another {name.removesuffix('_id')}")
    parts = answer.sealed
    sealed = sealing.Sealed(parts.padded, parts.nonce, parts.shares, parts.seal)
    return RelayedSample(challenge.key_id, challenges.context_of(answer), sealed)
