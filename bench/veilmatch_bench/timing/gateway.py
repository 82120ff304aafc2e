"""A real gateway process, and verification through it as an application would do it."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic_core import to_json

from veilmatch.local import COMMAND
from veilmatch_core.errors import ProtocolError, Unavailable


class RunningGateway(NamedTuple):
    url: str
    token: str  # The first, which administers every gallery and has no limits.
    state: Path
    log: Path
    pid: int


@contextmanager
def running_gateway(
    client_folder: Path, *options: str | Path, env: Mapping[str, str] | None = None
) -> Iterator[RunningGateway]:
    """On a free port, with tokens of its own that are gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="veilmatch-gateway-") as folder:
        state, log = Path(folder, "state"), Path(folder, "log")
        own: list[str | Path] = ["--config", client_folder, "--state", state, "--port", "0"]
        with (
            log.open("wb") as errors,
            subprocess.Popen(
                [*COMMAND, "--stop-with-stdin", "gateway", "--json", *own, *options],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=env,
            ) as process,
        ):
            try:
                assert process.stdout
                if not (line := process.stdout.readline()):
                    raise Unavailable(f"the gateway did not start. {log.read_text().strip()}")
                yield RunningGateway(**json.loads(line), state=state, log=log, pid=process.pid)
            finally:
                process.terminate()


@contextmanager
def http_verifier(gateway: RunningGateway, gallery: str) -> Iterator[Callable[..., bool]]:
    """Yields verify(subject, embedding= or photo=), which sends JSON over one kept connection."""
    with closing(HTTPConnection(urlsplit(gateway.url).netloc, timeout=60)) as connection:
        headers = {"Authorization": f"Bearer {gateway.token}", "Content-Type": "application/json"}

        def verify(subject: str, **face: list[float] | str) -> bool:
            body = {"gallery": gallery, "subject": subject, **face}
            connection.request("POST", "/v1/verify", to_json(body), headers)
            response = connection.getresponse()
            reply = json.load(response)
            if response.status != 200:
                raise ProtocolError(f"the gateway answered {response.status}: {reply['message']}")
            return reply["match"] is True

        yield verify
