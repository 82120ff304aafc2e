"""init, serve, up, renew and recover."""

import os
import shlex
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import click

from veilmatch_cli.addresses import auth_address_option, db_address_option, require_same_addresses
from veilmatch_cli.connecting import FOLDER, config_option
from veilmatch_cli.passphrases import KEY_VARIABLE, key_passphrase, passphrase, passphrase_option
from veilmatch_core.errors import ConfigError, InvalidArgument
from veilmatch_service.folders import (
    AUTHORITY_KEY,
    CERTIFICATE,
    CONFIG,
    Role,
    require_unused,
    split_address,
)

_PARTIES = ("authserver", "dbserver", "admin")
_key_passphrase_option = passphrase_option("--passphrase-file", "the secret key", KEY_VARIABLE)
_workers_option = click.option(
    "--workers",
    type=click.IntRange(1, 256),
    default=1,
    show_default=True,
    metavar="N",
    help="Processes that take calls on the one address, of which one for each core is enough.",
)


def export_reminder(folder: object) -> str:
    return (
        "Losing the secret key loses every enrolment. Keep a copy away from this machine:\n"
        f"  veilmatch keys export {shlex.quote(str(folder))} veilmatch.keys"
    )


@click.command()
@click.argument("directory", metavar="DIR", type=FOLDER)
@db_address_option
@auth_address_option
@click.option("--security", type=click.Choice(["128", "256"]), default="128", show_default=True)
@click.option(
    "--only", type=click.Choice(_PARTIES), help="Make one party's secrets, on its own host."
)
@click.option("--protect-key", is_flag=True, help="Keep the secret key under a passphrase.")
@_key_passphrase_option
def init(
    directory: Path,
    db_address: str,
    auth_address: str,
    security: str,
    only: str | None,
    protect_key: bool,
    passphrase_file: Path | None,
) -> None:
    """Write DIR/authserver, DIR/dbserver and DIR/admin.

    Each folder holds only what its party may have, and works when moved to another machine.
    """
    from veilmatch.folder import create_admin_folder

    if split_address(db_address) == split_address(auth_address):
        raise InvalidArgument("the two servers need different addresses")
    parties = [only] if only else _PARTIES
    for party in parties:
        require_unused(directory / party)
    if "authserver" in parties:
        from veilmatch_authserver import folder as authserver
        from veilmatch_authserver.keys.files import checked_passphrase

        secret = None
        if protect_key or passphrase_file:
            secret = checked_passphrase(
                passphrase(passphrase_file, KEY_VARIABLE, "New passphrase", new=True)
            )
        authserver.create_folder(directory / "authserver", auth_address, int(security), secret)
    if "dbserver" in parties:
        from veilmatch_dbserver import folder as dbserver

        dbserver.create_folder(directory / "dbserver", db_address, auth_address)
    if "admin" in parties:
        create_admin_folder(directory / "admin", db_address)
    click.echo(f"Wrote {', '.join(str(directory / party) for party in parties)}")
    trusted_by = {
        "authserver": ("dbserver", "admin"),
        "dbserver": ("authserver", "admin"),
        "admin": ("dbserver",),
    }
    for party in parties:
        authority = directory / party / Role(party).authority
        if only:
            click.echo(f"Copy the public file {authority} into: {', '.join(trusted_by[party])}")
            continue
        for other in trusted_by[party]:
            shutil.copy(authority, directory / other)
    if "authserver" in parties:
        click.echo(export_reminder(directory / "authserver"))


@click.group()
def serve() -> None:
    """Run one server, until SIGTERM."""
    if sys.platform == "win32":
        raise ConfigError("only clients run on Windows; run the servers on Linux, as in WSL")


