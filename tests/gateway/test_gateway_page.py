"""The console and the reference, in headless Chromium, at the sizes of a desktop and a phone."""

import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect, sync_playwright

from gateway.console import SIZES, as_file, opened
from support import again, eventually, new_gallery, on_host, people
from veilmatch.gateway.tokens import Tokens
from veilmatch_bench.timing.gateway import running_gateway
from veilmatch_core.calibration import Calibration, Tail
from veilmatch_core.templates import Standardisation, TemplateKind

MARKUP = "<img src=x onerror=alert(1)>"
ADA, BOB, STRANGER = people(3)
# It keeps each stream that the page is given, and holds it back while `gate` is pending.
WATCH_THE_CAMERA = """() => {
  const start = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (wanted) => {
    const stream = await start(wanted);
    [window.track] = stream.getTracks();
    await window.gate;
    return stream;
  };
}"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its camera shows one ORL photo, where those are at hand."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("install chromium to run the console's tests")
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    if faces := os.environ.get("VEILMATCH_FACES"):
        video = tmp_path_factory.mktemp("camera") / "face.y4m"
        with Image.open(Path(faces, "orl", "s01", "01.png")) as photo:
            grey = ImageOps.pad(photo.convert("L"), (320, 240), color=60).tobytes()
        frame = b"FRAME\n" + grey + bytes([128]) * (len(grey) // 2)
        video.write_bytes(b"YUV4MPEG2 W320 H240 F5:1 Ip A1:1 C420jpeg\n" + 2 * frame)
        flags.append(f"--use-file-for-fake-video-capture={video}")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(params=SIZES)
def console(request, browser, gateway):
    with opened(browser, gateway.url, request.param) as console:
        yield console


@pytest.fixture
def staff(client):
    gallery = new_gallery(client, max_failures=2, retry_delay=3600)
    gallery.enrol("ada", ADA)
    return gallery


@pytest.fixture(scope="module")
def crowd(client):
    gallery = new_gallery(client, dim=64)
    gallery.enrol_many(range(1, 1681), people(1680, dim=64))
    return gallery


def test_an_outcome_stays_with_its_face(console, new_token, staff, deployment):
    page = console.page
    console.sign_in(new_token(f"administer:{staff.name}"), staff)
    console.send("Verify", "ada")
    console.shows("No decision", "Press “Start camera” or “Choose a file” first.")
    page.evaluate("() => { navigator.mediaDevices.getUserMedia = () => Promise.reject(); }")
    console.press("Start camera")
    console.shows("No decision", "The camera did not start.")
    with console.slow_link("verify"):
        console.send("Verify", face=again(ADA))
        console.shows("Verifying…")
        expect(page.locator("#work")).to_have_text("Verifying…")
        console.choose(STRANGER)
    expect(page.locator("#work")).to_be_empty()
    expect(console.outcome).to_have_text("The outcome appears here.")
    assert "Match" not in console.trace.inner_text()

    console.send("Verify", face=again(ADA))
    console.shows("Match", "This is ada.")
    expect(console.trace).to_contain_text("Neither server saw the face or the score.")
    expect(page.locator("#database")).to_contain_text("That a face matched ada.")
    console.send("Verify", face=b"{not numbers")
    console.shows("No decision", "Press “Choose a file”")
    expect(page.locator("#history :checked")).to_contain_text("Verify ada · No decision")

    def as_at_sign_in(route):
        route.fulfill(json=[each | {"hide_scores": True} for each in route.fetch().json()])

    page.route("**/v1/galleries?*", as_at_sign_in)
    on_host(deployment, staff, hide_scores=False)
    console.send("Identify", face=again(ADA))
    console.shows("Found", "ada")
    expect(console.trace).to_contain_text("shows scores to the authentication server")
    page.unroute_all(behavior="ignoreErrors")


def test_the_camera_keeps_the_checked_frame(faces, console, new_token, tmp_path):
    page, name = console.page, secrets.token_hex(4)
    console.sign_in(new_token(f"administer:{name}"))
    console.press("New gallery")
    console.field("Name").fill(name)
    console.is_sound()
    console.press("Create")
    console.press("Start camera")
    expect(page.locator("#caption")).to_have_text("Look at the camera")
    console.send("Enrol", MARKUP)
    console.shows("Enrolled", MARKUP)
    console.send("Verify")
    console.shows("Match", MARKUP)
    still = page.get_by_alt_text("The face")
    still.click(trial=True)  # It is on top, and so whoever steps before the camera is not seen.
    assert still.bounding_box() == page.locator("video").bounding_box()
    assert still.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    console.press("Back to the camera")
    expect(console.outcome).to_have_text("The outcome appears here.")
    expect(still).to_have_count(0)

    console.send("Verify", face=faces / "orl" / "s01" / "03.png")
    console.shows("Match")
    expect(page.locator("#client")).to_contain_text("A photo")
    Image.new("RGB", (200, 200), "grey").save(wall := tmp_path / "wall.png")
    console.send("Verify", face=wall)
    console.shows("No decision", "No face was found")
    expect(page.locator("#history :checked")).to_contain_text("No decision")
    expect(console.trace).to_contain_text("Nothing of it reached either server.")


def test_an_enrolment_is_stored_once_and_only_as_meant(console, new_token, client):
    gallery = new_gallery(client)
    console.sign_in(new_token(f"administer:{gallery.name}"), gallery)
    console.choose(ADA)
    console.field("Subject").fill(" s01 ")
    console.button("Enrol").dblclick()
    console.shows("Enrolled", "A template of s01 is stored.")
    console.field("Subject").press("Enter")
    console.lose_next_reply("enrol")
    console.send("Enrol", face=again(ADA))
    console.shows("Not confirmed", "Press “Enrol” again")
    console.press("Enrol")
    console.shows("Enrolled")
    assert (gallery.subjects(), len(gallery.templates("s01"))) == (["s01"], 2)

    console.send("Enrol", face=STRANGER)
    expect(console.question).to_contain_text("This face does not match s01. Enrol it anyway?")
    console.press("Cancel")
    console.shows("Not enrolled")
    assert not gallery.verify("s01", STRANGER)
    console.press("Enrol")
    console.press("Enrol anyway")
    console.shows("Enrolled")
    assert gallery.verify("s01", STRANGER)

    console.field("Replace earlier templates").check()
    console.send("Enrol", face=ADA)
    console.shows("Enrolled", "It replaces 3 templates.")
    expect(console.field("Replace earlier templates")).not_to_be_checked()
    console.field("Must be nobody else's face").check()
    console.send("Enrol", "twin")
    console.shows("Not enrolled", "already enrolled as s01")
    with console.slow_link("enrol"):
        console.send("Enrol", "bob", BOB)
        console.choose(STRANGER)
    console.shows(f"Earlier enrolment of bob in {gallery.name}: Enrolled", at=console.notice)
    expect(console.outcome).to_have_text("The outcome appears here.")


def test_a_reload_keeps_the_gallery_and_an_erasure_names_it(console, new_token, client):
    page, both = console.page, sorted((new_gallery(client) for _ in "12"), key=lambda g: g.name)
    first, second = both
    for gallery in both:
        gallery.enrol("ada", ADA)
    kept = second.enrol("ada", again(ADA))
    console.sign_in(new_token(*(f"administer:{gallery.name}" for gallery in both)))
    expect(console.field("Gallery")).to_have_value(first.name)
    console.field("Gallery").select_option(second.name)
    page.reload()
    console.open("Subjects")
    console.press("ada")
    console.press("Erase template 1")
    console.press("Erase for good")
    console.shows("Erased", "1 template of ada", at=console.notice)
    assert second.templates("ada") == [kept]
    console.press("Dismiss")
    console.press("Erase subject")
    expect(console.question).to_contain_text(f"Erase ada from the gallery {second.name}?")
    console.press("Erase for good")
    console.shows("Erased", "The stored data is gone.", at=console.notice)
    expect(page.locator("#subjects")).to_contain_text("Nobody is enrolled yet.")
    assert (first.subjects(), second.subjects()) == (["ada"], [])

    client.delete_gallery(second.name)
    page.reload()
    expect(page.get_by_role("heading", name="No such gallery")).to_be_visible()


def test_a_search_puts_the_exact_id_first_and_has_pages(console, new_token, crowd):
    rows, listing = console.page.locator("#subjects li"), console.page.locator("#subjects")
    console.sign_in(new_token(f"enrol:{crowd.name}"), crowd, "subjects")
    expect(listing).to_contain_text("1 to 25 of 1,680 subjects")
    console.field("Find a subject").fill("7")
    others = sorted(id for id in map(str, range(8, 1681)) if "7" in id)
    expect(rows).to_have_text(["7", *others[:24]])
    console.press("Next")
    expect(rows).to_have_text(others[24:49])
    console.press("Previous")
    console.press("7")
    expect(console.page.locator("#record")).to_contain_text("Last matchNever")
    expect(console.page.locator("#record").get_by_role("button")).to_have_text(
        ["Close", "Add a face"]
    )
    console.is_sound()


def test_a_large_gallery_is_listed_in_batches(browser, gateway, new_token, client):
    def with_batches_of_50(route):
        route.fulfill(response=(file := route.fetch()), body=file.text().replace("5000", "50"))

    gallery, ids = new_gallery(client, dim=64), [f"s{number:02}" for number in range(60)]
    gallery.enrol_many(ids, people(60, dim=64))
    with opened(browser, gateway.url, "desktop") as console:
        page, paths = console.page, []
        page.route("**/screens/subjects.js", with_batches_of_50)
        page.on("request", lambda sent: paths.extend(re.findall(r"/v1/(subjects.*)\?", sent.url)))
        page.reload()
        console.sign_in(new_token(f"enrol:{gallery.name}"), gallery, "subjects")

        def shown(extent, *, after=None):
            if after:
                console.press(after)
            expect(page.locator("#subjects .pager p")).to_have_text(extent)
            return page.locator("#subjects li").all_inner_texts()

        first = shown("1 to 25 of over 50 subjects, not sorted")
        second = shown("26 to 50 of over 50 subjects, not sorted", after="Next")
        third = shown("51 to 60 of 60 subjects, not sorted", after="Next")
        assert sorted(first + second + third) == ids
        assert shown("26 to 50 of over 50 subjects, not sorted", after="Previous") == second
        assert paths == ["subjects/page"] * 3
        console.field("Find a subject").fill("s")
        assert shown("1 to 25 of 60 subjects") == ids[:25]
        assert shown("26 to 50 of 60 subjects", after="Next") == ids[25:50]
        assert shown("51 to 60 of 60 subjects", after="Next") == ids[50:]
        assert paths[3:] == ["subjects"] * 2


def test_no_id_looks_like_another(console, new_token, staff):
    staff.enrol_many(["ada\u00a0", "ada\u200b", "\u202eada"], people(3))
    console.sign_in(new_token(f"enrol:{staff.name}"), staff, "subjects")
    expect(console.page.locator("#subjects li")).to_have_text(
        ["ada", "ada⟨U+00A0⟩", "ada⟨U+200B⟩", "⟨U+202E⟩ada"]
    )


def test_signing_out_clears_and_stops_everything(console, new_token, staff, gateway):
    page, token = console.page, new_token(f"administer:{staff.name}")
    console.sign_in(token, staff)
    console.send("Verify", "ada", ADA)
    console.shows("Match")
    page.evaluate(WATCH_THE_CAMERA)
    page.evaluate("() => { window.gate = new Promise((open) => { window.openGate = open; }); }")
    console.press("Start camera")
    page.wait_for_function("() => window.track")
    console.press("Sign out")
    page.evaluate("() => openGate()")
    page.wait_for_function("() => track.readyState === 'ended'")
    assert page.url == f"{gateway.url}/" and not page.evaluate("sessionStorage.length")

    console.sign_in(brief := new_token(f"administer:{staff.name}"))
    expect(console.field("Subject")).to_be_empty()
    assert not re.search(r"\bada\b", page.content())
    console.press("Start camera")
    expect(page.locator("#caption")).to_have_text("Look at the camera")
    console.press("New gallery")
    console.field("Name").fill("secret project")
    Tokens(gateway.state).revoke(Tokens(gateway.state).recognise(brief).name)
    page.keyboard.press("Enter")  # The dialog is gone already if a check of health came first.
    expect(page.get_by_role("alert")).to_contain_text("unknown or was revoked")
    assert page.evaluate("track.readyState") == "ended"
    console.sign_in(token)
    console.press("New gallery")
    expect(console.field("Name")).to_be_empty()


def test_outages_are_shown_and_end_by_themselves(browser, own):
    own.start()
    with ExitStack() as stack:
        gateway = stack.enter_context(running_gateway(own.admin))
        gallery = new_gallery(stack.enter_context(own.client()))
        gallery.enrol_many([*SIZES, "kept"], people(3))
        consoles = {size: stack.enter_context(opened(browser, gateway.url, size)) for size in SIZES}
        own.stop("dbserver")
        for console in consoles.values():
            console.sign_in(gateway.token, gallery, "subjects")
            expect(console.page.locator("#health")).to_contain_text("Not ready")
            expect(console.page.locator("#banner")).to_contain_text("database server cannot be")
            expect(console.page.get_by_role("heading", name="Waiting for")).to_be_visible()
        health = console.page.request.get(f"{gateway.url}/health")
        assert (health.status, health.json()) == (503, {"ready": False})
        own.start("dbserver")
        for size, console in consoles.items():
            console.press(size)
        own.stop("authserver")
        for console in consoles.values():
            console.press("Erase subject")
            console.press("Erase for good")
            console.shows("Erased, purge pending", "still on disk", at=console.notice)
            console.page.locator("#health").click()
        for console in consoles.values():
            expect(console.page.locator("#servers")).to_contain_text("authentication server")
            expect(console.page.locator("#servers")).to_contain_text("still hold erased templates")
            console.is_sound()
        door = {"Authorization": f"Bearer {Tokens(gateway.state).add('door', ['verify'])}"}
        status = console.page.request.get(f"{gateway.url}/v1/status", headers=door).json()
        assert (status["ready"], status["problems"], status["warnings"]) == (False, [], [])


def test_locks_and_the_audit_log(console, new_token, staff, gateway):
    page, token = console.page, new_token(f"administer:{staff.name}")
    staff.enrol("bob", BOB)
    for _ in range(26):
        assert staff.verify("bob", BOB)
    assert not any(staff.verify("ada", STRANGER) for _ in range(2))
    console.sign_in(token, staff)
    console.send("Verify", "ada", ADA)
    console.shows("No decision", "locked after too many failures. Try again in")
    console.open("Locked")
    until = page.evaluate(
        "time => new Date(time).toLocaleString([], {dateStyle: 'medium', timeStyle: 'medium'})",
        staff.subject("ada").locked_until.isoformat(),
    )
    expect(page.locator("tbody tr")).to_have_text([f"adaUntil {until}Unlock"])
    console.press("Unlock ada")
    console.shows("Unlocked", at=console.notice)
    expect(page.locator("#locks")).to_contain_text("Nobody is locked.")
    console.press("Dismiss")

    console.open("Subjects")
    console.press("bob")
    expect(page.locator("#record")).to_contain_text("Not locked")
    expect(page.locator("#record")).not_to_contain_text("Never")
    with page.expect_download() as download:
        console.press("Export")
    assert json.loads(download.value.path().read_text())["subject"] == "bob"
    console.press("Dismiss")
    console.press("Events")
    actions = page.locator("td[data-heading=Action]")
    expect(actions).to_have_text(["export subject", "show subject", *["verify"] * 23])
    console.press("Older")
    expect(actions).to_have_text([*["verify"] * 3, "enrol"])
    console.field("Subject").fill("ada")
    console.field("Token").fill(Tokens(gateway.state).recognise(token).name)
    console.field("Action").select_option("verify")
    console.field("From").fill("2001-01-01T00:00")
    console.press("Show")
    expect(page.locator("td[data-heading=Outcome]")).to_have_text(["subject locked"])
    console.is_sound()
    console.field("Before").fill("2002-01-01T00:00")
    console.press("Show")
    expect(page.locator("#audit")).to_contain_text("No event fits.")


def test_duplicates_are_reviewed(console, new_token, staff):
    staff.enrol_many(["ada 2", "bob", "bob "], [again(ADA), BOB, again(BOB)])
    pairs = console.page.locator(".pairs > li")
    console.sign_in(new_token(f"administer:{staff.name}"), staff, "duplicates")
    with console.slow_link("duplicates"):
        console.press("Find duplicates")
        console.press("Stop")
    console.lose_next_reply("duplicates")
    console.press("Continue")
    expect(console.page.get_by_role("alert")).to_contain_text("No reply came")
    console.press("Continue")
    expect(console.page.locator("#duplicates")).to_contain_text("Finished: 4 templates.")
    expect(pairs).to_have_count(2)
    pairs.filter(has_text="ada").get_by_role("button", name="Set aside").click()
    expect(pairs).to_have_count(1)
    console.press("Compare records")
    expect(pairs.get_by_text("Last match")).to_have_count(2)
    console.is_sound()
    console.press("Erase bob␣")
    console.press("Erase for good")
    expect(console.page.locator("#duplicates")).to_contain_text("0 pairs to review.")
    assert staff.subjects() == ["ada", "ada 2", "bob"]


def test_settings_are_seen_and_changed(console, new_token, client):
    page, name = console.page, secrets.token_hex(4)
    page.route(
        "**/v1/session?*", lambda route: route.fulfill(json=route.fetch().json() | {"model": None})
    )
    console.sign_in(new_token(f"administer:{name}"))
    console.press("New gallery")
    console.field("Name").fill(name)
    console.press("Create")
    console.open("Settings")
    in_effect = page.locator("#in-effect")
    expect(in_effect).to_contain_text("Verify threshold0.5")
    expect(in_effect).to_contain_text("auraface")
    days = console.field("Days to keep an unused subject")
    expect(days).to_have_accessible_description("Since a match or an enrolment. Blank: for ever.")
    console.field("Verify threshold").fill("0.6")
    console.field("Search threshold").fill("0.7")
    console.field("Failures before a delay").fill("")
    console.field("One face, one subject").check()
    console.press("Save")
    console.shows("Saved", at=console.notice)
    expect(in_effect).to_contain_text("Verify threshold0.6")
    info = (gallery := client.gallery(name)).info()
    assert (info.threshold, info.max_failures, info.unique) == (0.6, None, True)

    gallery.enrol("ada", ADA)
    console.field("Hide scores").uncheck()
    console.press("Save")
    console.shows("Not done", "Ask whoever runs the servers.", at=console.notice)
    console.press("Undo edits")
    eventually(lambda: gallery.preview_retention(1e-9))
    days.fill("0.000000001")
    console.press("Save")
    expect(console.question).to_contain_text(f"Erase 1 subject from the gallery {name} now?")
    console.press("Cancel")
    assert gallery.info().retain_days is None
    console.press("Delete gallery")
    console.press("Delete for good")
    expect(page.get_by_role("heading", name="No gallery yet")).to_be_visible()


def test_a_calibration_and_a_fixed_threshold_take_turns(console, new_token, client):
    tails = dict.fromkeys(TemplateKind, Tail((0.5, 1e-2, 1e-4), (0.0, 0.2, 0.4)))
    calibration = Calibration(512, "m", Standardisation(ADA * 0, ADA * 0 + 0.1), tails, 40)
    gallery, in_effect = new_gallery(client), console.page.locator("#in-effect")
    console.sign_in(new_token(f"administer:{gallery.name}"), gallery, "settings")
    console.field("Calibration").set_input_files(as_file(b"{}"))
    console.press("Save")
    console.shows("Not done", "This file is not a calibration.", at=console.notice)
    console.field("Calibration").set_input_files(as_file(calibration.to_json().encode()))
    console.press("Save")
    expect(in_effect).to_contain_text("from the calibration at a rate of 0.0001")
    console.field("Verify threshold").fill("0.55")
    console.press("Save")
    expect(in_effect).to_contain_text("Verify threshold0.55Search")
    console.field("Verify threshold").fill("")
    console.field("False match rate").fill("0.01")
    console.press("Save")
    expect(in_effect).to_contain_text("from the calibration at a rate of 0.01")


def test_a_token_is_offered_only_what_it_may_do(console, new_token, staff, gateway):
    page, menu = console.page, console.page.get_by_role("navigation").get_by_role("link")
    console.sign_in(door := new_token(f"verify:{staff.name}", days=1))
    expect(menu).to_have_text(["Faces", "Settings", "Health"])
    expect(page.locator("#who")).to_contain_text(Tokens(gateway.state).recognise(door).name)
    expect(page.locator("#banner")).to_contain_text("Your token expires on")
    expect(page.get_by_role("radio")).to_have_count(1)
    console.send("Verify", "ada", again(ADA))
    console.shows("Match")
    expect(console.trace).to_contain_text("taken from the gallery's settings")
    console.open("Settings")
    expect(page.locator("#in-effect")).to_contain_text("Verify threshold0.4")
    expect(page.get_by_role("button")).to_have_text(["Sign out"])
    console.open("Health")
    expect(page.locator("#session")).to_contain_text(f"Verify, in {staff.name}")
    console.press("Sign out")

    console.sign_in(new_token(f"erase:{staff.name}"))
    expect(menu).to_have_text(["Subjects", "Settings", "Health"])
    console.field("Subject").fill("ada")
    console.press("Open")
    console.press("Erase subject")
    console.press("Erase for good")
    console.shows("Erased", at=console.notice)


def test_by_keyboard_and_ids_stay_text(console, client, new_token):
    page, keys = console.page, console.page.keyboard
    gallery = client.create_gallery(MARKUP + secrets.token_hex(4), threshold=0.4)
    gallery.enrol("W" * 256, STRANGER)
    console.sign_in(new_token(f"administer:{gallery.name}"))
    expect(console.field("Subject")).to_be_visible()
    with page.expect_file_chooser():
        console.tab_to("#upload")
        keys.press("Enter")
    console.choose(ADA)
    console.tab_to("#subject")
    keys.insert_text(MARKUP)
    keys.press("Enter")
    console.shows("Enrolled", MARKUP)
    console.tab_to("nav a:text('Subjects')")
    keys.press("Enter")
    expect(page.locator("#subjects li")).to_have_text([MARKUP, "W" * 256])
    console.is_sound()
    console.tab_to("#subjects li:first-child button")
    keys.press("Enter")
    expect(console.button("Erase subject")).to_be_visible()
    console.tab_to("#record .danger")
    keys.press("Enter")
    expect(console.question).to_contain_text(MARKUP)
    assert page.locator("img[src=x]").count() == 0
    keys.press("Escape")
    expect(console.button("Erase subject")).to_be_focused()
    keys.press("Enter")
    expect(console.button("Cancel")).to_be_focused()
    assert MARKUP in gallery.subjects()
    console.tab_to("#question .danger")
    keys.press("Enter")
    expect(page.locator("#subjects li")).to_have_text(["W" * 256])


def test_the_reference_has_defaults_errors_and_a_call_to_copy(console, http):
    page = console.page
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{console.url}/docs")
    paths = http.get(f"{console.url}/openapi.json").json()["paths"]
    expect(console.button("Copy")).to_have_count(sum(map(len, paths.values())))
    expect(page.locator("#identify")).to_contain_text("topinteger, default 5")
    expect(page.locator("#update_gallery")).not_to_contain_text("default 5")
    page.locator("#enrol summary").click()
    expect(page.locator("#enrol").get_by_text("DuplicateFace")).to_be_visible()
    page.locator("#enrol").get_by_role("button").click()
    expect(console.button("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == page.inner_text("#enrol pre")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.skipif(not shutil.which("curl"), reason="install curl to run the reference's calls")
def test_every_call_of_the_reference_runs(faces, browser, gateway, http, tmp_path):
    with opened(browser, gateway.url, "desktop") as console:
        console.page.goto(f"{gateway.url}/docs")
        expect(console.page.locator("#enrol")).to_be_visible()
        calls = dict(
            console.page.locator("section:has(pre)").evaluate_all(
                "all => all.map((each) => [each.id, each.querySelector('pre').textContent])"
            )
        )
    del calls["renew_signing_key"]  # Other tests share that key.
    shutil.copy(faces / "orl" / "s01" / "01.png", tmp_path / "face.jpg")
    name, model = secrets.token_hex(4), http.get("session").json()["model"]
    places = {"create_gallery": -2, "enrol": -1, "erase_subject": 1, "delete_gallery": 2}
    for operation in sorted(calls, key=lambda each: places.get(each, 0)):
        call = calls[operation].replace("curl", "curl --noproxy '*' --fail-with-body")
        done = subprocess.run(
            ["sh", "-c", call.replace("staff", name).replace("auraface", model)],
            cwd=tmp_path,
            env=os.environ | {"TOKEN": gateway.token},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and '"error":"' not in done.stdout, (call, done.stdout)
