"""jwks and renew-signing-key."""

from typing import TYPE_CHECKING

import click

from veilmatch_cli.connecting import with_client
from veilmatch_cli.output import print_json, report

if TYPE_CHECKING:
    from veilmatch import Client


@click.command()
@with_client
def jwks(client: "Client", as_json: bool) -> None:
    """Print the public keys that check signed results, as a JSON Web Key Set."""
    print_json(client.jwks())


@click.command("renew-signing-key")
@click.option("--revoke", is_flag=True, help="Withdraw the earlier keys at once, as after a leak.")
@with_client
def renew_signing_key(client: "Client", revoke: bool, as_json: bool) -> None:
    """Replace the key that signs results.

    The old key stays published until its last token has expired.
    """
    key_id = client.renew_signing_key(revoke=revoke)
    report(as_json, {"key_id": key_id}, f"Results are now signed by key {key_id}")
