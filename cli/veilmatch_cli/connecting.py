"""The options that commands share, and the client of those that call the database server."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from veilmatch_cli.output import json_option

FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)

scheme_option = click.option(
    "--scheme",
    type=click.Choice(["ckks", "bfv", "ntru"], case_sensitive=False),
    default="ckks",
    show_default=True,
)

role_option = click.option(
    "--role",
    "roles",
    multiple=True,
    required=True,
    metavar="ROLE[:GALLERY]",
    help="administer, enrol, verify, identify, erase or audit: for one gallery, or else for all. "
    "Repeat it.",
)

encryption_option = click.option(
    "--encryption",
    type=click.Choice(["sealed", "public-key"], case_sensitive=False),
    default="sealed",
    show_default=True,
    help="The client seals its samples, or encrypts them under the public key as in the paper.",
)


def config_option(required: bool = True) -> Callable[..., Any]:
    return click.option(
        "--config",
        type=click.Path(path_type=Path),
        envvar="VEILMATCH_CONFIG",
        show_envvar=True,
        required=required,
        metavar="DIR",
        help="A client's folder, such as DIR/admin.",
    )


def with_client(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --config and --json, and passes a connected client first."""

    @functools.wraps(command)
    def connected(config: Path, **arguments: Any) -> Any:
        # A client multiplies no large matrix, and idle BLAS threads spin for a tenth of a second.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        from veilmatch import Client

        with Client.from_config(config) as client:
            return command(client, **arguments)

    return config_option()(json_option(connected))  # type: ignore[no-any-return]
