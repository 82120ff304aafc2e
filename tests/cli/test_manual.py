"""docs/first-steps.md and docs/recipes.md: their commands and programs run as they stand."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import running_deployment
from veilmatch import Client, FaceModel, NoMatch
from veilmatch.device import seal

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, heading, language):
    """Returns the code in this language under the page's heading."""
    section = re.search(rf"(?s)\n## {heading}.*?(?=\n## |\Z)", (DOCS / page).read_text())[0]
    return "".join(re.findall(rf"(?s)```{language}\n(.*?)```", section))


def shell(commands):
    return subprocess.check_output(["sh", "-ec", commands], stdin=subprocess.DEVNULL, text=True)


def define(program):
    exec(program, names := {})
    return names


def recipe(heading):
    """Runs the recipe's commands, and returns what its Python defines."""
    shell(blocks("recipes.md", heading, "sh"))
    return define(blocks("recipes.md", heading, "python"))


@pytest.fixture(scope="module")
def first_steps(tmp_path_factory, faces):
    """Follows the steps on the command line, in the working folder, and gives what they print."""
    folder = tmp_path_factory.mktemp("manual")
    for number, name in enumerate(["ada", "grace", *"abcdefghij"], 1):
        (badge := folder / "badges" / name / "badge.jpg").parent.mkdir(parents=True)
        badge.symlink_to(faces / "orl" / f"s{number:02}" / "01.png")
    (folder / "visitor.jpg").symlink_to(faces / "orl" / "s01" / "03.png")
    (folder / "new.onnx").symlink_to(faces / "models" / "edgeface_xs.onnx")
    with running_deployment() as running, pytest.MonkeyPatch.context() as patch:
        (folder / "deploy").symlink_to(running.folder)
        patch.chdir(folder)
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("VEILMATCH_MODELS", str(faces / "models"))
        patch.setenv("VEILMATCH_MODEL", "edgeface-xs")
        said = shell("".join(blocks("first-steps.md", step, "sh") for step in "234"))
        patch.setenv("VEILMATCH_CONFIG", "deploy/admin")
        yield said


ADA, GRACE, VISITOR = "badges/ada/badge.jpg", "badges/grace/badge.jpg", "visitor.jpg"


def test_the_first_steps_lead_to_a_decision(first_steps, capsys):
    assert first_steps.splitlines()[-2:] == ["match", "ada"]
    define(blocks("first-steps.md", "5", "python"))
    assert capsys.readouterr().out == "12 enrolled; 0 refused\nTrue\nFalse\n['ada']\n"


def test_sign_up_and_both_logins(first_steps):
    app = recipe("Sign-up")
    assert app["sign_up"]("ada", ADA) == "welcome"
    assert app["sign_up"]("ada-2", VISITOR) == "this face has an account already"
    assert app["sign_up"]("ada", GRACE) == "this account is someone else's"
    with pytest.raises(NoMatch):
        app["change_photo"]("ada", GRACE)
    token = app["step_up"]("ada", VISITOR, "n-1")
    assert app["approve"]("ada", token, "n-1") and not app["approve"]("ada", token, "n-2")
    assert not app["approve"]("ada", app["step_up"]("ada", GRACE, "n-3"), "n-3")

    site = recipe("Login from a browser")
    authority = Path("website/authserver-authority.pem").read_text()
    embedding = FaceModel.load().embed(VISITOR)
    answer = seal(site["start_login"]("ada"), embedding, action="verify", authority=authority)
    assert site["finish_login"]("ada", answer) and not site["finish_login"]("ada", answer)


def test_the_life_of_a_gallery(first_steps):
    door = recipe("A door device")["at_the_door"]
    assert [door("ada", VISITOR), door("ada", GRACE)] == ["open", "not recognised"]

    with Client.from_config("deploy/admin") as admin:
        office = admin.gallery("office")
        office.enrol("ada-2", VISITOR)
        recipe("Cleaning a registry")
        assert "ada-2" in Path("review.csv").read_text()

        recipe("Answering a GDPR request")
        assert json.loads(Path("grace.json").read_text())["records"][0]["templates"]

        move = recipe("Changing the face model")["verify_and_move"]
        assert [move("ada", photo) for photo in (GRACE, VISITOR, ADA)] == [False, True, True]
        assert admin.gallery("office-2").subjects() == ["ada"]
        assert office.subjects() == [*"abcdefghij"]


def test_testing_an_application(veilmatch_client, tmp_path):
    recipe("Testing an application")["test_the_door_admits_only_ada"](veilmatch_client, tmp_path)
