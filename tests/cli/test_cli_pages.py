"""The README, docs/sdk.md and docs/cli.md: their examples run, and their tables are complete."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import veilmatch as vm
from support import again, people, running_deployment
from veilmatch_cli.main import cli

SDK, CLI = (
    (Path(__file__).parents[2] / "docs" / name).read_text() for name in ("sdk.md", "cli.md")
)
README = (Path(__file__).parents[2] / "README.md").read_text()


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """As after `veilmatch up deploy`, but on free ports."""
    with running_deployment() as running:
        ((folder := tmp_path_factory.mktemp("pages")) / "deploy").symlink_to(running.folder)
        yield folder


def test_the_examples_of_the_sdk_run(workplace):
    first, *others = examples(SDK, "python")
    subprocess.run([sys.executable, "-c", "\n".join([first, *others])], cwd=workplace, check=True)


def test_the_examples_of_the_command_line_run(workplace):
    faces = people(10)
    np.save(workplace / "ada", faces[0])
    np.save(workplace / "probe", again(faces[0]))
    np.savez(workplace / "staff", embeddings=faces[1:], subjects=np.arange(9))
    start, session = examples(CLI, "sh")
    assert start == "veilmatch up deploy\n"
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    said = subprocess.check_output(
        ["sh", "-ec", session], cwd=workplace, env=environment, text=True
    )
    assert "open the door" in said and '"ada"' in said


def test_the_readmes_program_runs(workplace):
    [program] = examples(README, "python")
    program = program.replace('"staff"', '"readme"')
    subprocess.run([sys.executable, "-c", program], cwd=workplace, check=True)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_link_between_pages_leads_somewhere():
    root = Path(__file__).parents[2]
    others = (root / "client/js/README.md", root / "examples/web-login/README.md")
    for page in (*root.glob("*.md"), *root.glob("docs/*.md"), *others):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)


def test_every_command_is_in_a_table():
    cells = re.findall(r"(?m)^\| (`.*?`) \|", CLI)
    for name, command in cli.commands.items():
        described = " ".join(cell for cell in cells if re.match(rf"`{name}\b", cell))
        assert all(word in described for word in (name, *getattr(command, "commands", ()))), name


def test_every_call_and_error_is_in_a_table():
    calls = [name for kind in (vm.Client, vm.Gallery) for name in dir(kind) if name[0] != "_"]
    assert [name for name in calls if f"{name}(" not in SDK] == []
    for name, kind in vars(vm).items():
        if isinstance(kind, type) and issubclass(kind.__base__, vm.VeilmatchError):
            assert f"| `{name}` | `{kind.__base__.__name__}` |" in SDK
