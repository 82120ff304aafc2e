"""`evaluate` and `calibrate`: accuracy and thresholds from a user's own data."""

import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilmatch_cli.connecting import FILE, FILE_OR_FOLDER, FOLDER
from veilmatch_cli.inputs import (
    FileOptions,
    ModelChoice,
    face_model_options,
    file_options,
    labelled_file_options,
    load_labelled,
)
from veilmatch_cli.output import json_option, print_json, print_table, progress_bar
from veilmatch_core.errors import InvalidArgument, VeilmatchError

if TYPE_CHECKING:
    from veilmatch.files import Labelled
    from veilmatch_bench.accuracy import Evaluation, Table
    from veilmatch_core.calibration import Calibration

_SAMPLES_FOR_PROGRESS = 10_000


@click.command()
@click.argument(
    "sources", metavar="FILE_OR_FOLDER [FILE]...", type=FILE_OR_FOLDER, nargs=-1, required=True
)
@click.option(
    "--scores",
    is_flag=True,
    help="Read scores: one file of labels and scores, or a genuine and an impostor file.",
)
@click.option(
    "--score",
    "score_columns",
    metavar="COLUMN",
    multiple=True,
    help="With --scores: the column of scores. Repeat it to fuse several.",
)
@click.option("--label", metavar="COLUMN", help="With --scores: the column of labels.")
@click.option(
    "--pairing",
    type=click.Choice(["all", "paper"]),
    help="Impostors from all pairs (default), or from first samples only, as Kolberg et al.",
)
@click.option("--calibration", type=FILE, help="Use the templates of a gallery calibrated so.")
@click.option(
    "--protected",
    is_flag=True,
    help="Also start both servers, and measure agreement, unlinkability and renewability.",
)
@click.option("--report", type=FILE, metavar="OUT.html", help="Write a page with plots.")
@click.option("--plots", type=FOLDER, metavar="DIR", help="Write the plots as SVG.")
@click.option(
    "--write-scores", type=FOLDER, metavar="DIR", help="Write scores for pyeer and bob.measure."
)
@labelled_file_options
@face_model_options
@json_option
def evaluate(
    sources: tuple[Path, ...],
    scores: bool,
    score_columns: tuple[str, ...],
    label: str | None,
    pairing: str | None,
    calibration: Path | None,
    protected: bool,
    report: Path | None,
    plots: Path | None,
    write_scores: Path | None,
    reading: FileOptions,
    model_choice: ModelChoice,
    as_json: bool,
) -> None:
    """Measure accuracy on labelled embeddings, photos or scores.

    Further files are other models' embeddings of the same photos, and are fused with the first.
    """
    from veilmatch_bench import accuracy
    from veilmatch_core.calibration import Calibration

    if report or plots:
        from veilmatch_bench.accuracy.report import render_html, write_plots
    _require_writable(report, sources)
    protection = None
    if not scores and (score_columns or label):
        raise click.UsageError("--score and --label name columns of a file read with --scores.")
    if not scores:
        calibrated = Calibration.from_json(calibration.read_bytes()) if calibration else None
        first = load_labelled(sources[0], model_choice, reading)
        result = _evaluate_embeddings(
            first, sources, reading, model_choice, pairing or "all", calibrated, bool(write_scores)
        )
        if protected:
            from veilmatch_bench.accuracy.protected import evaluate_protected

            with progress_bar("Comparing under encryption") as progress:
                protection = evaluate_protected(
                    first.embeddings, first.subjects, calibration=calibrated, progress=progress
                )
            for section in protection.sections():
                result = result.with_section(section)
    elif (
        len(sources) > 2
        or pairing
        or calibration
        or protected
        or reading["subject"]
        or reading["embedding"]
    ):
        raise click.UsageError(
            "--scores takes one or two files, and no --pairing, --calibration, --protected, "
            "--subject or --embedding."
        )
    else:
        found = accuracy.read_scores(
            *sources, score=score_columns, label=label, encoding=reading["encoding"]
        )
        result = accuracy.evaluate_scores(*found)

    # Files come first: a reader that closes the pipe early must not cost them.
    if report:
        names = ", ".join(click.format_filename(path.resolve().name) for path in sources)
        report.write_text(render_html(result, names), encoding="utf-8")
    if plots:
        write_plots(result, plots)
    if write_scores:
        accuracy.write_scores(result.rocs, write_scores)
    if as_json:
        print_json(result.as_json())
    else:
        click.echo("; ".join(f"{name}: {value}" for name, value in result.labelled_facts()))
        _print((table for section in result.sections() for table in section.tables), result.notes)
    for written in filter(None, (report, plots, write_scores)):
        click.echo(f"Wrote {click.format_filename(written)}", err=True)
    if protection:
        protection.require_agreement()


