"""The JavaScript package, installed as an application would have it."""

import shutil
import subprocess
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "client/js"
TOOLS = PACKAGE / "node_modules/.bin"

needs_node = pytest.mark.skipif(
    not (shutil.which("npm") and TOOLS.exists()), reason="run `npm install` in client/js"
)


def run(folder, *command, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def new_project(tmp_path_factory):
    """A new project that has installed the package. It is packed from a copy, to build afresh."""
    project, copy = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("copy") / "js"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("node_modules", "dist", "*.tgz"))
    (copy / "node_modules").symlink_to(PACKAGE / "node_modules")
    run(copy, "npm", "pack")
    (project / "package.json").write_text('{"type": "module"}')
    run(project, "npm", "install", "--prefer-offline", "--no-audit", *copy.glob("*.tgz"))
    return project
