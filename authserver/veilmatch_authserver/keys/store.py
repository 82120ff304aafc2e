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

    The files are the truth, since several workers may share them. Each is named by its key's id,
    but a renamed file or a copy counts as well, and is protected and destroyed with the key.
    """

    def __init__(self, folder: Path, passphrase: str | None = None) -> None:
        self._folder, self._passphrase = folder / "keys", passphrase
        self._keys: dict[Path, SecretKey] = {}
        self._lock = threading.RLock()

    def is_protected(self) -> bool:
        """Returns whether any key in the folder is under a passphrase."""
        return any(files.is_protected(path.read_bytes()) for path in self._folder.glob("*.key"))

    def all(self) -> list[SecretKey]:
        """Returns the keys, oldest first. It reads the folder, which an import may have changed."""
        with self._lock:
            keys = {}
            for path in self._folder.glob("*.key"):
                try:
                    keys[path] = self._keys.get(path) or read_keys(path, self._passphrase)[0]
                except (FileNotFoundError, InvalidFile):
                    if os.path.lexists(path):  # Or another worker has just destroyed it.
                        raise
            self._keys = keys
            distinct = {key.id: key for key in keys.values()}
            return sorted(distinct.values(), key=lambda key: key.public.created_ns)

    def require_any(self) -> list[SecretKey]:
        """Returns the keys as `all` does, and raises ConfigError if there is none."""
        if keys := self.all():
            return keys
        raise ConfigError(
            f"{self._folder} holds no key; bring it back with `veilmatch keys import`"
        )

    def get(self, key_id: str) -> SecretKey:
        """Returns the key with this id, or raises WrongKey."""
        for path, key in self._keys.items():
            if key.id == key_id and os.access(path, os.F_OK):
                return key
        for key in self.all():
            if key.id == key_id:
                return key
        raise WrongKey(f"the authentication server does not hold key {key_id:.32}")

    def forget_destroyed(self) -> None:
        """Lets go of the keys whose files are gone."""
        with self._lock:
            self._keys = {path: key for path, key in self._keys.items() if path.exists()}

    def add(self, key: SecretKey) -> bool:
        """Stores the key, and returns False if it was there already."""
        with self._lock:
            if any(held.id == key.id for held in self.all()):
                return False
            self._require_same_passphrase()
            path = self._folder / f"{key.id}.key"
            try:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                folders.write_private(path, files.to_file([key], self._passphrase))
            except OSError as error:
                raise StorageError(f"the key cannot be stored: {error.strerror}") from None
            self._keys = self._keys | {path: key}  # `get` reads the old one without the lock.
            return True

    def _require_same_passphrase(self) -> None:
        """Raises StorageError if `keys protect` has changed the passphrase since the start.

        A new key would otherwise be stored under the old passphrase, or under none.
        """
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
            self.all()
            for path, key in self._keys.items():
                if key.id == key_id:
                    path.rename(path.with_suffix(".destroyed"))
            self.forget_destroyed()
            self._shred_leftovers()

    def protect(self, passphrase: str) -> None:
        """Writes every key again under this passphrase."""
        with self._lock:
            self.require_any()
            contents = {path: files.to_file([key], passphrase) for path, key in self._keys.items()}
            for path, content in contents.items():
                os.link(path, old := path.with_suffix(f".{os.getpid()}.old"))
                folders.write_private(path, content, replace=True)
                old.rename(path.with_suffix(".destroyed"))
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
