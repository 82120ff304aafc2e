"""Who may do what, and what they learn."""

import re
import shutil
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import pytest

from support import configure, eventually, new_gallery, people, veilmatch
from veilmatch.gateway.tls import self_signed
from veilmatch.gateway.tokens import Tokens
from veilmatch.local import free_addresses
from veilmatch_bench.timing.gateway import http_verifier, running_gateway
from veilmatch_core.errors import AlreadyExists, ConfigError, InvalidArgument

ADA, STRANGER = people(2)
ROLES = {
    "POST /v1/verify": "verify",
    "POST /v1/challenge": "verify",
    "POST /v1/identify": "identify",
    "POST /v1/identify-many": "identify",
    "GET /v1/duplicates": "identify",
    "POST /v1/enrol": "enrol",
    "GET /v1/subjects": "enrol",
    "GET /v1/subject": "enrol",
    "GET /v1/subjects/page": "enrol",
    "GET /v1/locks": "enrol",
    "GET /v1/subject/export": "audit",
    "GET /v1/retention": "administer",
    "POST /v1/unlock": "administer",
    "GET /v1/audit": "audit",
    "DELETE /v1/subject": "erase",
    "PATCH /v1/gallery": "administer",
    "POST /v1/galleries": "administer",
    "DELETE /v1/gallery": "administer",
}


@pytest.fixture
def staff(client):
    gallery = new_gallery(client, max_failures=2, retry_delay=600)
    gallery.enrol("ada", ADA)
    return gallery


def verify(http, gallery, subject, face):
    body = {"gallery": gallery.name, "subject": subject, "embedding": face.tolist()}
    return http.post("verify", json=body)


def test_every_documented_call_wants_a_token(gateway, holder):
    stranger = holder("vm_guess")
    document = stranger.get(f"{gateway.url}/openapi.json").json()
    calls = {f"{m.upper()} {path}" for path, methods in document["paths"].items() for m in methods}
    calls -= {"GET /.well-known/jwks.json", "GET /health"}
    assert calls - ROLES.keys() - {"POST /v1/renew-signing-key"} == {
        f"GET /v1/{name}" for name in ("galleries", "gallery", "session", "status")
    }
    assert document["security"] == [{"token": []}]
    assert (
        set(re.findall(r"#/[^']*/(\w+)", str(document))) <= document["components"]["schemas"].keys()
    )
    for method, path in map(str.split, calls):
        for header in ("Bearer vm_guess", "", "Bearer", f"Basic {gateway.token}"):
            reply = stranger.request(method, gateway.url + path, headers={"Authorization": header})
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize(
    "grant", [*(role + ":{}" for role in sorted(set(ROLES.values()))), "administer:other"]
)
def test_a_token_has_only_its_role_on_its_gallery(gateway, holder, new_token, staff, grant):
    http, face = holder(new_token(grant.format(staff.name))), {"embedding": ADA.tolist()}
    where, ada = {"gallery": staff.name}, {"gallery": staff.name, "subject": "ada"}
    requests = {
        "/v1/verify": {"json": ada | face},
        "/v1/challenge": {"json": ada | {"action": "verify"}},
        "/v1/identify-many": {"json": where | {"faces": [face]}},
        "/v1/duplicates": {"params": where},
        "/v1/enrol": {"json": ada | face},
        "/v1/identify": {"json": where | face},
        "/v1/galleries": {"json": {"name": staff.name, "threshold": 0.4}},
        "/v1/gallery": {"params": where, "json": {}},
        "/v1/retention": {"params": where | {"retain_days": 30}},
    }
    visible = [gallery["name"] for gallery in http.get("galleries").json()]
    assert visible == ([] if "other" in grant else [staff.name])
    for call, role in ROLES.items():
        method, path = call.split()
        reply = http.request(method, gateway.url + path, **requests.get(path, {"params": ada}))
        allowed = grant in (role + ":{}", "administer:{}")
        allowed |= (call, grant) == ("GET /v1/subject", "audit:{}")
        assert reply.status_code in ((200, 201, 204, 409) if allowed else (403,)), call


