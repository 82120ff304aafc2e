"""`demo`: the whole product on this machine, with nothing to set up and nothing left behind."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilmatch_cli.connecting import FILE_OR_FOLDER, encryption_option, scheme_option
from veilmatch_cli.inputs import (
    FileOptions,
    ModelChoice,
    face_model_options,
    labelled_file_options,
    load_labelled,
)
from veilmatch_cli.output import json_option, print_json, print_table, progress_bar
from veilmatch_core import libraries

if TYPE_CHECKING:
    from veilmatch.encryption import EncryptionName

_SYNTHETIC = "Synthetic embeddings, no real faces"
_SAMPLED = "The probes are a sample, spread evenly from hard to easy. --all sends every one."
_NEXT = "Next: `veilmatch demo FILE_OR_FOLDER` on your faces, or `veilmatch up deploy`."


@click.command()
@click.argument("source", metavar="[FILE_OR_FOLDER]", type=FILE_OR_FOLDER, default=None)
@scheme_option
@click.option("--security", type=click.Choice([128, 256]), default=128, show_default=True)
@click.option(
    "--hide-scores/--no-hide-scores",
    default=True,
    show_default=True,
    help="Keep scores from the authentication server too.",
)
@encryption_option
@click.option("--all", "every_probe", is_flag=True, help="Send every probe, not a sample.")
@labelled_file_options
@face_model_options
@json_option
def demo(
    source: Path | None,
    scheme: str,
    security: int,
    hide_scores: bool,
    encryption: "EncryptionName",
    every_probe: bool,
    reading: FileOptions,
    model_choice: ModelChoice,
    as_json: bool,
) -> None:
    """Start both servers, then enrol, verify, identify, report and clean up.

    It takes labelled embeddings or a folder of photos, or else makes up embeddings. Each subject's
    first sample is enrolled, and the others are probes. It exits with 2 if a decision differs from
    the one in the clear by more than the scheme allows.
    """
    libraries.require("The demo", "SEAL", "Numba")
    from veilmatch.local import temporary_deployment
    from veilmatch_bench.accuracy.reference import Reference
    from veilmatch_bench.accuracy.samples import Samples
    from veilmatch_bench.accuracy.trial import Plan
    from veilmatch_cli.demo import SAMPLE_SIZE, run_demo, synthetic_people
    from veilmatch_core.parameters import parameters_for
    from veilmatch_core.schemes import scheme_for
    from veilmatch_service import processor

    def say(label: str, text: str) -> None:
        click.echo(f"{click.style(f'{label:<11}', bold=True)}{text}", err=as_json)

    data = load_labelled(source, model_choice, reading) if source else synthetic_people()
    samples = Samples.checked(data.embeddings, data.subjects)
    reference = Reference(scheme_for(scheme, parameters_for(security), samples.dim), samples)
    name = click.format_filename(source.resolve().name) if source else _SYNTHETIC
    say("Data", f"{name}: {len(samples):,} samples of {samples.subjects:,} people")
    scores = "hidden from both servers" if hide_scores else "visible to the authentication server"
    say("Scheme", f"{scheme.upper()}, {security}-bit security, {encryption} samples")
    say("Scores", scores.capitalize())
    plan = Plan.of(reference, None if every_probe else SAMPLE_SIZE)

    for warning in processor.warnings():
        click.echo(f"Warning: {warning}", err=True)
    click.echo("Starting the servers. Their very first start compiles the kernels.", err=True)
    with temporary_deployment(
        security, public_key_clients=encryption == "public-key"
    ) as deployment:
        pids = {server: process.pid for server, process in deployment.processes.items()}
        processes = {"client": os.getpid(), **pids}
        say("Processes", ", ".join(f"{party} {pid}" for party, pid in processes.items()))
        with progress_bar("Comparing") as progress:
            result = run_demo(
                deployment,
                reference,
                plan,
                hide_scores=hide_scores,
                encryption=encryption,
                progress=progress,
            )

    if as_json:
        about = {"version": 1, "synthetic": source is None, "sampled": result.sampled}
        print_json({**about, "processes": processes, **vars(result)})
    else:
        notes = (_SAMPLED if result.sampled else "", result.sizes())
        for table, note in zip(result.tables(), notes, strict=True):
            print_table(table.header, table.rows, table.title)
            if note:
                click.echo(note)
        colour = "red" if result.agreement.wrong else "green"
        click.secho(f"\n{result.conclusion()}", fg=colour, bold=True)
        click.echo("The servers are stopped, and their keys and data deleted.")
        if source is None:
            click.echo(_NEXT)
    result.agreement.require(scheme)
