"""Every failure that veilmatch reports. No message carries a key, an embedding or a score."""

from collections.abc import Iterable


class VeilmatchError(Exception):
    """The base of all errors. An error is never a decision.

    Where a limit ends by itself, `retry_after` is the seconds to wait. Otherwise it is None.
    """

    retry_after: float | None = None

    def __init__(self, *args: object, retry_after: float | None = None) -> None:
        super().__init__(*args)
        if retry_after is not None:
            self.retry_after = retry_after


class InvalidArgument(VeilmatchError):
    """A name, an option or a request is not acceptable as it stands."""


class InvalidEmbedding(InvalidArgument):
    """An embedding cannot describe a face: it is zero, constant, not finite or not a vector."""


class WrongDimension(InvalidEmbedding):
    """An embedding's length is not the gallery's."""


class WrongModel(InvalidArgument):
    """The input comes from another face model than the one the gallery is pinned to."""


class InvalidFile(InvalidArgument):
    """A file cannot be read, or can be read in more than one way."""


class MalformedCiphertext(InvalidArgument):
    """A ciphertext has the wrong length or range, or was refused at admission."""


class InvalidChallenge(InvalidArgument):
    """A device was given a challenge that is malformed, or for another action than it expects."""


class InvalidAnswer(InvalidArgument):
    """A device's answer is malformed, altered, or made for another gallery, action or subject."""


class ChallengeExpired(InvalidAnswer):
    """The challenge is used up, too old or unknown, or its key was rotated. Ask for a new one."""


class LimitExceeded(InvalidArgument):
    """An input is larger than the documented limit."""


class NotFound(VeilmatchError):
    """The thing named does not exist."""


class UnknownGallery(NotFound):
    """No gallery has this name."""


class UnknownSubject(NotFound):
    """The gallery holds no template of this subject."""


class AlreadyExists(VeilmatchError):
    """The name or file is taken, and is not overwritten."""


class DuplicateFace(AlreadyExists):
    """A unique enrolment was refused, because another subject has this face.

    `subjects` names them, best first. It is empty for a caller that may not identify.
    """

    def __init__(
        self, *args: object, subjects: Iterable[str] = (), retry_after: float | None = None
    ) -> None:
        super().__init__(*args, retry_after=retry_after)
        self.subjects = list(subjects)


class WrongKey(VeilmatchError):
    """A ciphertext or key belongs to another deployment, or to a key that is no longer used."""


class ConfigError(VeilmatchError):
    """A party's folder, or a setting in it, is missing or unusable."""


class MissingExtra(ConfigError):
    """An optional part of veilmatch is not installed."""

    @classmethod
    def named(cls, extra: str, purpose: str) -> "MissingExtra":
        """Returns the error that says what needs this extra, and how to install it."""
        return cls(
            f"{purpose} needs the '{extra}' extra. In the veilmatch checkout, run: "
            f'pip install ".[{extra}]"  (or: uv sync --extra {extra})'
        )


class Unauthenticated(VeilmatchError):
    """A certificate is missing, foreign, expired or revoked."""


class PermissionDenied(VeilmatchError):
    """The caller is known, but its roles do not allow this call, or it weakens a gallery."""


class RateLimited(VeilmatchError):
    """The caller must wait before it tries again."""


class SubjectLocked(RateLimited):
    """Too many verifications of this subject failed, in a row or in a day."""


class Unavailable(VeilmatchError):
    """A server, its database or a shard cannot be reached. Trying again later may work."""


class Overloaded(Unavailable):
    """The server is at its limit of work, and refused this copy of the call before it began."""

    retry_after: float | None = 1


class DeadlineExceeded(Unavailable):
    """The call did not finish in time."""


class StorageError(VeilmatchError):
    """The database could not store or return data, as on a full disk."""


class DamagedPage(StorageError):
    """A stored ciphertext does not match its checksum."""


class ProtocolError(VeilmatchError):
    """The other party broke off, or sent something of the wrong shape."""


class NoMatch(VeilmatchError):
    """The face is not the subject's. Only `require_match` and `must_match` raise this."""