def test_a_token_that_only_verifies_cannot_tell_who_is_enrolled(http, holder, new_token, staff):
    door = holder(new_token(f"verify:{staff.name}", "enrol:other"))

    def seen(subject):
        replies = [verify(door, staff, subject, STRANGER) for _ in range(3)]
        return [(reply.status_code, re.sub(r"\d+ s", "", reply.text)) for reply in replies]

    known = seen("ada")
    assert known[0] == (200, '{"match":false,"trace":null}')
    assert known[2][0] == 429
    assert seen("nobody") == known
    assert door.get("gallery", params={"gallery": staff.name}).json()["subjects"] is None
    assert verify(http, staff, "nobody", STRANGER).status_code == 404
    assert http.post("unlock", params={"gallery": staff.name, "subject": "ada"}).status_code == 204
    assert verify(door, staff, "ada", ADA).json() == {"match": True, "trace": None}


def test_searches_that_find_nobody_are_limited_for_each_token(holder, new_token, staff):
    kiosk, other = (holder(new_token("identify", misses_per_hour=2)) for _ in range(2))

    def search(face, http=kiosk):
        body = {"gallery": staff.name, "embedding": face.tolist()}
        return http.post("identify", json=body).status_code

    assert [search(face) for face in (ADA, ADA, ADA, ADA[:9], ADA * 0)] == [200] * 3 + [422] * 2
    with ThreadPoolExecutor(5) as threads:
        assert sorted(threads.map(search, [STRANGER] * 5)) == [200] * 2 + [429] * 3
    assert search(STRANGER, other) == 200


def test_a_tokens_rate_is_limited(holder, new_token):
    http = holder(new_token("verify", calls_per_second=1))
    assert eventually(lambda: http.get("session").status_code == 429)
    assert eventually(lambda: http.get("session").status_code == 200)


def test_tokens_are_stored_hashed_and_revoked_at_once(gateway, holder):
    def command(*arguments, **options):
        return veilmatch("gateway", "--state", gateway.state, "token", *arguments, **options).stdout

    secret = command("add", "[door]", "--role", "verify:a:b", "--days", "1").strip()
    http = holder(secret)
    assert http.get("session").json()["grants"] == [{"role": "verify", "gallery": "a:b"}]
    assert re.search(r"\[door\] +verify:a:b +100 +200", command("list"))
    for file in gateway.state.rglob("*.json"):
        assert secret[3:] not in file.name + file.read_text()
        assert file.stat().st_mode & 0o077 == 0
    command("revoke", "[door]")
    assert http.get("session").status_code == 401
    command("revoke", "[door]", expect=2)


def test_an_expired_token_is_refused(holder, new_token):
    assert "expired" in holder(new_token("verify", days=-1)).get("session").json()["message"]


