"""The commands that create, list, show, update and delete galleries."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilmatch_cli.connecting import FILE, FOLDER, config_option, scheme_option, with_client
from veilmatch_cli.inputs import ModelChoice, face_model_options
from veilmatch_cli.output import confirm, json_option, report, report_table, yes_option

if TYPE_CHECKING:
    from veilmatch import Client, Gallery, GalleryInfo


def _setting_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for add in reversed(
        [
            click.option("--calibration", type=FILE, help="A file from `veilmatch calibrate`."),
            click.option(
                "--fmr", type=float, help="With a calibration: the false match rate. [1e-4]"
            ),
            click.option(
                "--fpir", type=float, help="With one: a stranger's chance of a hit. [1e-3]"
            ),
            click.option("--threshold", type=float, help="A cosine similarity, for verification."),
            click.option(
                "--identify-threshold", type=float, help="A cosine similarity, for searches."
            ),
            click.option(
                "--hide-scores/--no-hide-scores",
                default=None,
                help="Whether the authentication server is kept from reading scores. [hidden]",
            ),
            click.option(
                "--unique/--no-unique",
                default=None,
                help="Whether enrolments refuse a face that another subject has. [no]",
            ),
            click.option(
                "--max-failures",
                type=click.IntRange(0),
                help="Failures in a row that start the delay; 0 for no attempt limits. [5]",
            ),
            click.option(
                "--retain-days",
                type=click.FloatRange(0),
                help="Erase a subject after so long with no match or enrolment; 0 for never. [0]",
            ),
            click.option("--retry-delay", type=float, help="That delay, in seconds. [30]"),
            click.option(
                "--lock-after", type=int, help="Failures in a row that disable a subject. [50]"
            ),
        ]
    ):
        add(command)
    return command


def _given(settings: dict[str, Any]) -> Any:
    given = {name: value for name, value in settings.items() if value is not None}
    return given | {name: None for name in ("max_failures", "retain_days") if given.get(name) == 0}


def _agrees_to_erase(chosen: "Gallery", retain_days: float, yes: bool) -> bool:
    """Says how many would go at once. A person at a terminal is asked, and a script needs --yes."""
    overdue = chosen.preview_retention(retain_days)
    confirm(f"Subjects that this erases at once: {overdue:,}.", yes or not overdue)
    return yes or (overdue > 0 and os.isatty(0))


def _show(info: "GalleryInfo", as_json: bool) -> None:
    rows = ((name, "-" if value is None else value) for name, value in vars(info).items())
    report_table(as_json, info, ["Setting", "Value"], rows)


@click.group()
def gallery() -> None:
    """Create, inspect, change and delete galleries."""


@gallery.command()
@click.argument("name")
@scheme_option
@click.option("--dim", type=int, help="Values in an embedding. [the model's, or 512]")
@face_model_options
@_setting_options
@with_client
def create(
    client: "Client",
    name: str,
    scheme: str,
    dim: int | None,
    model_choice: ModelChoice,
    as_json: bool,
    **settings: Any,
) -> None:
    """Create a gallery.

    For photos, give --model auraface: the default model brings its own threshold. Other embeddings
    need --calibration or --threshold. Search needs --calibration or --identify-threshold.
    """
    model = model_choice.load() if model_choice.recogniser else model_choice.model
    _show(client.create_gallery(name, scheme, dim, model=model, **_given(settings)).info(), as_json)


@gallery.command("list")
@with_client
def list_galleries(client: "Client", as_json: bool) -> None:
    """List the galleries on which this client has a role."""
    galleries = client.galleries()
    rows = (
        (g.name, g.scheme, g.dim, "hidden" if g.hide_scores else "visible", g.model or "-")
        for g in galleries
    )
    report_table(as_json, galleries, ["Gallery", "Scheme", "Values", "Scores", "Model"], rows)


@gallery.command()
@click.argument("name")
@with_client
def show(client: "Client", name: str, as_json: bool) -> None:
    """Show a gallery's settings, the thresholds in effect, and its size."""
    _show(client.gallery(name).info(), as_json)


@gallery.command()
@click.argument("name")
@_setting_options
@click.option(
    "--server",
    type=FOLDER,
    metavar="DIR/dbserver",
    help="On the database server's host, in place of --config: this may weaken the gallery.",
)
@click.option("--yes", "-y", is_flag=True, help="Erase those whom --retain-days makes overdue.")
@config_option(required=False)
@json_option
def update(
    name: str, server: Path | None, config: Path | None, yes: bool, as_json: bool, **settings: Any
) -> None:
    """Change thresholds and limits. Nobody enrols again.

    No client may weaken a gallery that holds templates, or set a threshold that strangers pass.
    With --server, whoever runs the database server can, and the audit log records it.
    """
    from veilmatch import Client
    from veilmatch.settings import info_from, to_message

    if not (changes := _given(settings)):
        raise click.UsageError("give at least one setting to change")
    if server:
        from veilmatch_dbserver.host import update_gallery

        fields = {field.name: value for field, value in to_message(changes).ListFields()}
        _show(info_from(update_gallery(server, name, erase_overdue=yes, **fields)), as_json)
    elif config:
        with Client.from_config(config) as client:
            chosen, days = client.gallery(name), changes.get("retain_days")
            agreed = days is not None and _agrees_to_erase(chosen, days, yes)
            _show(chosen.update(erase_overdue=agreed, **changes), as_json)
    else:
        raise click.UsageError("Missing option '--config'.")


@gallery.command()
@click.argument("name")
@yes_option
@with_client
def delete(client: "Client", name: str, yes: bool, as_json: bool) -> None:
    """Erase a gallery with all its subjects. No backup brings it back."""
    confirm(
        f"This erases gallery {name!r} and its {client.gallery(name).info().subjects} subjects.",
        yes,
    )
    client.delete_gallery(name)
    report(as_json, {"deleted": name}, f"Deleted gallery {name!r}")
