"""dedupe: the subjects of a gallery whose stored templates match one another."""

import csv
import re
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilmatch_cli.connecting import FILE, with_client
from veilmatch_cli.output import progress_bar, report
from veilmatch_core.errors import InvalidArgument

if TYPE_CHECKING:
    from veilmatch import Client

# A spreadsheet would run these as formulas, or rewrite them as numbers or dates. It leaves a short
# whole number as it is.
_NOT_KEPT_AS_TEXT = re.compile(
    r"\s*[-=+@'\uff1d\uff0b\uff0d\uff20].*|(?!(0|[1-9]\d{0,10})$)[\d.(][\d\s.,:/%()eE+-]*"
)
# A spreadsheet that splits rows at a semicolon or a tab would begin a cell with a formula here.
_BEFORE_INNER_FORMULA = re.compile(r'(?<=[;\t])(?=[\s"]*[-=+@\uff1d\uff0b\uff0d\uff20])')


def _as_text(subject: str) -> str:
    subject = _BEFORE_INNER_FORMULA.sub("'", subject)
    return f"'{subject}" if _NOT_KEPT_AS_TEXT.fullmatch(subject) else subject


def _write_csv(path: Path, sets: list[list[str]], as_groups: bool) -> None:
    """Writes a row for each pair, or each member of a group. Excel needs the byte-order mark."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        table.writerow(["group", "subject"] if as_groups else ["subject", "duplicate"])
        for number, subjects in enumerate(sets, 1):
            cells = list(map(_as_text, subjects))
            table.writerows([[str(number), cell] for cell in cells] if as_groups else [cells])


@click.command()
@click.argument("gallery")
@click.option(
    "--since",
    type=datetime.fromisoformat,
    metavar="TIME",
    help="Only pairs with a template enrolled since then: 2026-05-01, or 2026-05-01T14:00 (UTC).",
)
@click.option("--groups", "as_groups", is_flag=True, help="Join pairs that share a subject.")
@click.option("--csv", "csv_file", type=FILE, help="Write the result to this file, for review.")
@click.option("--resume", type=FILE, help="Keep the progress in this file, and go on from it.")
@with_client
def dedupe(
    client: "Client",
    gallery: str,
    since: datetime | None,
    as_groups: bool,
    csv_file: Path | None,
    resume: Path | None,
    as_json: bool,
) -> None:
    """Print the pairs of subjects whose stored templates match, at the search's threshold."""
    from veilmatch_cli.checkpoints import finish_run

    chosen = client.gallery(gallery)
    if csv_file and resume and csv_file.resolve() == resume.resolve():
        raise InvalidArgument("--csv and --resume need a file each")
    if csv_file and not csv_file.parent.is_dir():  # Better to learn that before a long run.
        raise InvalidArgument(f"--csv: there is no folder {csv_file.parent}")
    with progress_bar("Comparing") as progress:
        if resume:
            found = finish_run(resume, chosen, since, progress)
        else:
            found = chosen.duplicates(since=since, progress=progress)
    name, sets = ("groups", found.groups()) if as_groups else ("pairs", list(map(list, found)))
    if csv_file:
        _write_csv(csv_file, sets, as_groups)
    report(as_json, {name: sets}, "" if csv_file else "\n".join(map("\t".join, sets)))
    click.echo(f"{name.capitalize()} found: {len(sets):,}", err=True)
    if resume:
        resume.unlink()
