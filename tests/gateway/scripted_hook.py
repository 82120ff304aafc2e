"""A liveness hook that does what a request's evidence says."""

import sys
import time


async def _later(answer):
    return answer


def _crash(attempt):
    raise RuntimeError(f"cannot judge {attempt.embedding}")


SCRIPTS = {
    None: lambda _: True,
    "refuse": lambda _: False,
    "async refuse": lambda _: _later(False),
    "async admit": lambda _: _later(True),
    "score": lambda _: 0.02,
    "nothing": lambda _: None,
    "crash": _crash,
    "exit": lambda _: sys.exit(),
    "slow": lambda _: time.sleep(2.5) or True,
    "no face": lambda a: a.photo is None and a.embedding is None,
    "ada's photo": lambda a: (a.action, a.subject, a.photo) == ("verify", "ada", b"pixels"),
}


def check(attempt):
    return SCRIPTS[attempt.evidence](attempt)
