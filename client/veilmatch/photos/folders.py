"""Labelled folders: one subfolder of photos for each subject."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from veilmatch.files import Labelled
from veilmatch.photos.errors import InvalidPhoto
from veilmatch.photos.model import FaceModel
from veilmatch.photos.samples import is_photo
from veilmatch.photos.weights import FilePath
from veilmatch_core.errors import InvalidArgument, InvalidFile
from veilmatch_core.names import checked_name

OnError = Callable[[Path, InvalidArgument], None]
Progress = Callable[[int, int], None]
T = TypeVar("T")


def labelled_photos(folder: FilePath) -> list[Path]:
    """The photos at any depth, in order of name. Hidden files and folders are left out."""
    root = Path(folder)
    if not root.is_dir():
        raise InvalidFile(f"{root} is not a folder")
    # Subfolders are walked one by one, so that a subject's folder may be a link.
    found = (path for entry in root.iterdir() for path in (entry, *entry.rglob("*")))
    photos = sorted(
        path
        for path in found
        if is_photo(path)
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(root).parts)
    )
    if all(photo.parent == root for photo in photos):
        raise InvalidFile(
            f"{root} has no subfolder with photos; make one for each subject, as in ada/1.jpg"
        )
    return photos


def map_photos(
    folder: FilePath,
    work: Callable[[Path], T],
    on_error: OnError | None = None,
    progress: Progress | None = None,
) -> Iterator[tuple[str, T]]:
    """Each photo's subject with `work(photo)`. The callbacks are those of `embed_folder`."""
    photos = labelled_photos(folder)
    for done, photo in enumerate(photos, 1):
        subject, *rest = photo.relative_to(folder).parts
        try:
            if not rest:
                raise InvalidPhoto("the photo has no subject; move it into a subject's subfolder")
            result = checked_name(subject), work(photo)
        except InvalidArgument as error:
            (on_error or _warn)(photo, error)
        else:
            yield result
        if progress:
            progress(done, len(photos))


def embed_folder(
    folder: FilePath,
    model: FaceModel,
    on_error: OnError | None = None,
    progress: Progress | None = None,
) -> Labelled:
    """The embeddings of a labelled folder, marked with the model's pin.

    A bad photo goes to `on_error(path, error)`, by default as a warning, and the rest goes on.
    `progress(done, total)` follows every photo. Raises InvalidFile if none could be used.
    """
    rows = list(map_photos(folder, model.embed, on_error, progress))
    if not rows:
        raise InvalidFile(f"none of the photos in {folder} could be used")
    subjects, embeddings = zip(*rows, strict=True)
    return Labelled(list(subjects), np.stack(embeddings), model.pin)


def _warn(photo: Path, error: InvalidArgument) -> None:
    warnings.warn(f"skipped {photo}: {error}", stacklevel=4)
