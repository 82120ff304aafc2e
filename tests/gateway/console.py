"""The console as an operator uses it: by the words on its buttons and labels."""

import json
import re
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 320, "height": 640}}
OF_A_COMMAND_OR_PARSER = re.compile(r"`|veilmatch [a-z]|--[a-z]|JSON|Unexpected|_threshold")

expect.set_options(timeout=30_000)


def as_file(content, name="face.json"):
    content = content if isinstance(content, bytes) else json.dumps(content.tolist()).encode()
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


class Console:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.outcome, self.notice = page.locator("#result"), page.locator("#notice")
        self.question, self.trace = page.get_by_role("dialog"), page.locator("#trace")

    def sign_in(self, token, gallery=None, screen="faces"):
        if gallery:
            self.page.goto(f"{self.url}/#{urlencode({'gallery': gallery.name, 'screen': screen})}")
        expect(self.page.get_by_label("Token")).to_be_focused()
        self.page.keyboard.insert_text(token)
        self.page.keyboard.press("Enter")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def open(self, screen):
        self.page.get_by_role("navigation").get_by_role("link", name=screen).click()

    def choose(self, face):
        is_photo = hasattr(face, "read_bytes")
        self.page.locator("#file").set_input_files(face if is_photo else as_file(face))

    def send(self, mode, subject=None, face=None):
        self.page.get_by_role("radio", name=mode).check()
        if face is not None:
            self.choose(face)
        if subject is not None:
            self.field("Subject").fill(subject)
        self.press(mode)

    def shows(self, title, detail="", *, at=None):
        """Checks an outcome, and that all of it is in view."""
        place = at or self.outcome
        expect(place.locator("strong")).to_have_text(title)
        expect(place).to_contain_text(detail)
        expect(place).to_be_in_viewport(ratio=0.99)
        self.is_sound()

    def is_sound(self):
        """Checks that the screen fits its width, names its controls, and speaks of no command."""
        assert not OF_A_COMMAND_OR_PARSER.search(self.page.inner_text("body"))
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        tree = self.page.locator("body").aria_snapshot()
        assert not re.search(r"(?m)- (button|link|\w+box|radio|spinbutton)(:|$| \[)", tree)

    def tab_to(self, selector):
        for _ in range(60):
            if self.page.locator(f"{selector}:focus").count():
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"the keyboard does not reach {selector}")

    @contextmanager
    def slow_link(self, path):
        """Holds back a request that is made inside the block, and lets it through at the end."""
        held = []
        self.page.route(f"**/v1/{path}?*", lambda route: held.append(route), times=1)
        yield
        with self.page.expect_request_finished(lambda sent: f"/v1/{path}?" in sent.url):
            while not held:
                self.page.wait_for_timeout(10)
            held[0].continue_()

    def lose_next_reply(self, path):
        self.page.route(f"**/v1/{path}?*", lambda route: (route.fetch(), route.abort()), times=1)


@contextmanager
def opened(browser, url, size):
    """Fails the test on an alert, a script error, a breach of the policy or a foreign request."""
    faults = []
    with browser.new_context(viewport=SIZES[size]) as context:
        page = context.new_page()
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: url not in sent.url and faults.append(sent.url))
        page.goto(url)
        yield Console(page, url)
    assert not faults
