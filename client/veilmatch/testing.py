"""A real deployment for an application's own tests.

with deployment() as client:
    users = client.create_gallery("users", threshold=0.5)
"""

from collections.abc import Iterator
from contextlib import contextmanager

from veilmatch.client import Client
from veilmatch.encryption import EncryptionName
from veilmatch.local import temporary_deployment


@contextmanager
def deployment(
    security: int = 128, *, encryption: EncryptionName = "sealed", workers: int = 1
) -> Iterator[Client]:
    """Starts both servers in a temporary folder, and gives an administrator's client for them.

    With `encryption="public-key"` the client makes its own ciphertexts, and the servers take them.
    Each server has this many `workers`, as with `veilmatch serve --workers`.
    Afterwards the servers are stopped, and their keys and data are deleted.
    """
    public_key = encryption == "public-key"
    with (
        temporary_deployment(security, public_key_clients=public_key, workers=workers) as servers,
        servers.client(encryption=encryption) as client,
    ):
        yield client