@serve.command("authserver")
@click.argument("folder", type=FOLDER)
@_workers_option
@_key_passphrase_option
def serve_authserver(folder: Path, workers: int, passphrase_file: Path | None) -> None:
    """The authentication server, alone with the secret key."""
    from veilmatch_authserver import server

    secret = key_passphrase(folder, passphrase_file)
    os.environ.pop(KEY_VARIABLE, None)  # Workers get it through a pipe, and need not inherit it.
    server.serve(folder, secret, workers)


@serve.command("dbserver")
@click.argument("folder", type=FOLDER)
@_workers_option
@click.option("--ray", metavar="ADDRESS|local", help="Spread the search index over a Ray cluster.")
def serve_dbserver(folder: Path, workers: int, ray: str | None) -> None:
    """The database server, which stores and compares ciphertexts."""
    from veilmatch_dbserver import server

    server.serve(folder, ray, workers)


@click.command()
@click.argument("directory", metavar="DIR", type=FOLDER)
@db_address_option
@auth_address_option
@_key_passphrase_option
@click.pass_context
def up(
    context: click.Context, /, directory: Path, passphrase_file: Path | None, **addresses: str
) -> None:
    """Run init if needed, then both servers, until Ctrl-C.

    On one machine the servers cannot keep secrets from each other: use it for trials.
    """
    from veilmatch.local import LocalDeployment

    if not any((directory / party).exists() for party in _PARTIES):
        context.invoke(init, directory=directory, passphrase_file=passphrase_file, **addresses)
    for party in _PARTIES:
        require_same_addresses(directory / party, party)
    deployment = LocalDeployment(directory, log_to_files=False)
    deployment.require_free_ports()
    secret = key_passphrase(directory / "authserver", passphrase_file)
    environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    try:
        deployment.launch(
            "authserver", env=environment | ({KEY_VARIABLE: secret} if secret else {})
        )
        deployment.launch("dbserver", env=environment)
        deployment.wait_until_ready()
        admin = shlex.quote(str(deployment.admin.absolute()))
        click.echo(f"Ready. In another shell: export VEILMATCH_CONFIG={admin}")
        while True:
            time.sleep(0.2)
            deployment.require_running()
    except KeyboardInterrupt:
        pass
    finally:
        deployment.stop()


@click.command()
@click.argument("folder", type=FOLDER)
@config_option(required=False)
def renew(folder: Path, config: Path | None) -> None:
    """Renew the certificate in FOLDER for two years.

    A server and the first administrator renew their own; restart a server afterwards. For another
    client, pass --config DIR/admin: FOLDER then needs only that client's public tls.pem.
    """
    from veilmatch_service import certificates

    own = (folder / AUTHORITY_KEY).exists()
    if not own and config is None:
        raise InvalidArgument(f"{folder} holds no authority; pass --config DIR/admin")
    role = certificates.identity_of(folder).role
    certificates.Authority.load(folder if own or config is None else config, role).renew(folder)
    click.echo(f"Renewed {folder / CERTIFICATE}")


@click.command()
@click.argument("party", type=click.Choice(_PARTIES))
@click.argument("folder", type=FOLDER)
@click.option(
    "--from", "saved", type=FOLDER, required=True, metavar="SAVED", help="The files that you kept."
)
@db_address_option
@auth_address_option
@click.option("--ledger-lost", is_flag=True, help="Go on without the ledger or pseudonym.key.")
def recover(party: str, folder: Path, saved: Path, **options: Any) -> None:
    """Write a lost party's FOLDER again, with a new certificate from its saved authority.

    SAVED holds its authority.key, and for a database server the ledger and pseudonym.key. Without
    its config.toml there, give the addresses as for init. The other parties change nothing.
    """
    from veilmatch_cli import recovery

    if has_settings := (saved / CONFIG).exists():
        require_same_addresses(saved, party)
    steps = recovery.recover(Role(party), folder, saved, **options)
    click.echo(f"Wrote {folder}, with a new certificate")
    if not has_settings:
        click.echo(f"No settings were saved. Check the addresses and the rest in {folder / CONFIG}")
    click.echo("\n".join(steps))
