"""Passphrases come from a file, the environment or a prompt, and never from the command line."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from veilmatch_core.errors import ConfigError

KEY_VARIABLE = "VEILMATCH_KEY_PASSPHRASE"


def passphrase_option(name: str, of: str, variable: str) -> Callable[..., Any]:
    return click.option(
        name,
        type=click.Path(dir_okay=False, exists=True, path_type=Path),
        help=f"A file with the passphrase of {of}. Otherwise {variable}, or a prompt.",
    )


def passphrase(file: Path | None, variable: str, prompt: str, *, new: bool = False) -> str:
    if file is not None:
        return file.read_text("utf-8-sig", errors="surrogateescape").rstrip("\r\n")
    if variable in os.environ:
        return os.environ[variable]
    if not os.isatty(0):
        raise ConfigError(f"{prompt.lower()} needed: set {variable}, or pass a passphrase file")
    return str(click.prompt(prompt, hide_input=True, confirmation_prompt=new, err=True))


def key_passphrase(folder: Path, file: Path | None) -> str | None:
    """The passphrase of an authentication server's keys, if they have one."""
    from veilmatch_authserver.keys.store import KeyStore

    if not KeyStore(folder).is_protected():
        return None
    return passphrase(file, KEY_VARIABLE, "Passphrase of the secret key")