def test_the_token_store_names_what_is_wrong(tmp_path):
    tokens = Tokens(tmp_path)
    for role in ("root", "verify:"):
        with pytest.raises(InvalidArgument):
            tokens.add("door", [role])
    assert not list(tmp_path.iterdir())
    secret = tokens.add("door", ["verify"])
    with pytest.raises(AlreadyExists):
        tokens.add("door", ["enrol"])
    [file] = tmp_path.rglob("*.json")
    file.write_text(file.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(ConfigError, match="version 1"):
        tokens.recognise(secret)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.test"}, 403),
        ({"Host": "127.0.0.1.rebound.test"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "door.test:1", "Origin": "https://door.test:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "localhost"}, 200),
    ],
    ids=str,
)
def test_other_sites_are_refused_even_with_a_token(http, headers, status):
    reply = http.get("session", headers=headers)
    assert reply.status_code == status
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in reply.headers


def test_a_body_is_refused_before_it_is_sent(gateway):
    for token, status in ((gateway.token, 413), ("vm_guess", 401)):
        with closing(HTTPConnection(urlsplit(gateway.url).netloc, timeout=30)) as connection:
            headers = {"Content-Type": "application/json", "Content-Length": str(10**12)}
            connection.request(
                "POST", "/v1/verify", None, headers | {"Authorization": f"Bearer {token}"}
            )
            assert connection.getresponse().status == status


def test_a_body_of_unknown_length_is_cut_off(http):
    chunks = (b" " * (1 << 20) for _ in range(5))
    reply = http.post("verify", content=chunks, headers={"Content-Type": "application/json"})
    assert reply.status_code == 413


def test_beyond_loopback_it_serves_https_and_survives_without_servers(deployment, tmp_path):
    folder = shutil.copytree(deployment.admin, tmp_path / "admin")
    configure(folder, dbserver=(nowhere := free_addresses(1)[0]))
    with running_gateway(folder, "--host", "0.0.0.0") as gateway:
        url = f"https://127.0.0.1:{urlsplit(gateway.url).port}/v1/galleries"
        trusted = ssl.create_default_context(cafile=gateway.state / "tls.pem")
        door = Tokens(gateway.state).add("door", ["verify"])
        with httpx.Client(verify=trusted, trust_env=False, timeout=60) as http:
            for token in (gateway.token, door):
                reply = http.get(url, headers={"Authorization": f"Bearer {token}"})
                assert reply.status_code == 503
                assert (nowhere in reply.text) is (token != door)
            with pytest.raises(httpx.TransportError):
                http.get(url.replace("https", "http"))


def test_the_certificate_is_kept_until_the_names_change(tmp_path):
    first, same, other = (
        self_signed(tmp_path, [h])[0].read_bytes() for h in ("a", "a", "10.0.0.9")
    )
    assert first == same != other


def test_the_first_token_expires_after_a_day(gateway):
    first = Tokens(gateway.state).recognise(gateway.token)
    assert (first.expires - first.created).days == 1


def test_an_application_can_erase_and_show_that_it_did(holder, new_token, staff):
    privacy = holder(new_token(f"erase:{staff.name}", f"audit:{staff.name}"))
    ada = {"gallery": staff.name, "subject": "ada"}
    assert privacy.delete("subject", params=ada).json()["templates"] == 1
    assert [e["action"] for e in privacy.get("audit", params=ada).json()] == ["erase", "enrol"]


def test_records_and_retention_over_http(http, holder, new_token, staff):
    where, ada = {"gallery": staff.name}, {"gallery": staff.name, "subject": "ada"}
    assert verify(http, staff, "ada", ADA).json()["match"]
    privacy = holder(new_token(f"audit:{staff.name}"))
    [record] = privacy.get("subject/export", params=ada).json()["records"]
    assert record == http.get("subject", params=ada).json() and record["last_match_at"]
    verified = where | {"action": "verify", "since": record["enrolled_at"]}
    shown = [who.get("audit", params=verified).json()[0]["subject_id"] for who in (http, privacy)]
    assert shown == ["ada", None]
    assert http.get("subjects/page", params=where).json() == {"subjects": ["ada"], "cursor": None}
    assert http.get("subjects", params=where | {"locked": True}).json()["subjects"] == []
    brief = {"retain_days": 1e-9}
    eventually(lambda: http.get("retention", params=where | brief).json() == {"subjects": 1})
    assert http.patch("gallery", params=where, json=brief).status_code == 422
    assert http.patch("gallery", params=where, json=brief | {"erase_overdue": True}).is_success
    eventually(lambda: http.get("subject", params=ada).status_code == 404)


def test_a_first_token_is_made_only_once(deployment, tmp_path):
    (tokens := Tokens(tmp_path)).add("first", ["administer"])
    tokens.revoke("first")
    certificate, key = self_signed(tmp_path / "own", [])
    options = ("--state", tmp_path, "--tls-cert", certificate, "--tls-key", key)
    with running_gateway(deployment.admin, *options) as gateway:
        assert (gateway.token, urlsplit(gateway.url).scheme) == (None, "https")


def test_a_failed_start_names_its_cause_and_makes_no_token(deployment, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, cause in (
            (["--port", taken.getsockname()[1]], "--port"),
            (["--liveness", "json:missing"], "liveness hook"),
        ):
            done = veilmatch(
                "gateway", "--state", tmp_path, *options, config=deployment.admin, expect=2
            )
            assert cause in done.stderr
    assert Tokens(tmp_path).add_first()


def test_the_benchmarks_verifier(deployment, staff):
    with (
        running_gateway(deployment.admin) as gateway,
        http_verifier(gateway, staff.name) as matches,
    ):
        assert matches("ada", embedding=ADA.tolist())
        assert not matches("ada", embedding=STRANGER.tolist())
    assert not (deployment.admin / "gateway").exists()
