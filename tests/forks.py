"""Runs the `veilmatch` command in a process that is forked from one that has done its imports.

Imports take most of a command's time, and of a server's start. All else is as in a new interpreter:
its own process, `main`, arguments, environment, streams, signals and exit code. A test of what
happens during the imports starts `COMMAND`, or passes an `env`.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from functools import cache
from multiprocessing import forkserver
from pathlib import Path


@cache
def _context():
    context, usual = multiprocessing.get_context("forkserver"), os.environ.copy()
    context.set_forkserver_preload(["preloaded"])
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # As `main` does before gRPC is imported.
    os.environ["PYTHONPATH"] = str(Path(__file__).parent)  # It does not inherit `sys.path`.
    try:
        forkserver.ensure_running()
    finally:
        _set_environment(usual)
    return context


def _set_environment(variables):
    os.environ.clear()
    os.environ.update(variables)


def _run(arguments, environment, stdout, stderr):
    import preloaded

    _set_environment(environment)
    os.dup2(multiprocessing.parent_process().sentinel, 0)  # It ends when the tests' process does.
    for number, path in ((1, stdout), (2, stderr)):
        with path.open("ab") as file:
            os.dup2(file.fileno(), number)
    sys.argv = ["veilmatch", *arguments]
    preloaded.main()


class ForkedCommand:
    """The running command, with those methods of `subprocess.Popen` that control a process."""

    def __init__(self, arguments, environment, stdout, stderr):
        self.args = [*map(str, arguments)]
        for path in (stdout, stderr):
            path.touch()
        self._process = _context().Process(
            target=_run, args=(self.args, dict(environment), stdout, stderr), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if (code := self.poll()) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return code

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def run_forked(arguments, environment):
    """Runs the command to its end, as `subprocess.run` does with `capture_output` and `text`."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdout", "stderr")]
        command = ForkedCommand(arguments, environment, *streams)
        try:
            code = command.wait()
        finally:
            command.kill()
        return subprocess.CompletedProcess(arguments, code, *(s.read_text() for s in streams))
