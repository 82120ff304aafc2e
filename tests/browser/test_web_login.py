"""examples/web-login, started as its README says, in Chromium with a camera of ORL photos."""

import hashlib
import json
import re
import subprocess

import httpx
import jwt
import numpy as np
import pytest
from jwt.utils import base64url_encode
from playwright.sync_api import expect

from browser.chromium import Camera, chromium, needs_chromium
from browser.web_login import COMMAND, attempt, begin, expect_status, running
from javascript import needs_node
from veilmatch_service.challenges import ANSWER

pytestmark = [needs_node, needs_chromium]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site(model_files):
    """It has an address in place of localhost, as for a phone, and so is served over HTTPS."""
    files = [f"--{role}={file}" for role, file in model_files.items()]
    with running(*files, "--host", "127.0.0.1") as address:
        yield address


@pytest.fixture(scope="module")
def camera(faces, tmp_path_factory):
    return Camera(tmp_path_factory.mktemp("camera"), faces)


@pytest.fixture(scope="module")
def browser(camera):
    with chromium(camera) as browser:
        yield browser


@pytest.fixture
def sent():
    """Every request that the page makes."""
    return []


@pytest.fixture
def page(browser, site, sent):
    """A small phone. Fails the test on a script error, a breach of the policy or a socket."""
    faults = []
    phone = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}
    with browser.new_context(ignore_https_errors=True, **phone) as context:
        context.on("request", lambda request: sent.append(request))
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("websocket", lambda socket: faults.append(socket.url))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.goto(site)
        yield page
    assert not faults


@pytest.fixture
def http(site):
    """A program that sends what the site's own page would, and has no session."""
    with httpx.Client(base_url=site, verify=False, headers={"Origin": site}, timeout=60) as client:
        yield client


def test_the_whole_journey_sends_no_photo_and_no_embedding(page, camera, site, sent, model, faces):
    camera.show("s01/01")
    assert "account is ready" in attempt(page, "Sign up", "ada")
    expect(page.locator("#sent strong")).to_have_text(["Your name", re.compile("A sealed")])
    assert page.locator("#sent pre").last.text_content() == sent[-1].post_data
    assert "name is taken" in attempt(page, "Sign up", "ADA")
    camera.show("s01/03")
    assert "has an account already" in attempt(page, "Sign up", "ada2")
    assert "No account" in attempt(page, "Sign in", "ada2")

    camera.show("s02/01")
    assert "not the face" in attempt(page, "Sign in", "ada")
    page.goto(f"{site}/account")
    expect(page).to_have_url(f"{site}/")

    camera.show("s01/03")
    assert "signed in" in attempt(page, "Sign in", "ada")
    assert page.evaluate("document.querySelector('video').srcObject") is None
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.get_by_role("link", name="Open your account").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Welcome, ada")

    page.get_by_role("button", name="Erase my account").click()
    page.get_by_role("button", name="Erase", exact=True).click()
    expect_status(page, "are erased")
    assert "No account" in attempt(page, "Sign in", "ada")
    assert "account is ready" in attempt(page, "Sign up", "ada2")  # So the face is gone too.

    embeddings = [model.embed(faces / f"orl/{one}.png") for one in ("s01/01", "s01/03", "s02/01")]
    answers = [answer for request in sent for answer in answers_in(request, site)]
    assert len(answers) == 5
    for answer in answers:
        assert_sealed(answer, embeddings)


def answers_in(request, site):
    """Accounts for every part of a request but a sealed answer, and returns any that it holds."""
    paths = r"/(account|assets/[\w.-]{1,60}|models/\w{1,10}\.onnx|api/[a-z-]{1,10})?(#erased)?"
    assert re.fullmatch(re.escape(site) + paths, request.url)
    headers = request.all_headers()
    assert re.fullmatch(r"(__Host-(attempt|session)=[\w-]{43}(; )?)*", headers.pop("cookie", ""))
    assert len(json.dumps(headers)) < 1000
    match json.loads(request.post_data or "{}"):
        case {"answer": str(answer), **rest} if not rest:
            return [answer]
        case {"token": str(token), **rest} if not rest:
            claims = jwt.decode(token, options={"verify_signature": False})
            assert claims["aud"] == site and len(token) < 600
        case {"action": "enrol" | "verify", "name": "ada" | "ADA" | "ada2", **rest}:
            assert not rest
        case other:
            assert other == {}
    return []


