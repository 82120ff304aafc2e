"""enrol, import, verify, identify, subjects, erase and unlock."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilmatch_cli.connecting import FILE_OR_FOLDER, with_client
from veilmatch_cli.inputs import (
    FaceFile,
    FileOptions,
    ModelChoice,
    face_file_options,
    face_model_options,
    labelled_file_options,
    load_labelled,
)
from veilmatch_cli.output import EXIT_NO_MATCH, progress_bar, report
from veilmatch_core.errors import DuplicateFace, InvalidArgument, NoMatch

if TYPE_CHECKING:
    from veilmatch import Client, Gallery
    from veilmatch.samples import Embeddings

_LEFT_OUT_SHOWN = 20
FILE = FaceFile()  # It is checked before any model is loaded.
_unique_option = click.option(
    "--unique/--no-unique",
    default=None,
    help="Whether to refuse a face that another subject has. [the gallery's setting]",
)


def _opened(client: "Client", name: str, choice: ModelChoice) -> "Gallery":
    """The gallery, embedding photos with the chosen files under its own model's profile."""
    if choice == ModelChoice():
        return client.gallery(name)
    gallery: Gallery = client.gallery(name, face_model=lambda: choice.for_pin(gallery.model).load())
    return gallery


def _faces_in(
    file: Path, gallery: "Gallery", reading: FileOptions, one_subject: bool = False
) -> "Path | Embeddings":
    """Reads a file of embeddings. A photo is left for the gallery to embed."""
    from veilmatch.files import SUFFIXES, read_embeddings
    from veilmatch.samples import Embeddings

    if file.suffix.lower() not in SUFFIXES:
        return file
    saved = read_embeddings(file, gallery.dim, one_subject=one_subject, **reading)
    return Embeddings(saved.embeddings, saved.model)


def _checked_faces(file: Path, gallery: "Gallery", reading: FileOptions) -> list["Embeddings"]:
    try:
        return gallery.checked(_faces_in(file, gallery, reading, one_subject=True))
    except InvalidArgument as error:
        raise type(error)(error if str(file) in str(error) else f"{file}: {error}") from None


@click.command()
@click.argument("gallery")
@click.argument("subject")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@_unique_option
@click.option("--must-match", is_flag=True, help="Refuse a face that is not this subject's.")
@click.option("--replace", is_flag=True, help="Erase the subject's earlier templates.")
@face_file_options
@face_model_options
@with_client
def enrol(
    client: "Client",
    gallery: str,
    subject: str,
    files: tuple[Path, ...],
    unique: bool | None,
    must_match: bool,
    replace: bool,
    reading: FileOptions,
    model_choice: ModelChoice,
    as_json: bool,
) -> int:
    """Enrol photos or embeddings of one subject. Exit 0: all, 1: a face was refused, 2: error.

    Every file is checked before any is sent. It stops at a face that is refused.
    """
    chosen = _opened(client, gallery, model_choice)
    faces = [(file, face) for file in files for face in _checked_faces(file, chosen, reading)]
    ids: list[str] = []
    refusal: dict[str, object] = {}
    for file, face in faces:
        try:
            first = replace and not ids  # The later faces join the first.
            ids.append(
                chosen.enrol(subject, face, unique=unique, must_match=must_match, replace=first)
            )
        except (DuplicateFace, NoMatch) as error:
            others = error.subjects if isinstance(error, DuplicateFace) else []
            refusal = {"refused": str(file), "error": type(error).__name__, "subjects": others}
            whose = f". It matches {_some_of(list(map(repr, others)))}" if others else ""
            click.echo(f"{file}: {error}{whose}", err=True)
            break
    done = {"gallery": gallery, "subject": subject, "templates": ids}
    report(as_json, done | refusal, "\n".join(ids))
    return EXIT_NO_MATCH if refusal else 0


