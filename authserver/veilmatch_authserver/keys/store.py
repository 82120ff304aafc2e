"""The folder of secret keys: one file each, mode 0600, never overwritten by another key."""

import os
import threading
from pathlib import Path

from veilmatch_authserver.keys import files
from veilmatch_authserver.keys.secret_key import SecretKey
from veilmatch_core.errors import ConfigError, InvalidFile, StorageError, WrongKey
from veilmatch_service import folders
from veilmatch_service.observability import log


class KeyStore:
    """A server's keys. With a passphrase it reads protected files, and protects what it writes.

    The files are the truth, since several workers may share them.
    """

    def __init__(self, folder: Path, passphrase: str | None = None) -> None:
        self._folder, self._passphrase = folder / "keys", passphrase
        self._keys: dict[str, SecretKey] = {}
        self._lock = threading.RLock()

    def _path(self, key_id: str) -> Path:
        return self._folder / f"{key_id}.key"

    def is_protected(self) -> bool:
        """Returns whether any key in the folder is under a passphrase."""
        return any(files.is_protected(path.read_bytes()) for path in self._folder.glob("*.key"))

    def all(self) -> list[SecretKey]:
        """Returns the keys, oldest first. It reads the folder, which an import may have changed."""
        with self._lock:
            keys = {}
            for path in self._folder.glob("*.key"):
                try:
                    key = self._keys.get(path.stem) or read_keys(path, self._passphrase)[0]
                    keys[key.id] = key
                except (FileNotFoundError, InvalidFile):
                    if os.path.lexists(path):  # Or another worker has just destroyed it.
                        raise
            self._keys = keys
            return sorted(keys.values(), key=lambda key: key.public.created_ns)

    def require_any(self) -> list[SecretKey]:
        """Returns the keys as `all` does, and raises ConfigError if there is none."""
        if keys := self.all():
            return keys
        raise ConfigError(
            f"{self._folder} holds no key; bring it back with `veilmatch keys import`"
        )

    def get(self, key_id: str) -> SecretKey:
        """Returns the key with this id, or raises WrongKey."""
        if key_id not in self._keys or not self._path(key_id).exists():
            self.all()
        if key := self._keys.get(key_id):
            return key
        raise WrongKey(f"the authentication server does not hold key {key_id:.32}")

    def forget_destroyed(self) -> None:
        """Lets go of the keys whose files are gone."""
        with self._lock:
            self._keys = {id_: key for id_, key in self._keys.items() if self._path(id_).exists()}

    def add(self, key: SecretKey) -> bool:
        """Stores the key, and returns False if it was there already."""
        with self._lock:
            if any(held.id == key.id for held in self.all()):
                return False
            self._require_same_passphrase()
            try:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                folders.write_private(self._path(key.id), files.to_file([key], self._passphrase))
            except OSError as error:
                raise StorageError(f"the key cannot be stored: {error.strerror}") from None
            self._keys[key.id] = key
            return True

    def _require_same_passphrase(self) -> None:
        """After `keys protect`, a running server would store a new key in the old way."""
        try:
            for path in self._folder.glob("*.key"):
                read_keys(path, self._passphrase)
        except (ConfigError, InvalidFile) as error:
            raise StorageError(
                f"no key is added until the server restarts with its keys' passphrase: {error}"
            ) from None

    def successor_of(self, key: SecretKey) -> SecretKey:
        """Returns the key that replaces this one.

        It is made only once, so that an interrupted rotation goes on with the same key.
        """
        with self._lock:
            for held in self.all():
                if held.predecessor_id == key.id:
                    return held
            self.add(successor := SecretKey.generate(key.parameters, key.public))
            log.warning("new secret key: run `veilmatch keys export`", key_id=successor.id)
            return successor

    def destroy(self, key_id: str) -> None:
        """Overwrites and removes the key with this id, if it is held."""
        with self._lock:
            if any(held.id == key_id for held in self.all()):
                self._path(key_id).rename(self._folder / f".{key_id}.destroyed")
                del self._keys[key_id]
            self._shred_leftovers()

    def protect(self, passphrase: str) -> None:
        """Writes every key again under this passphrase."""
        with self._lock:
            contents = [(key, files.to_file([key], passphrase)) for key in self.require_any()]
            for key, content in contents:
                os.link(self._path(key.id), old := self._folder / f"{key.id}.{os.getpid()}.old")
                folders.write_private(self._path(key.id), content, replace=True)
                old.rename(self._folder / f".{key.id}.destroyed")
            self._passphrase = passphrase
            self._shred_leftovers()

    def _shred_leftovers(self) -> None:
        """Overwrites destroyed keys, and copies that a crash left, before removing them."""
        for path in self._folder.iterdir():
            if path.suffix in (".destroyed", ".draft", ".old"):
                if path.stat().st_nlink == 1:  # Or it is still another name of a key in use.
                    with path.open("r+b") as file:
                        file.write(bytes(path.stat().st_size))
                        file.flush()
                        os.fsync(file.fileno())
                path.unlink()
        folders.sync_folder(self._folder)


def read_keys(path: Path, passphrase: str | None) -> list[SecretKey]:
    """Returns the keys in the key file or export at this path."""
    with path.open("rb") as file:
        return files.from_file(file.read(files.MAX_FILE_BYTES + 1), passphrase, path)
