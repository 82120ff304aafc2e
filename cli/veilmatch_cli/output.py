"""What commands print: tables for people, JSON for programs, progress on standard error."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import click

EXIT_NO_MATCH = 1
EXIT_ERROR = 2  # 0 is success or a match, and 1 is no match: a failure must never use either.

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask at a terminal.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _plain(value: Any) -> object:
    return value.isoformat() if isinstance(value, datetime) else vars(value)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False, default=_plain))


def report(as_json: bool, value: object, text: str) -> None:
    if as_json:
        print_json(value)
    elif text:
        click.echo(text)


def report_table(
    as_json: bool, value: object, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Prints the value as JSON, or else the table that shows it to a person."""
    if as_json:
        print_json(value)
    else:
        print_table(header, rows)


def confirm(consequence: str, yes: bool) -> None:
    """States what cannot be undone. A person at a terminal is asked, and a script is not."""
    click.echo(consequence, err=True)
    if not yes and os.isatty(0):
        click.confirm("Go on?", abort=True, err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Cells are printed as they are: a name such as `[test]` is not read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000
    if title:
        console.print(f"\n{title}", style="bold")
    console.print(table)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a callback that takes the count done and the total."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        task = progress.add_task(label)
        yield lambda done, total: progress.update(task, completed=done, total=total)