def assert_sealed(answer, embeddings):
    """All of the answer is accounted for, and its one long part says nothing of these faces."""
    message, data = ANSWER.read(answer)
    message.DiscardUnknownFields()
    assert message.SerializeToString() == data
    padded = np.frombuffer(message.sealed.padded, "<i8")
    assert len(padded) == 512 and len(data) < padded.nbytes + 1500
    # Neither as the integers that they are, nor as the floats or bytes that could hide in them.
    for values in (padded, *np.frombuffer(padded, np.int8).reshape(512, 8).T):
        for embedding in embeddings:
            assert abs(np.corrcoef(values.astype(float), embedding)[0, 1]) < 0.3  # 6.8 deviations.


@pytest.mark.parametrize(
    ("scene", "advice"), [({"gain": 0.15}, "Too dark"), ({"scale": 0.33}, "Come closer")]
)
def test_it_guides_the_person_and_sends_nothing_meanwhile(page, camera, sent, scene, advice):
    camera.show("s03/01", **scene)
    begin(page, "Sign up", "grace")
    expect_status(page, advice)
    page.get_by_role("button", name="Cancel").click()
    expect_status(page, "Cancelled")
    assert [request.post_data_json for request in sent if request.method != "GET"] == [
        {"action": "enrol", "name": "grace"}
    ]


def test_only_a_signed_token_of_this_attempt_opens_a_session(page, camera, sent, http):
    camera.show("s04/01")
    attempt(page, "Sign up", "joan")
    assert "signed in" in attempt(page, "Sign in", "joan")
    *_, answer, token = (request.post_data_json for request in sent if request.post_data)
    cookies = {cookie["name"]: cookie for cookie in page.context.cookies()}
    for cookie in cookies.values():
        assert (cookie["httpOnly"], cookie["secure"], cookie["sameSite"]) == (True, True, "Strict")

    def with_cookie(name):
        return {"Cookie": f"__Host-{name}={cookies[f'__Host-{name}']['value']}"}

    assert http.post("/api/session", json=token, headers=with_cookie("attempt")).status_code == 400
    http.post("/api/challenge", json={"action": "verify", "name": "joan"}).raise_for_status()
    assert http.post("/api/sign-in", json=answer).status_code == 400
    assert http.post("/api/session", json=token).status_code == 401
    claims = jwt.decode(token["token"], options={"verify_signature": False})
    claims["nonce"] = hashlib.sha256(http.cookies["__Host-attempt"].encode()).hexdigest()
    header, _, signature = token["token"].split(".")
    altered = f"{header}.{base64url_encode(json.dumps(claims).encode()).decode()}.{signature}"
    assert http.post("/api/session", json={"token": altered}).status_code == 401
    assert http.get("/account").is_redirect
    assert http.delete("/api/account").status_code == 401

    session = with_cookie("session")
    foreign = session | {"Origin": "https://elsewhere.test"}
    assert http.delete("/api/account", headers=foreign).status_code == 403
    assert http.get("/api/account", headers=session).json()["name"] == "joan"
    page.get_by_role("link", name="Open your account").click()
    page.get_by_role("button", name="Sign out").click()
    expect_status(page, "Enter a name")
    assert http.get("/api/account", headers=session).status_code == 401


def test_bad_requests_are_refused_and_take_no_name(http):
    beginning = {"action": "enrol", "name": "mary"}
    assert http.post("/api/sign-up", json={"answer": "x"}).status_code == 400
    for change in ({"action": "identify"}, {"name": "<b>"}, {"name": "a" * 65}, {"name": None}):
        assert http.post("/api/challenge", json=beginning | change).status_code == 422
    for answer, status in (("x", 400), (ANSWER.write(b""), 400), ("x" * 70_000, 413)):
        http.post("/api/challenge", json=beginning).raise_for_status()
        assert http.post("/api/sign-up", json={"answer": answer}).status_code == status
    assert http.post("/api/challenge", json=beginning | {"action": "verify"}).status_code == 404


def test_a_detector_that_the_page_cannot_run_is_refused_at_the_start(model_files, faces):
    detector = faces / "models/face_detection_yunet_2023mar_int8bq.onnx"
    options = ["--recogniser", model_files["recogniser"], "--detector", detector]
    done = subprocess.run([*COMMAND, *options], capture_output=True, text=True)
    assert done.returncode == 1 and "the page needs face_detection_yunet_2023mar" in done.stderr
