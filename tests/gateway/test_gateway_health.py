"""Health, what a token can do at this gateway, locks, and the errors that the reference lists."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from types import SimpleNamespace

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from support import new_gallery, people
from veilmatch import Client, RateLimited
from veilmatch.gateway import health
from veilmatch.gateway.tokens import Tokens
from veilmatch_bench.timing.gateway import running_gateway

ADA, STRANGER = people(2)


def test_health_needs_no_token_and_tells_nothing_else(gateway, holder):
    reply = holder("vm_guess").get(f"{gateway.url}/health", headers={"Authorization": ""})
    assert (reply.status_code, reply.json()) == (200, {"ready": True})


def test_a_crowd_of_health_checks_makes_one_call_a_second(client):
    calls, app = [], FastAPI()
    counting = SimpleNamespace(status=lambda: calls.append(None) or client.status())
    app.include_router(health.public_routes(counting))
    started = time.monotonic()
    with TestClient(app) as http, ThreadPoolExecutor(16) as crowd:
        assert all(crowd.map(lambda _: "ready" in http.get("/health").json(), range(200)))
    assert 1 <= len(calls) <= 1 + time.monotonic() - started


def test_a_gateway_that_has_used_up_its_rate_is_still_healthy(client, tmp_path, monkeypatch):
    monkeypatch.setattr(health, "_ANSWER_KEPT_SECONDS", 0)
    monkeypatch.setattr(health, "_PATIENCE_SECONDS", None)
    client.add_client("busy-web", tmp_path / "web", ["verify"], calls_per_second=0.001)
    with Client.from_config(tmp_path / "web") as busy:
        (app := FastAPI()).include_router(health.public_routes(busy))
        with TestClient(app) as http:
            assert [http.get("/health").status_code for _ in range(3)] == [200] * 3
        with pytest.raises(RateLimited):
            busy.status()


def test_status_gives_shared_grants_and_keeps_warnings_for_administrators(client, holder, tmp_path):
    client.add_client("narrow-web", tmp_path / "web", ["administer:a", "verify", "enrol:b"])
    with running_gateway(tmp_path / "web") as narrow:

        def grants(*roles):
            http = holder(Tokens(narrow.state).add(" ".join(roles), roles))
            status = http.get(f"{narrow.url}/v1/status").json()
            return {(grant["role"], grant["gallery"]) for grant in status["grants"]}

        assert grants("administer") == {("administer", "a"), ("verify", None), ("enrol", "b")}
        assert grants("erase", "enrol:c") == {("erase", "a")}
        assert grants("administer:b") == {("verify", "b"), ("enrol", "b")}


def test_locks_are_listed_with_their_ends(http, client):
    gallery = new_gallery(client, max_failures=1, retry_delay=3600, lock_after=2)
    for subject in ("ada", "bob", "eve"):
        gallery.enrol(subject, ADA)
    assert not any(gallery.verify(subject, STRANGER) for subject in ("ada", "bob"))
    where = {"gallery": gallery.name, "limit": 1}
    first = http.get("locks", params=where).json()
    second = http.get("locks", params=where | {"cursor": first["cursor"]}).json()
    ends = {lock["subject"]: lock["until"] for lock in first["locks"] + second["locks"]}
    assert (ends.keys(), second["cursor"]) == ({"ada", "bob"}, None)
    assert datetime.fromisoformat(ends["ada"]) == gallery.subject("ada").locked_until
    gallery.update(lock_after=1)
    assert [lock.until for lock in gallery.lock_page().locks] == [None, None]


def test_the_exact_id_comes_first(http, client):
    gallery, ids = new_gallery(client), ["ADA", "Nevada", "ada", "adam"]
    gallery.enrol_many(ids, people(len(ids)))
    found = http.get("subjects", params={"gallery": gallery.name, "contains": "ada"}).json()
    assert found["subjects"] == ["ada", "ADA", "Nevada", "adam"]


def test_the_trace_says_whether_scores_were_hidden(http, client):
    for hidden in (True, False):
        (gallery := new_gallery(client, hide_scores=hidden)).enrol("ada", ADA)
        body = {"gallery": gallery.name, "subject": "ada", "embedding": ADA.tolist()}
        assert http.post("verify", json=body).json()["trace"]["scores_hidden"] is hidden


def test_the_description_lists_each_calls_own_errors(http, gateway):
    paths = http.get(f"{gateway.url}/openapi.json").json()["paths"]

    def errors(method, path, status):
        described = paths[path][method]["responses"].get(status, {}).get("description", "")
        return re.findall(r"(?m)^- `(\w+)`", described)

    assert errors("post", "/v1/enrol", "409") == ["DuplicateFace", "NoMatch"]
    assert errors("post", "/v1/galleries", "409") == ["AlreadyExists"]
    assert errors("post", "/v1/verify", "429") == ["RateLimited", "SubjectLocked"]
    assert errors("post", "/v1/identify", "404") == ["UnknownGallery"]
    assert errors("get", "/health", "401") == []
