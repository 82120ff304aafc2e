"""status, backup and restore."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilmatch_cli.connecting import FILE, FOLDER, with_client
from veilmatch_cli.output import EXIT_ERROR, json_option, print_json, report
from veilmatch_core.errors import Unavailable

if TYPE_CHECKING:
    from veilmatch import Client


@click.command()
@with_client
def status(client: "Client", as_json: bool) -> int:
    """Say whether calls can be served. Exit 0 only when both servers are ready."""
    try:
        now = client.status()
    except Unavailable as error:
        if as_json:
            print_json({"ready": False, "problems": [str(error)], "warnings": []})
        raise
    lines = [
        f"ready: version {now.version}, {now.security}-bit security, key {now.key_id}"
        if now
        else "not ready",
        *(
            f"shard {s.name}: {s.templates:,} templates indexed, {s.bytes / 1e6:,.0f} MB"
            for s in now.shards
        ),
        *(f"problem: {text}" for text in now.problems),
        *(f"warning: {text}" for text in now.warnings),
    ]
    report(as_json, now, "\n".join(lines))
    return 0 if now else EXIT_ERROR


@click.command()
@click.argument("file", type=FILE)
@with_client
def backup(client: "Client", file: Path, as_json: bool) -> None:
    """Write a consistent backup to FILE while the servers run.

    It holds subject ids and ciphertexts, and no key.
    """
    size = client.backup(file)
    report(as_json, {"file": str(file), "bytes": size}, f"Wrote {file}, {size / 1e6:,.1f} MB")


@click.command()
@click.argument("file", type=FILE)
@click.argument("folder", metavar="DIR/dbserver", type=FOLDER)
@click.option("--replace", is_flag=True, help="Give up the galleries that the database holds now.")
@click.option(
    "--ledger", "other_ledgers", multiple=True, type=FILE, help="Another server's ledger too."
)
@click.option(
    "--ledger-lost", is_flag=True, help="Go on although the ledger is lost or out of date."
)
@click.option("--key-imported", is_flag=True, help="A key that a rotation destroyed is back.")
@json_option
def restore(file: Path, folder: Path, as_json: bool, **options: Any) -> None:
    """Restore a backup, on the database server's host, with every database server stopped.

    Subjects erased and clients revoked since the backup stay so.
    """
    from veilmatch_dbserver import restore as restoring

    done = restoring.restore(file, folder, **options)
    text = (
        f"Restored {done.galleries} galleries, {done.templates:,} "
        f"templates, under key {', '.join(done.key_ids)}"
    )
    report(as_json, done, text)
