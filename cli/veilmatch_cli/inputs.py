"""What commands read: a face model, a file's columns, and labelled files or folders."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilmatch_cli.connecting import FILE
from veilmatch_cli.output import progress_bar
from veilmatch_core.errors import InvalidArgument

if TYPE_CHECKING:
    from veilmatch.files import Labelled
    from veilmatch.photos import FaceModel

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

FileOptions = Mapping[str, str | None]
"""How to read a file, as keyword arguments of `read_labelled` or `read_embeddings`."""


@dataclass(frozen=True)
class ModelChoice:
    model: str | None = None
    detector: Path | None = None
    recogniser: Path | None = None

    def load(self) -> "FaceModel":
        from veilmatch.photos import FaceModel

        return FaceModel.load(self.model, detector=self.detector, recogniser=self.recogniser)

    def for_pin(self, pin: str | None) -> "ModelChoice":
        """This choice, with a gallery's model unless another was named."""
        return replace(self, model=self.model or pin)


def _gathered(keyword: str, gather: Callable[..., object], **options: Decorator) -> Decorator:
    """Adds options to a command, and passes it `gather` of their values under one keyword."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def gathering(*args: Any, **kwargs: Any) -> Any:
            kwargs[keyword] = gather(**{name: kwargs.pop(name) for name in options})
            return command(*args, **kwargs)

        for add in reversed(options.values()):
            add(gathering)
        return gathering

    return decorate


def _model_option(name: str, metavar: str, text: str, kind: click.Path | None = None) -> Decorator:
    return click.option(
        f"--{name}",
        type=kind,
        metavar=metavar,
        envvar=f"VEILMATCH_{name.upper()}",
        show_envvar=True,
        help=text,
    )


face_model_options = _gathered(
    "model_choice",
    ModelChoice,
    model=_model_option(
        "model", "NAME", "Face model: auraface (default), arcface, facenet or sface."
    ),
    detector=_model_option("detector", "F.onnx", "Your own copy of the YuNet detector.", FILE),
    recogniser=_model_option(
        "recogniser", "F.onnx", "Your own recogniser; alone, an ArcFace-style one.", FILE
    ),
)


class FaceFile(click.Path):
    """An existing file. click would quote a photo or an embedding that was pasted in its place."""

    def __init__(self, dir_okay: bool = False) -> None:
        super().__init__(exists=True, dir_okay=dir_okay, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from veilmatch.photos.samples import checked_path

        return super().convert(checked_path(value), param, ctx)


_FILE_OPTIONS = {
    name: click.option(f"--{name}", metavar=metavar, help=text)
    for name, metavar, text in (
        ("subject", "COLUMN", "The column or key of the subject ids, if several could be."),
        ("embedding", "COLUMN", "The column or key of the embeddings, or the first of a series."),
        ("group", "COLUMN", "Set the thresholds for the worst-served group in this column."),
        ("encoding", "NAME", "The encoding of a text file that is not UTF-8, such as cp1252."),
    )
}


def file_options(*names: str) -> Decorator:
    """Adds these options for reading a file, and passes them on as `reading`."""
    return _gathered("reading", dict, **{name: _FILE_OPTIONS[name] for name in names})


labelled_file_options = file_options("subject", "embedding", "encoding")
face_file_options = file_options("embedding", "encoding")


def report_bad_photo(photo: Path, error: Exception) -> None:
    click.echo(f"Skipped {click.format_filename(photo)!r}: {error}", err=True)


def load_labelled(path: Path | str, model_choice: ModelChoice, reading: FileOptions) -> "Labelled":
    """A labelled file, or a labelled folder with progress and all that is left out on stderr."""
    from veilmatch.files import read_labelled
    from veilmatch.photos.folders import embed_folder, labelled_photos

    options = {name: value for name, value in reading.items() if value}
    if not Path(path).is_dir():
        return read_labelled(path, **options)
    if options:
        raise InvalidArgument(f"--{next(iter(options))} is for a file, and {path} is a folder")
    labelled_photos(path)  # A wrong folder is refused before any model is downloaded.
    model = model_choice.load()
    with progress_bar("Embedding photos") as progress:
        return embed_folder(path, model, report_bad_photo, progress)
