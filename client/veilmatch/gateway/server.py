"""Listens: plain HTTP on loopback, and HTTPS anywhere else."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from veilmatch.gateway.tls import self_signed
from veilmatch_core.errors import ConfigError

GRACE_SECONDS = 20


class Server:
    """Takes its port and loads its certificate when it is made, so that both fail early."""

    def __init__(
        self,
        app: ASGIApp,
        host: str,
        port: int,
        *,
        state: Path,
        names: Sequence[str],
        tls: tuple[Path, Path] | None,
    ) -> None:
        self._socket = _listening(host, port)
        bound, port = self._socket.getsockname()[:2]
        address = ip_address(bound)
        hosts = [*names, "localhost" if address.is_unspecified else host]
        self.self_signed: Path | None = None
        if tls is None and not address.is_loopback:
            tls = self_signed(state, hosts)
            self.self_signed = tls[0]
        shown = hosts[0 if tls else -1]
        self.url = (
            f"{'https' if tls else 'http'}://{f'[{shown}]' if ':' in shown else shown}:{port}"
        )
        self._config = uvicorn.Config(
            app,
            http="h11",  # Unlike httptools, it bounds the headers of a caller who has no token.
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,  # A query holds subject ids.
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=GRACE_SECONDS,
            ssl_certfile=tls[0] if tls else None,
            ssl_keyfile=tls[1] if tls else None,
        )
        try:
            self._config.load()
        except OSError as error:
            raise ConfigError(
                f"the TLS certificate and key must be PEM files that belong together: {error}"
            ) from None

    def run(self) -> None:
        """Serves until SIGTERM or SIGINT, then lets the requests in progress finish."""
        with self._socket, suppress(KeyboardInterrupt):
            uvicorn.Server(self._config).run([self._socket])


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigError(
            f"cannot listen on {host}, port {port}: {error.strerror}; change --host or --port"
        ) from None
    # Connections inherit it. Without it, the body of each reply waits for a delayed ACK.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return bound
