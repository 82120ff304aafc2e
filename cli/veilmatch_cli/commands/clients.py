"""The commands that add, list, revoke and resume clients."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilmatch_cli.connecting import FOLDER, role_option, with_client
from veilmatch_cli.output import report, report_table

if TYPE_CHECKING:
    from veilmatch import Client


@click.group()
def clients() -> None:
    """Add, list and revoke the devices that may call."""


@clients.command()
@click.argument("name")
@click.argument("folder", type=FOLDER)
@role_option
@click.option("--calls-per-second", default=500.0, show_default=True, help="0 for no limit.")
@click.option(
    "--misses-per-hour", default=1000.0, show_default=True, help="Searches that find nobody."
)
@with_client
def add(
    client: "Client",
    name: str,
    folder: Path,
    roles: tuple[str, ...],
    as_json: bool,
    **limits: float,
) -> None:
    """Register a client, and write the FOLDER that it connects with."""
    added = client.add_client(name, folder, roles, **limits)
    report(
        as_json, added, f"Wrote {folder}. It holds a private key: move it to the client's machine."
    )


@clients.command("list")
@with_client
def list_clients(client: "Client", as_json: bool) -> None:
    """List clients with their roles and limits."""
    known = client.clients()
    report_table(
        as_json,
        known,
        ["Client", "State", "Roles", "Calls/s", "Misses/h", "Expires"],
        (
            (
                c.name,
                c.state,
                ", ".join(
                    role if gallery is None else f"{role}:{gallery}" for role, gallery in c.grants
                ),
                *(
                    f"{limit:g}" if limit else "-"
                    for limit in (c.calls_per_second, c.misses_per_hour)
                ),
                c.certificate_expires.date(),
            )
            for c in known
        ),
    )


@clients.command()
@click.argument("name")
@with_client
def revoke(client: "Client", name: str, as_json: bool) -> None:
    """Revoke a client for good, from its next call."""
    client.revoke_client(name)
    report(as_json, {"revoked": name}, f"Revoked {name!r}")


@clients.command()
@click.argument("name")
@with_client
def resume(client: "Client", name: str, as_json: bool) -> None:
    """Lift the suspension that malformed ciphertexts brought on a client."""
    client.resume_client(name)
    report(as_json, {"resumed": name}, f"Resumed {name!r}")
