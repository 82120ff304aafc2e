"""`veilmatch embed`: from photos to a labelled file."""

from pathlib import Path

import click

from veilmatch_cli.connecting import FILE, FILE_OR_FOLDER
from veilmatch_cli.inputs import ModelChoice, face_model_options, load_labelled
from veilmatch_core.errors import InvalidArgument


@click.command()
@click.argument("source", metavar="FILE_OR_FOLDER", type=FILE_OR_FOLDER)
@click.argument("out", metavar="OUT.npz", type=FILE)
@face_model_options
def embed(source: Path, out: Path, model_choice: ModelChoice) -> None:
    """Write the embeddings of photos to a labelled file.

    A folder has one subfolder of photos for each subject; whatever is left out is named.
    A single photo is labelled with its file name. The embeddings are not encrypted.
    """
    from veilmatch.files import Labelled, write_labelled

    if out.suffix.lower() != ".npz" or not out.parent.is_dir():
        raise InvalidArgument(f"the output must be an .npz file in an existing folder, not {out}")
    if source.is_dir():
        labelled = load_labelled(source, model_choice, reading={})
    else:
        model = model_choice.load()
        labelled = Labelled([source.stem], model.embed(source)[None], model.pin)
    write_labelled(out, labelled)
    counts = f"photos: {len(labelled.subjects)}, subjects: {len(set(labelled.subjects))}"
    click.echo(f"Wrote {out} ({counts}) with the model {labelled.model}")
