"""A party's folder: its settings, its certificate, and the authorities that it trusts."""

import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any, BinaryIO

from veilmatch_core.errors import AlreadyExists, ConfigError, InvalidArgument

CONFIG = "config.toml"
CONFIG_VERSION = 1
CERTIFICATE = "tls.pem"
PRIVATE_KEY = "tls.key"
AUTHORITY_KEY = "authority.key"

_ADDRESS = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\]):(\d{1,5})", re.ASCII)
# Both refuse a name that is taken. Windows needs no hard link for that, which FAT drives lack.
_move_to_new_name = os.rename if sys.platform == "win32" else os.link


class Role(StrEnum):
    """What a certificate says of its holder."""

    AUTHSERVER = "authserver"
    DBSERVER = "dbserver"
    ADMIN = "admin"
    CLIENT = "client"

    @property
    def authority(self) -> str:
        """Names the file of the authority that issues this role. Each server has its own."""
        return f"{'clients' if self in (Role.ADMIN, Role.CLIENT) else self}-authority.pem"

    @property
    def tls_name(self) -> str:
        """A server is known by this name wherever it runs, so that its folder can move."""
        return f"{self}.veilmatch.internal"


def read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        hint = (
            "copy it from the party that made it"
            if name.endswith("-authority.pem")
            else ("is this a folder that `veilmatch init` or `veilmatch clients add` wrote?")
        )
        raise ConfigError(f"cannot read {folder / name}: {error.strerror}; {hint}") from None


def read_config(folder: Path, party: str) -> dict[str, Any]:
    path = folder / CONFIG
    try:
        settings = tomllib.loads(read(folder, CONFIG).decode("utf-8-sig"))
    except ValueError as error:
        raise ConfigError(f"{path} is not TOML: {error}") from None
    if type(version := settings.pop("version", None)) is not int:
        raise ConfigError(
            f"{path} needs the line `version = {CONFIG_VERSION}`, with a whole number and no quotes"
        )
    if version != CONFIG_VERSION:
        raise ConfigError(f"{path} has version {version}, and this program reads {CONFIG_VERSION}")
    if (found := settings.pop("party", None)) != party:
        raise ConfigError(f"{folder} is the folder of the {found}, and not that of the {party}")
    return settings


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise AlreadyExists(f"{folder} exists, and nothing in it is overwritten")


def make_private(folder: Path) -> None:
    """Makes a new folder, or takes an empty one, which only its owner can enter."""
    require_unused(folder)
    folder.mkdir(0o700, parents=True, exist_ok=True)  # Windows heeds the mode only here.
    folder.chmod(0o700)


def create(folder: Path, party: str, settings: str) -> None:
    """Makes a new private folder with its config file."""
    make_private(folder)
    header = f'version = {CONFIG_VERSION}\nparty = "{party}"\n\n'
    write_private(folder / CONFIG, (header + settings).encode())


def write_private(path: Path, content: bytes | Iterable[bytes], *, replace: bool = False) -> None:
    """Writes this content as a `private_file`."""
    with private_file(path, replace=replace) as file:
        file.writelines([content] if isinstance(content, bytes) else content)


@contextmanager
def private_file(path: Path, *, replace: bool = False) -> Iterator[BinaryIO]:
    """Yields a new file of mode 0600, which appears whole or not at all, and is then on disk."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.draft")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else _move_to_new_name)(draft, path)
    except FileExistsError:
        raise AlreadyExists(f"{path} exists, and is not overwritten") from None
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Puts the folder's list of files on disk, except on Windows, which cannot open a folder."""
    if sys.platform == "win32":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def split_address(address: str) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(address)
    if not (parts and 0 < int(parts[2]) < 65536):
        raise InvalidArgument(
            f"an address is HOST:PORT, such as 127.0.0.1:7441 or [::1]:7441, not {address!r}"
        )
    return parts[1], int(parts[2])


def listening_address(address: str) -> str:
    """Returns where to listen in order to be reached at this address: loopback, or everywhere."""
    host, port = split_address(address)
    host = "127.0.0.1" if host == "localhost" else host
    return f"{host if host.startswith('127.') or host == '[::1]' else '[::]'}:{port}"


def cannot_listen(address: str, folder: Path) -> ConfigError:
    """Returns the error for a server whose address is taken, or is not this machine's."""
    return ConfigError(
        f"cannot listen on {address}: port {split_address(address)[1]} is taken, or the "
        f"address is not this machine's. Stop what holds it, or change `listen` in "
        f"{folder / CONFIG}"
    )
