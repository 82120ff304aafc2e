"""Challenges and their answers as text, and the hashes that tie an answer to its challenge.

A device without a certificate seals its face to a challenge, and the application's backend relays
the answer. See docs/protocol.md, "Challenges".
"""

import base64
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar, get_args

from google.protobuf.message import DecodeError

from veilmatch_core.errors import InvalidAnswer, InvalidArgument, InvalidChallenge
from veilmatch_core.names import checked_name
from veilmatch_core.protocols import sealing
from veilmatch_proto.v1.challenges_pb2 import Answer, Challenge

Action = Literal["enrol", "verify", "identify"]
M = TypeVar("M", Answer, Challenge)

LIFETIME_SECONDS = 120
MAX_TEXT_LENGTH = 32_768  # The longest challenge has about 29,000 characters, and answer 26,000.


@dataclass(frozen=True)
class TextForm(Generic[M]):
    """A message as text: a prefix with its kind and version, and then base64url."""

    noun: str
    message_type: type[M]
    error: type[InvalidArgument]

    def write(self, body: bytes) -> str:
        """Returns the serialised message as text."""
        return self._prefix + base64.urlsafe_b64encode(body).decode().rstrip("=")

    def read(self, text: object) -> tuple[M, bytes]:
        """Returns the message and its bytes. Only the text that `write` gives for them is taken."""
        text = self.checked(text)
        with suppress(ValueError, DecodeError):
            body = base64.urlsafe_b64decode(text.removeprefix(self._prefix) + "==")
            if self.write(body) == text:
                return self.message_type.FromString(body), body
        raise self.error(f"the {self.noun} is cut short or altered")

    def checked(self, text: object) -> str:
        """Returns the text without white space around it, if it may be such a message."""
        if not isinstance(text, str):
            raise self.error(f"the {self.noun} must be text, not {type(text).__name__}")
        if len(text) > MAX_TEXT_LENGTH:
            raise self.error(f"the {self.noun} is longer than {MAX_TEXT_LENGTH:,} characters")
        if not (text.isascii() and text.strip().startswith(self._prefix)):
            raise self.error(f"this is no {self.noun}, which is ASCII and begins {self._prefix!r}")
        return text.strip()

    @property
    def _prefix(self) -> str:
        return f"veilmatch-{self.noun}-1."


CHALLENGE = TextForm("challenge", Challenge, InvalidChallenge)
ANSWER = TextForm("answer", Answer, InvalidAnswer)


def checked_subject(action: object, subject: object) -> str:
    """Returns the subject of a challenge for this action, which for a search is empty."""
    if action not in get_args(Action):
        raise InvalidArgument(f'the action is "enrol", "verify" or "identify", not {action!r:.40}')
    if (subject is None) != (action == "identify"):
        raise InvalidArgument("a challenge to enrol or verify has a subject, and a search has none")
    return "" if subject is None else checked_name(subject)


def id_of(challenge: bytes) -> bytes:
    """Returns the hash of a serialised challenge, so that no part of it can be changed unseen."""
    return sealing.digest("challenge id", challenge)


def context_of(answer: Answer) -> bytes:
    """Returns what the answer's seal is bound to. No call of a client's own has this context."""
    return sealing.digest("answer", answer.challenge_id, answer.model.encode())
