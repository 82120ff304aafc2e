"""The commands that read what is held on subjects: subject, export and audit."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from veilmatch_cli.connecting import with_client
from veilmatch_cli.output import print_json, report_table

if TYPE_CHECKING:
    from veilmatch import AuditEvent, Client


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "-" if value is None else value


@click.command("subject")
@click.argument("gallery")
@click.argument("subject")
@with_client
def show_subject(client: "Client", gallery: str, subject: str, as_json: bool) -> None:
    """Show a subject's templates, last match and lock state. Times are in UTC."""
    record = client.gallery(gallery).subject(subject)
    fields = {k: v for k, v in vars(record).items() if k not in ("templates", "template_times")}
    fields |= {f"template {template}": time for template, time in record.template_times.items()}
    report_table(as_json, record, ["Field", "Value"], ((k, _cell(v)) for k, v in fields.items()))


@click.command()
@click.argument("subject")
@click.option("--gallery", help="Only this one. Needed unless the client may audit every gallery.")
@with_client
def export(client: "Client", subject: str, gallery: str | None, as_json: bool) -> None:
    """Print all that is held on a person, as JSON, for an access request."""
    source = client if gallery is None else client.gallery(gallery)
    print_json(source.export_subject(subject))


def _subjects_in(event: "AuditEvent") -> str:
    """Returns the ids in quotes, and the start of the pseudonym where an id is not shown."""
    pairs = zip(event.hits or [event.subject], event.hit_ids or [event.subject_id], strict=True)
    return " ".join(repr(subject) if subject else pseudonym[:12] for pseudonym, subject in pairs)


@click.command()
@click.option("--gallery")
@click.option("--subject", help="Matched by its pseudonym.")
@click.option("--client", "client_name")
@click.option("--token", help="The name of a gateway's token.")
@click.option("--action", help="Such as verify, enrol or erase.")
@click.option("--since", metavar="TIME", help="Such as 2027-01-31T09:00. Without a zone, in UTC.")
@click.option("--until", metavar="TIME", help="Only events before this time.")
@click.option("--cursor", help="Continue after the event that has this cursor.")
@click.option("--limit", default=100, show_default=True)
@with_client
def audit(client: "Client", client_name: str | None, as_json: bool, **filters: Any) -> None:
    """Show who did what, newest first.

    A client that may list subjects sees the ids of those who are still enrolled. All others appear
    as keyed pseudonyms.
    """
    events = client.audit(client=client_name, **filters)
    rows = (
        (
            _cell(e.time),
            f"{e.client} (token {e.token})" if e.token else e.client,
            e.action,
            e.gallery,
            _subjects_in(e),
            e.outcome,
        )
        for e in events
    )
    report_table(
        as_json, events, ["Time (UTC)", "Client", "Action", "Gallery", "Subject", "Outcome"], rows
    )
    if len(events) == filters["limit"] and not as_json:
        click.echo(f"For older events, pass --cursor {events[-1].cursor}", err=True)
