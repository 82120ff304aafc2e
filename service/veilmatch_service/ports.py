"""Takes a server's port without serving on it."""

import socket
from pathlib import Path

from veilmatch_service import folders


def take(address: str, folder: Path) -> socket.socket:
    """Returns a socket that listens where gRPC would, or raises ConfigError if another does."""
    host, port = folders.split_address(address)
    try:
        if host in ("[::]", "0.0.0.0"):  # To gRPC, both mean every address of either family.
            both = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if both else socket.AF_INET
            return socket.create_server(("", port), family=family, dualstack_ipv6=both)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]"), port), family=family)
    except OSError:
        raise folders.cannot_listen(address, folder) from None
