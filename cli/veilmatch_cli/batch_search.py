"""`identify --each`: an answer for each row of a file or photo in a folder, printed as it comes."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path

import click

from veilmatch import Gallery, Identification
from veilmatch.files import SUFFIXES, read_probes
from veilmatch.photos.folders import photos_in
from veilmatch.samples import Embeddings
from veilmatch_cli.inputs import FileOptions, report_bad_photo
from veilmatch_cli.output import EXIT_ERROR, EXIT_NO_MATCH


def identify_each(
    gallery: Gallery, source: Path, reading: FileOptions, top: int, as_json: bool
) -> int:
    """Prints every answer, and returns the exit code. One unusable face makes that an error."""
    places: Iterable[int | str]
    if source.is_dir() or source.suffix.lower() not in SUFFIXES:
        photos = photos_in(source, report_bad_photo) if source.is_dir() else [source]
        kind, places = "photo", map(click.format_filename, photos)
        found = gallery.identify_each(photos, top)
    else:
        saved = read_probes(source, gallery.dim, **reading)
        kind, places = "row", itertools.count(1)
        found = gallery.identify_each(Embeddings(saved.embeddings, saved.model), top)
    any_match = any_error = False
    for number, (place, answer) in enumerate(zip(places, found, strict=False)):
        if as_json:  # It is one document, which a failure leaves unfinished.
            before = ",\n" if number else '{"results": [\n'
            click.echo(f"{before}  {_json_entry(kind, place, answer)}", nl=False)
        elif not answer.error:
            click.echo("\t".join([str(place), *answer]))
        if answer.error:
            click.echo(f"Skipped {kind} {place!r}: {answer.error}", err=True)
        any_match, any_error = any_match or bool(answer), any_error or bool(answer.error)
    if as_json:
        click.echo("\n]}")
    return EXIT_ERROR if any_error else 0 if any_match else EXIT_NO_MATCH


def _json_entry(kind: str, place: int | str, answer: Identification) -> str:
    """Returns the answer for the row with this number, or for the photo with this path."""
    entry: dict[str, object] = {kind: place, "subjects": answer}
    if answer.error:
        entry |= {"error": type(answer.error).__name__, "message": str(answer.error)}
    return json.dumps(entry, ensure_ascii=False)
