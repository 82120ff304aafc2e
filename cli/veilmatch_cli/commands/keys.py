"""rotate-key, and keys export, import, protect, list and public."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilmatch_cli.commands.deploy import export_reminder
from veilmatch_cli.connecting import FILE, FOLDER, with_client
from veilmatch_cli.output import (
    confirm,
    json_option,
    progress_bar,
    report,
    report_table,
    yes_option,
)
from veilmatch_cli.passphrases import KEY_VARIABLE, key_passphrase, passphrase, passphrase_option
from veilmatch_service.folders import Role, read_config, write_private

if TYPE_CHECKING:
    from veilmatch import Client
    from veilmatch_authserver.keys.store import KeyStore

_VARIABLE = "VEILMATCH_PASSPHRASE"
_authserver_argument = click.argument("folder", metavar="DIR/authserver", type=FOLDER)
_export_passphrase_option = passphrase_option("--passphrase-file", "the export", _VARIABLE)
_store_passphrase_option = passphrase_option(
    "--key-passphrase-file", "the server's keys", KEY_VARIABLE
)


def _store(folder: Path, passphrase_file: Path | None) -> "KeyStore":
    from veilmatch_authserver.keys.store import KeyStore

    read_config(folder, Role.AUTHSERVER)
    secret = key_passphrase(folder, passphrase_file)
    if not any(folder.glob("keys/*.key")) and (passphrase_file or KEY_VARIABLE in os.environ):
        secret = passphrase(passphrase_file, KEY_VARIABLE, "Passphrase of the secret key")
    return KeyStore(folder, secret)


@click.command("rotate-key")
@yes_option
@with_client
def rotate_key(client: "Client", yes: bool, as_json: bool) -> None:
    """Move every template to a new key while serving, then destroy the old key.

    Nobody enrols again. If it breaks off, run it again.
    """
    status = client.status()
    since = "the rotation that is under way ends" if status.rotating else "this rotation ends"
    backups = [e.time for e in client.audit(action="backup", limit=5) if e.outcome == "ok"]
    latest = ", ".join(f"{time:%Y-%m-%d %H:%M} UTC" for time in backups) or "none on record"
    confirm(
        f"Every backup made before {since} becomes useless, unless you keep an export of the old "
        f"key. The latest backups: {latest}.",
        yes,
    )
    with progress_bar("Moving pages") as progress:
        done = client.rotate_key(progress)
    report(as_json, done, f"Key {done.old_key_id} is destroyed. The key is now {done.new_key_id}.")
    click.echo(f"Make a new backup. {export_reminder('DIR/authserver')}", err=True)


@click.group()
def keys() -> None:
    """Keep the secret key safe. All but `public` run on the authentication server's host."""


@keys.command()
@_authserver_argument
@click.argument("file", type=FILE)
@_export_passphrase_option
@_store_passphrase_option
def export(
    folder: Path, file: Path, passphrase_file: Path | None, key_passphrase_file: Path | None
) -> None:
    """Write the secret keys to FILE, under a passphrase."""
    from veilmatch_authserver.keys.files import to_file

    held = _store(folder, key_passphrase_file).require_any()
    write_private(
        file,
        to_file(
            held, passphrase(passphrase_file, _VARIABLE, "New passphrase of the export", new=True)
        ),
    )
    click.echo(f"Wrote {file} with key {', '.join(key.id for key in held)}")


@keys.command("import")
@_authserver_argument
@click.argument("file", type=FILE)
@_export_passphrase_option
@_store_passphrase_option
def import_keys(
    folder: Path, file: Path, passphrase_file: Path | None, key_passphrase_file: Path | None
) -> None:
    """Add the secret keys in FILE. None is overwritten, and the server may be running."""
    from veilmatch_authserver.keys.store import read_keys

    store = _store(folder, key_passphrase_file)
    for key in read_keys(file, passphrase(passphrase_file, _VARIABLE, "Passphrase of the export")):
        click.echo(f"Key {key.id} {'imported' if store.add(key) else 'was there already'}")


@keys.command()
@_authserver_argument
@passphrase_option("--passphrase-file", "the keys from now on", _VARIABLE)
@_store_passphrase_option
def protect(folder: Path, passphrase_file: Path | None, key_passphrase_file: Path | None) -> None:
    """Put the secret keys under a passphrase, or change it. Restart the server afterwards."""
    _store(folder, key_passphrase_file).protect(
        passphrase(passphrase_file, _VARIABLE, "New passphrase", new=True)
    )
    click.echo(f"The server now needs the passphrase to start: {KEY_VARIABLE} or --passphrase-file")


@keys.command("list")
@_authserver_argument
@_store_passphrase_option
@json_option
def list_keys(folder: Path, key_passphrase_file: Path | None, as_json: bool) -> None:
    """List the ids of the secret keys, oldest first."""
    held = [
        {
            "id": key.id,
            "security": key.parameters.security,
            "created": datetime.fromtimestamp(key.public.created_ns // 10**9, UTC),
        }
        for key in _store(folder, key_passphrase_file).all()
    ]
    report_table(as_json, held, ["Key", "Security", "Created"], ([*key.values()] for key in held))


@keys.command()
@click.argument("file", type=FILE)
@with_client
def public(client: "Client", file: Path, as_json: bool) -> None:
    """Write the current public key to FILE, in SEAL's format, for clients in other languages."""
    key = client.public_key()
    file.write_bytes(key.seal_bytes)
    report(as_json, {"key_id": key.id, "security": key.security}, key.id)
