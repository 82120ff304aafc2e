"""Runs examples/web-login with its documented command, and acts as its visitor."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

COMMAND = [sys.executable, Path(__file__).parents[2] / "examples/web-login/run.py", "--port", "0"]


@contextmanager
def running(*options):
    """Gives the address that the command prints."""
    with subprocess.Popen([*COMMAND, *options], stdout=subprocess.PIPE, text=True) as process:
        try:
            found = next(filter(None, (re.match(r"Open (\S+)", x) for x in process.stdout)), None)
            assert found, "the example did not start"
            yield found[1]
        finally:
            process.terminate()


def begin(page, button, name):
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_role("button", name=button).click()


def expect_status(page, words):
    expect(page.get_by_role("status")).to_contain_text(words, timeout=60_000)


def attempt(page, button, name):
    """Signs up or in, and returns the page's last words on it."""
    begin(page, button, name)
    ends = ", ".join(f"[data-state={end}]" for end in ("done", "refused", "signed-in"))
    page.wait_for_selector(ends, timeout=90_000)
    return page.get_by_role("status").inner_text()
