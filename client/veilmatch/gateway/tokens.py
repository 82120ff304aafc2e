"""Bearer tokens, and what each may do.

A token is 256 random bits. Its record is a file named by its SHA-256, read at every request, so a
change holds from the very next one.
"""

import hashlib
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from veilmatch_core.errors import (
    AlreadyExists,
    ConfigError,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Unauthenticated,
)
from veilmatch_core.names import checked_name
from veilmatch_service import folders
from veilmatch_service.rates import Allowance

Role = Literal["administer", "enrol", "verify", "identify"]
ROLES: tuple[Role, ...] = get_args(Role)


class BadToken(Unauthenticated):
    """The token is missing, unknown, revoked or expired."""


class Grant(BaseModel):
    role: Role = Field(description="`administer` includes the other three.")
    gallery: str | None = Field(description="Null stands for every gallery.")

    @classmethod
    def parse(cls, text: str) -> "Grant":
        """From ROLE or ROLE:GALLERY."""
        role, colon, gallery = text.partition(":")
        if role not in ROLES:
            raise InvalidArgument(f"a role is one of {', '.join(ROLES)}, not {role!r}")
        return cls(role=role, gallery=checked_name(gallery, "gallery name") if colon else None)


class Token(BaseModel):
    """All that is known of a token. The secret itself is kept nowhere."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1]
    name: str
    grants: list[Grant]
    calls_per_second: int  # 0 lifts either limit.
    misses_per_hour: int
    created: AwareDatetime
    expires: AwareDatetime | None

    @property
    def allowance(self) -> Allowance:
        limits = (self.calls_per_second, self.misses_per_hour)
        return Allowance(self.name, f"token {self.name!r}", *limits)

    def may(self, gallery: str | None, *roles: Role) -> bool:
        """Whether it has any one of these roles, on this gallery or with None on all."""
        held = {grant.role for grant in self.grants if grant.gallery in (None, gallery)}
        return not held.isdisjoint(("administer", *roles))

    def permit(self, gallery: str, *roles: Role) -> str:
        """The gallery's name in its normal form, if the token has one of these roles on it."""
        name = checked_name(gallery, "gallery name")
        if not self.may(name, *roles):
            raise PermissionDenied(
                f"token {self.name!r} needs the role {' or '.join(roles)} for gallery {name!r}"
            )
        return name


class Tokens:
    def __init__(self, state: Path) -> None:
        self._folder = state / "tokens"

    def _path(self, secret: str) -> Path:
        return self._folder / f"{hashlib.sha256(secret.encode()).hexdigest()}.json"

    def _records(self) -> dict[Path, Token]:
        return {path: _read(path) for path in self._folder.glob("*.json")}

    def ever_made(self) -> bool:
        """Stays true after the last token is revoked."""
        return self._folder.exists()

    def all(self) -> list[Token]:
        return sorted(self._records().values(), key=lambda token: token.name)

    def add(
        self,
        name: str,
        roles: Iterable[str],
        *,
        calls_per_second: int = 0,
        misses_per_hour: int = 0,
        days: int | None = None,
    ) -> str:
        """Returns the secret, which cannot be shown again. A role is ROLE or ROLE:GALLERY."""
        now, secret = datetime.now(UTC), f"vm_{secrets.token_urlsafe(32)}"
        token = Token(
            version=1,
            name=checked_name(name, "token name"),
            grants=list(map(Grant.parse, roles)),
            calls_per_second=calls_per_second,
            misses_per_hour=misses_per_hour,
            created=now,
            expires=None if days is None else now + timedelta(days=days),
        )
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(self._folder / ".lock"):
            if any(other.name == token.name for other in self.all()):
                raise AlreadyExists(f"there is a token {token.name!r}; revoke it first")
            folders.write_private(self._path(secret), token.model_dump_json(indent=2).encode())
        return secret

    def revoke(self, name: str) -> None:
        name = checked_name(name, "token name")
        for path, token in self._records().items():
            if token.name == name:
                path.unlink()
                folders.sync_folder(self._folder)
                return
        raise NotFound(f"there is no token {name!r}; `veilmatch gateway token list` shows them")

    def recognise(self, secret: str) -> Token:
        try:
            token = _read(self._path(secret))
        except FileNotFoundError:
            raise BadToken("the token is unknown or was revoked") from None
        if token.expires and token.expires < datetime.now(UTC):
            raise BadToken(f"the token expired on {token.expires:%Y-%m-%d}")
        return token


def _read(path: Path) -> Token:
    try:
        return Token.model_validate_json(path.read_bytes())
    except ValidationError:
        raise ConfigError(f"{path} is not a token record of version 1; delete it") from None
