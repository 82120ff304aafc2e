"""`bench`: times three real processes on this machine."""

import importlib.util
import json
from pathlib import Path
from typing import Any

import click

from veilmatch_cli.output import json_option, print_json, print_table
from veilmatch_core import libraries
from veilmatch_core.errors import MissingExtra

_PARTS = (
    "schemes",
    "search",
    "load",
    "interfaces",
    "batches",
    "upkeep",
    "photos",
    "baselines",
    "ray",
)


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(",")) if text else ()
    except ValueError:
        raise click.BadParameter(
            "give whole numbers with commas between, as in 1024,16384"
        ) from None


@click.command()
@click.option(
    "--only",
    "parts",
    multiple=True,
    type=click.Choice(_PARTS),
    help="Repeat it. [all but photos and ray]",
)
@click.option(
    "--scheme",
    "schemes",
    multiple=True,
    type=click.Choice(["ckks", "bfv", "ntru"], False),
    help="Repeat it. [all]",
)
@click.option(
    "--security", "security_levels", multiple=True, type=click.Choice([128, 256]), help="[both]"
)
@click.option(
    "--encryption",
    "encryptions",
    multiple=True,
    type=click.Choice(["sealed", "public-key"], False),
    help="The first serves all parts, and a second only the table of schemes. [both]",
)
@click.option("--dim", type=int, help="Values in an embedding. [512]")
@click.option(
    "--sizes", callback=_numbers, metavar="N,N", help="Galleries to search. [1024,4096,16384]"
)
@click.option("--ntru-size", type=int, help="The gallery to search under NTRU. [1000]")
@click.option(
    "--job-sizes",
    callback=_numbers,
    metavar="N,N",
    help="Galleries for the parts batches and upkeep. [1000,10000]",
)
@click.option("--probes", type=click.IntRange(1, 10_000), help="Faces in a batch. [32]")
@click.option(
    "--photos",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Also time photos, from this folder with a subfolder for each person.",
)
@click.option("--erased", type=float, help="Erase this share of each gallery before searching it.")
@click.option("--runs", type=click.IntRange(3), help="Runs of a quick call. [40]")
@click.option("--seconds", type=click.FloatRange(0), help="Time for the runs of a slow call. [1.5]")
@click.option("--paper", is_flag=True, help="Also time the paper's system, taken literally.")
@click.option("--workers", type=click.IntRange(1, 256), help="Of each server, under load. [1]")
@click.option(
    "--ray-workers",
    callback=_numbers,
    metavar="N,N",
    help="With --only ray: the numbers of one-core workers. [1,2]",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write bench.json and plots to this folder.",
)
@json_option
def bench(output: Path | None, as_json: bool, **choices: Any) -> None:
    """Time three real processes beside baselines, and check every answer.

    The default run takes about two minutes. Leave the machine alone meanwhile.
    """
    libraries.require("The benchmark", "SEAL", "TenSEAL", "Numba")
    from veilmatch_bench.timing import Plan, run
    from veilmatch_bench.timing.tables import tables

    plan = Plan(**{name: value for name, value in choices.items() if value not in (None, ())})
    if output:
        output.mkdir(parents=True, exist_ok=True)
    results = run(plan, lambda step: click.echo(step, err=True))
    if as_json:
        print_json(results.to_json())
    else:
        click.echo(f"{results.machine}; {plan.dim} values.")
        click.echo(
            f"Y, the yardstick: {results.yardstick.median_ms:.1f} ms for one comparison on TenSEAL."
        )
        for title, header, rows in tables(results):
            print_table(header, rows, title)
    if output:
        (output / "bench.json").write_text(json.dumps(results.to_json(), indent=2))
        if importlib.util.find_spec("matplotlib") is None:
            click.echo(MissingExtra.named("report", "Plotting"), err=True)
        else:
            from veilmatch_bench.timing.plots import write_plots

            write_plots(results, output)
