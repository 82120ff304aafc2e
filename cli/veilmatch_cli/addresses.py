"""The options that say where the servers are, and the check of them against a written folder."""

from pathlib import Path
from typing import Any

import click

from veilmatch_core.errors import InvalidArgument
from veilmatch_service import folders

_SHOWN: dict[str, Any] = {"show_default": True, "metavar": "HOST:PORT"}
db_address_option = click.option(
    "--db-address", default="127.0.0.1:7441", help="Where clients reach it.", **_SHOWN
)
auth_address_option = click.option(
    "--auth-address",
    default="127.0.0.1:7442",
    help="Where the database server reaches it.",
    **_SHOWN,
)

# The setting in which each party's config file holds each option.
_SETTINGS = {
    "authserver": {"auth_address": "listen"},
    "dbserver": {"db_address": "listen", "auth_address": "authservers"},
    "admin": {"db_address": "dbserver"},
}


def require_same_addresses(folder: Path, party: str) -> None:
    """Refuses an address on the command line that differs from the one in the party's folder."""
    context = click.get_current_context()
    config = folders.read_config(folder, "client" if party == "admin" else party)
    for option, setting in _SETTINGS[party].items():
        if context.get_parameter_source(option) is not click.core.ParameterSource.COMMANDLINE:
            continue
        given, held = context.params[option], config.get(setting)
        # A server listens on an interface of its choice, whichever host name leads to it.
        compared = slice(1, 2) if setting == "listen" else slice(0, 2)
        if folders.split_address(given)[compared] not in [
            folders.split_address(str(address))[compared]
            for address in (held if isinstance(held, list) else [held])
        ]:
            raise InvalidArgument(
                f"{folder} has its addresses, and its `{setting}` is {held}, not {given}. Leave "
                f"the option out, or change {folder / folders.CONFIG}"
            )