def _some_of(items: list[str]) -> str:
    """Returns the first few items as a list in a sentence, and how many more there are."""
    more = len(items) - _LEFT_OUT_SHOWN
    return ", ".join(items[:_LEFT_OUT_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


@click.command("import")
@click.argument("gallery")
@click.argument("source", metavar="FILE_OR_FOLDER", type=FILE_OR_FOLDER)
@click.option("--include-erased", is_flag=True, help="Also enrol people who were erased.")
@_unique_option
@labelled_file_options
@face_model_options
@with_client
def import_labelled(
    client: "Client",
    gallery: str,
    source: Path,
    include_erased: bool,
    unique: bool | None,
    reading: FileOptions,
    model_choice: ModelChoice,
    as_json: bool,
) -> None:
    """Enrol a labelled file, or a folder with one subfolder of photos for each subject.

    After an interruption, run it again: it adds no duplicates. People who were erased from the
    gallery are left out, and named. So are the rows of a unique import whose face another subject
    has, in the gallery or in an earlier row.
    """
    chosen = client.gallery(gallery)
    labelled = load_labelled(source, model_choice.for_pin(chosen.model), reading)
    with progress_bar("Importing") as progress:
        done = chosen.enrol_many(
            labelled.subjects,
            labelled.embeddings,
            model=labelled.model,
            progress=progress,
            include_erased=include_erased,
            unique=unique,
        )
    found = len(set(labelled.subjects))
    text = (
        f"Found {found:,} {'subject' if found == 1 else 'subjects'}. "
        f"Enrolled {done.enrolled:,} templates; {done.skipped:,} were there already"
    )
    if done.erased:
        text += (
            f". Left out as erased: {_some_of(list(map(repr, done.erased)))}. "
            "Pass --include-erased to enrol them again"
        )
    duplicates = [
        {"row": i + 1, "subject": labelled.subjects[i], "matches": others}
        for i, others in done.duplicates.items()
    ]
    if duplicates:
        rows = [f"{row['subject']!r} (matches {row['matches']})" for row in duplicates]
        text += f". Left out as duplicates: {_some_of(rows)}"
    counts = {"subjects": found, "enrolled": done.enrolled, "skipped": done.skipped}
    report(as_json, {**counts, "erased": done.erased, "duplicates": duplicates}, text)


@click.command()
@click.argument("gallery")
@click.argument("subject")
@click.argument("file", type=FILE)
@click.option("--audience", help="On a match, print a signed result (a JWT) for this service.")
@click.option("--nonce", help="Copied into the signed result.")
@face_file_options
@face_model_options
@with_client
def verify(
    client: "Client",
    gallery: str,
    subject: str,
    file: Path,
    audience: str | None,
    nonce: str | None,
    reading: FileOptions,
    model_choice: ModelChoice,
    as_json: bool,
) -> int:
    """Verify a photo or an embedding. Exit 0: match, 1: no match, 2: error."""
    chosen = _opened(client, gallery, model_choice)
    probe = _faces_in(file, chosen, reading)
    result = chosen.verify(subject, probe, audience=audience, nonce=nonce)
    if audience is None:
        report(as_json, {"match": result.match}, "match" if result else "no match")
    else:
        report(as_json, {"match": result.match, "token": result.token}, result.token or "")
        if not (result or as_json):
            click.echo("no match", err=True)
    return 0 if result else EXIT_NO_MATCH


@click.command()
@click.argument("gallery")
@click.argument("file", type=FaceFile(dir_okay=True))
@click.option("--each", is_flag=True, help="Answer for each row of a file, or photo in a folder.")
@click.option(
    "--top", default=5, show_default=True, metavar="K", help="At most this many subjects."
)
@face_file_options
@face_model_options
@with_client
def identify(
    client: "Client",
    gallery: str,
    file: Path,
    each: bool,
    top: int,
    reading: FileOptions,
    model_choice: ModelChoice,
    as_json: bool,
) -> int:
    """Print the subjects that match, best first. Exit 0: some, 1: nobody, 2: error."""
    chosen = _opened(client, gallery, model_choice)
    if each:
        from veilmatch_cli.batch_search import identify_each

        return identify_each(chosen, file, reading, top, as_json)
    if file.is_dir():
        raise InvalidArgument(f"{file} is a folder; pass --each to search for each photo in it")
    found = chosen.identify(_faces_in(file, chosen, reading), top)
    report(as_json, {"subjects": found}, "\n".join(found))
    if not (found or as_json):
        click.echo("Nobody matches.", err=True)
    return 0 if found else EXIT_NO_MATCH


@click.command()
@click.argument("gallery")
@click.argument("subject", required=False)
@click.option("--locked/--unlocked", default=None, help="Only the subjects in this state.")
@click.option("--limit", type=int, help="List one page of this many, in a fixed order.")
@click.option("--cursor", help="List the page after the one that gave this.")
@with_client
def subjects(
    client: "Client",
    gallery: str,
    subject: str | None,
    locked: bool | None,
    limit: int | None,
    cursor: str | None,
    as_json: bool,
) -> None:
    """List a gallery's subjects, or the ids of one subject's templates."""
    chosen = client.gallery(gallery)
    if subject is not None:
        if (locked, limit, cursor) != (None, None, None):
            raise click.UsageError("--locked, --limit and --cursor take no SUBJECT")
        ids = chosen.templates(subject)
        report(as_json, {"templates": ids}, "\n".join(ids))
    elif limit is None and cursor is None:
        ids = chosen.subjects(locked=locked)
        report(as_json, {"subjects": ids}, "\n".join(ids))
    else:
        page = chosen.subject_page(cursor, limit=1000 if limit is None else limit, locked=locked)
        report(as_json, page, "\n".join(page.subjects))
        if page.cursor and not as_json:
            click.echo(f"For more, pass --cursor {page.cursor}", err=True)


@click.command()
@click.argument("gallery")
@click.argument("subject")
@click.option("--template", metavar="ID", help="Erase only this template of the subject's.")
@with_client
def erase(
    client: "Client", gallery: str, subject: str, template: str | None, as_json: bool
) -> None:
    """Erase a subject. No backup brings them back."""
    done = client.gallery(gallery).erase(subject, template)
    later = (
        ""
        if done.purged
        else ". They match no more; the server removes their ciphertexts when it can"
    )
    report(as_json, done, f"Templates erased: {done.templates}{later}")


@click.command()
@click.argument("gallery")
@click.argument("subject")
@with_client
def unlock(client: "Client", gallery: str, subject: str, as_json: bool) -> None:
    """Forget a subject's failed verifications."""
    client.gallery(gallery).unlock(subject)
    report(as_json, {"unlocked": subject}, f"Unlocked {subject!r}")