def _evaluate_embeddings(
    first: "Labelled",
    sources: Sequence[Path],
    reading: FileOptions,
    model_choice: ModelChoice,
    pairing: str,
    calibration: "Calibration | None",
    scores_wanted: bool,
) -> "Evaluation":
    from veilmatch_bench import accuracy
    from veilmatch_bench.accuracy.evaluation import DEEP_MODEL
    from veilmatch_bench.accuracy.score_writing import require_room_for

    if scores_wanted and pairing == "all":
        require_room_for(math.comb(len(first.subjects), 2))
    others: dict[str, Any] = {}
    names = [f"{n}: {click.format_filename(path.name)}" for n, path in enumerate(sources, 1)]
    for name, source in zip(names[1:], sources[1:], strict=True):
        other = load_labelled(source, model_choice, reading)
        if other.subjects != first.subjects:
            raise InvalidArgument(
                f"the subjects of {source} do not line up with those of {sources[0]}; "
                "fusion needs the same photos in the same order"
            )
        others[name] = other.embeddings
    slow = len(first.subjects) > _SAMPLES_FOR_PROGRESS
    with progress_bar("Comparing") if slow else nullcontext() as progress:
        result = accuracy.evaluate(
            first.embeddings,
            first.subjects,
            model=first.model,
            name=names[0] if others else DEEP_MODEL,
            pairing=pairing,
            calibration=calibration,
            fuse_with=others,
            progress=progress,
        )
    return _with_baselines(result, sources[0], model_choice) if sources[0].is_dir() else result


def _with_baselines(result: "Evaluation", folder: Path, model_choice: ModelChoice) -> "Evaluation":
    """A baseline that cannot run on these photos is noted, and costs no other result."""
    from veilmatch_bench.classical import BASELINES, score_vectors

    model = model_choice.load()
    for baseline in BASELINES:
        try:
            with progress_bar(f"Baseline: {baseline}") as progress:
                found = score_vectors(folder, baseline, model, progress=progress)
            result = result.with_matcher(baseline, found.mated, found.non_mated)
        except VeilmatchError as error:
            result = result.with_note(f"No {baseline} baseline: {error}.")
            continue
        if found.discarded:
            result = result.with_note(
                f"The {baseline} baseline discarded {found.discarded} of the photos."
            )
    return result


@click.command()
@click.argument("source", metavar="FILE_OR_FOLDER", type=FILE_OR_FOLDER)
@click.option(
    "-o",
    "--output",
    type=FILE,
    default="calibration.json",
    show_default=True,
    help="Where to write.",
)
@click.option("--fmr", type=float, help="False match rate to check.  [default: 1e-4]")
@click.option("--fpir", type=float, help="A stranger's chance of a hit to check.  [default: 1e-3]")
@click.option(
    "--trust-ids", is_flag=True, help="Every id is a different person: look for no repeated people."
)
@file_options("subject", "embedding", "group", "encoding")
@face_model_options
@json_option
def calibrate(
    source: Path,
    output: Path,
    fmr: float | None,
    fpir: float | None,
    trust_ids: bool,
    reading: FileOptions,
    model_choice: ModelChoice,
    as_json: bool,
) -> None:
    """Find a face model's thresholds, and write them for a gallery to take.

    One photo of each person is enough. The file serves any rate that a gallery asks for.
    """
    from veilmatch_bench import accuracy
    from veilmatch_core.calibration import checked_rate

    asked = {"fmr": fmr, "fpir": fpir}
    rates = {name: checked_rate(rate, name) for name, rate in asked.items() if rate is not None}
    _require_writable(output, [source])
    data = load_labelled(source, model_choice, reading)
    result = accuracy.calibrate(
        data.embeddings,
        data.subjects,
        model=data.model,
        groups=data.groups,
        trust_ids=trust_ids,
        **rates,
    )
    output.write_text(result.calibration.to_json() + "\n", encoding="utf-8")
    if as_json:
        print_json({"output": click.format_filename(output), **result.as_json()})
        return
    subjects = result.calibration.subjects
    click.echo(
        f"Fitted on {subjects:,} subjects. Held-out figures fit on {subjects - subjects // 2:,} "
        f"of them and test the other {subjects // 2:,}."
    )
    _print(result.tables(), result.warnings)
    click.echo(f"\nWrote {click.format_filename(output)}, for `veilmatch gallery create`.")
    if rates:
        click.echo(f"Give the gallery its {' and '.join(rates)} too: the file serves any rate.")


def _require_writable(output: Path | None, sources: Iterable[Path]) -> None:
    """Catches a mistyped output before the long part."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise InvalidArgument(f"there is no folder {output.parent} to write {output.name} in")
    if output.exists() and any(map(output.samefile, sources)):
        raise InvalidArgument(f"{output} is the input; choose another name for the output")


def _print(tables: Iterable["Table"], notes: Iterable[str]) -> None:
    for table in tables:
        print_table(table.header, table.rows, table.title)
    for note in notes:
        click.echo(f"\n{note}")
