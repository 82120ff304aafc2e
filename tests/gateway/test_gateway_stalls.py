"""Callers who connect and then stall, against a gateway that may open only 1,024 files."""

import os
import socket
import ssl
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from urllib.parse import urlsplit

import psutil
import pytest

from support import eventually
from veilmatch.gateway.guard import MAX_REQUESTS
from veilmatch.gateway.tls import self_signed
from veilmatch.gateway.tokens import Tokens
from veilmatch_bench.timing.gateway import running_gateway
from veilmatch_service import open_files

FILES, CROWD = 1024, 1030
LIMIT_FILES = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({FILES}, {FILES}))"


class Site:
    """A gateway, and the ways in which these tests call it."""

    def __init__(self, gateway, trusted):
        self.gateway, self.trusted = gateway, trusted
        self.address = ("127.0.0.1", urlsplit(gateway.url).port)

    def token(self):
        return Tokens(self.gateway.state).add(os.urandom(4).hex(), ["verify"])

    def connect(self, *, handshake=True):
        plain = socket.socket()
        plain.settimeout(60)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)  # For small buffers.
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
        plain.connect(self.address)
        if self.trusted and handshake:
            return self.trusted.wrap_socket(plain, server_hostname="127.0.0.1")
        return plain

    def client(self):
        if self.trusted:
            return closing(HTTPSConnection(*self.address, timeout=60, context=self.trusted))
        return closing(HTTPConnection(*self.address, timeout=60))

    def status_for(self, token):
        with self.client() as client:
            return status_on(client, token)

    @contextmanager
    def crowd(self, count, sent, *, handshake=True):
        """Opens that many connections, each of which sends these bytes and reads nothing."""
        with ExitStack() as stack:
            crowd = []
            for _ in range(count):
                crowd.append(stack.enter_context(self.connect(handshake=handshake)))
                with suppress(ConnectionError):
                    crowd[-1].sendall(sent)
            yield crowd

    @contextmanager
    def uploads(self, count, token):
        """Starts that many uploads, and waits until the gateway has admitted each."""
        with self.crowd(count, upload(token)) as crowd:
            for uploading in crowd:
                assert uploading.recv(100).startswith(b"HTTP/1.1 100")
            yield crowd


def status_on(client, token):
    client.request("GET", "/v1/session", headers={"Authorization": f"Bearer {token}"})
    with client.getresponse() as reply:
        reply.read()
        return reply.status


def head(line, token=None, more=""):
    bearer = f"Authorization: Bearer {token}\r\n" if token else ""
    return f"{line} HTTP/1.1\r\nHost: localhost\r\n{bearer}{more}\r\n".encode()


def upload(token):
    """The headers of a request with a body of two bytes."""
    more = "Content-Type: application/json\r\nContent-Length: 2\r\nExpect: 100-continue\r\n"
    return head("POST /v1/verify", token, more)


def finish(uploading):
    uploading.sendall(b"{}")
    with HTTPResponse(uploading) as reply:
        reply.begin()
        return reply.status


@pytest.fixture(scope="module")
def site(request, deployment, tmp_path_factory):
    if open_files.allow(2 * FILES) < 2 * FILES:
        pytest.skip("the test itself needs 2,048 open files")
    folder = tmp_path_factory.mktemp("stalls")
    (folder / "sitecustomize.py").write_text(LIMIT_FILES)
    options, trusted = [], None
    if request.param == "https":
        certificate, key = self_signed(folder, [])
        options = ["--tls-cert", certificate, "--tls-key", key]
        trusted = ssl.create_default_context(cafile=certificate)
    environment = os.environ | {"PYTHONPATH": str(folder)}
    with running_gateway(deployment.admin, *options, env=environment) as gateway:
        assert psutil.Process(gateway.pid).rlimit(psutil.RLIMIT_NOFILE) == (FILES, FILES)
        yield Site(gateway, trusted)


# What each connection sends, and whether it first shakes hands if the gateway serves HTTPS.
STALLS = {
    "silence": lambda _: (b"", False),
    "half a handshake": lambda _: (b"\x16\x03\x01\x02\x00\x01", False),
    "half the headers": lambda _: (b"GET / HTTP/1.1\r\nHost: loc", True),
    "no goodbye": lambda _: (head("GET /v1/session", more="Connection: close\r\n"), True),
    "a refused body": lambda _: (upload("vm_unknown"), True),
    "idle with a token": lambda site: (head("GET /v1/session", site.token()), True),
}


@pytest.mark.parametrize(
    ("site", "stall"),
    [
        *(
            ("http", s)
            for s in ("silence", "half the headers", "a refused body", "idle with a token")
        ),
        *(("https", s) for s in ("silence", "half a handshake", "no goodbye")),
    ],
    indirect=["site"],
    scope="module",
)
def test_stalled_connections_block_nobody_and_log_nothing(site, stall):
    (sent, handshake), token = STALLS[stall](site), site.token()
    with site.client() as kept_alive, site.uploads(1, token) as [uploading]:
        assert status_on(kept_alive, token) == 200
        logged = site.gateway.log.read_text()
        with site.crowd(CROWD, sent, handshake=handshake):
            assert site.status_for(token) == status_on(kept_alive, token) == 200
            assert finish(uploading) == 422
            assert psutil.Process(site.gateway.pid).num_fds() < FILES * 0.6
        assert site.status_for(token) == 200
        assert site.gateway.log.read_text() == logged


@pytest.mark.parametrize("site", ["https"], indirect=True)
def test_a_caller_who_sends_no_whole_request_is_dropped(site):
    with (
        site.uploads(1, site.token()) as [uploading],
        site.crowd(1, b"", handshake=False) as [silent],
        site.crowd(1, b"GET / HTTP/1.1\r\n") as [slow],
    ):
        for dropped in (silent, slow):
            with suppress(ConnectionResetError):
                assert dropped.recv(1) == b""
        assert finish(uploading) == 422


@pytest.mark.parametrize("site", ["http"], indirect=True)
def test_one_tokens_stalled_uploads_leave_others_their_share(site):
    greedy, other = site.token(), site.token()
    with site.uploads(MAX_REQUESTS, greedy), site.uploads(MAX_REQUESTS // 2, other) as uploads:
        assert [site.status_for(token) for token in (greedy, other, site.token())] == [
            503,
            503,
            200,
        ]
        assert {finish(uploading) for uploading in uploads} == {422}
    eventually(lambda: site.status_for(greedy) == 200)


@pytest.mark.parametrize("site", ["http"], indirect=True)
def test_a_caller_who_never_reads_holds_no_place(site):
    """Each reader asks for more than the buffers on the way can take, which stalls its replies."""
    token, logged = site.token(), site.gateway.log.read_text()
    with site.crowd(MAX_REQUESTS // 8, head("GET /v1/session", token) * 500):
        with site.crowd(8, head("GET /static/console.css") * 100), site.crowd(CROWD, b""):
            assert site.status_for(token) == 200
        assert site.gateway.log.read_text() == logged
        with site.uploads(MAX_REQUESTS - MAX_REQUESTS // 8, token):
            eventually(lambda: site.status_for(token) == 200)
