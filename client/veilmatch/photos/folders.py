"""Labelled folders: one subfolder of photos for each subject."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from veilmatch.files import Labelled
from veilmatch.photos.errors import InvalidPhoto
from veilmatch.photos.model import FaceModel
from veilmatch.photos.samples import is_photo
from veilmatch.photos.threads import started_ahead
from veilmatch.photos.weights import FilePath
from veilmatch_core.errors import InvalidArgument, InvalidFile
from veilmatch_core.names import checked_name

OnError = Callable[[Path, InvalidArgument], None]
Progress = Callable[[int, int], None]
T = TypeVar("T")

# What operating systems, archivers and network drives put among a user's folders, in lower case.
_SYSTEM_FOLDERS = {
    "#recycle",
    "#snapshot",
    "$recycle.bin",
    "@eadir",
    "@recently-snapshot",
    "@recycle",
    "__macosx",
    "lost+found",
    "recycler",
    "system volume information",
}
# Cosines between two groups of one subject's photos. Nearly all strangers score under the first,
# but so do about 1% of the pairs of one person's news photos.
_UNLIKE, _CLEARLY_DIFFERENT = 0.25, 0.15
_MOST_UNLIKE_SUBJECTS = 0.1  # As a share of all. More than this is no chance, but a wrong layout.


class _Split(NamedTuple):
    """A subject's photos in two groups: one photo of each, and their mean cosine across."""

    one: Path
    other: Path
    cosine: float


def labelled_photos(folder: FilePath, on_error: OnError | None = None) -> list[Path]:
    """The photos at any depth, in order of name. All else in the folder goes to `on_error`."""
    root = Path(folder)
    if not root.is_dir():
        raise InvalidFile(f"{root} is not a folder")
    photos = list(_walk(root, on_error or (lambda path, error: None), is_root=True))
    if all(photo.parent == root for photo in photos):
        raise InvalidFile(
            f"{root} has no subfolder with photos; make one for each subject, as in ada/1.jpg"
        )
    return photos


def photos_in(folder: Path, on_error: OnError) -> list[Path]:
    """Returns the photos at any depth, whatever the layout. All else goes to `on_error`."""
    if not (photos := list(_walk(folder, on_error, is_root=True))):
        raise InvalidFile(f"{folder} holds no photo")
    return photos


def _walk(folder: Path, left_out: OnError, *, is_root: bool = False) -> Iterator[Path]:
    """A subject's folder may be a link. Deeper links to folders could form a loop."""
    try:
        entries = [(path, path.is_dir()) for path in sorted(folder.iterdir())]
    except OSError as error:
        left_out(folder, InvalidFile(f"the folder cannot be read: {error.strerror}"))
        return
    if not entries:
        left_out(folder, InvalidFile("the folder is empty"))
    for path, is_folder in entries:
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_FOLDERS:
            left_out(path, InvalidFile("it is hidden, or belongs to the system"))
        elif is_folder and path.is_symlink() and not is_root:
            left_out(path, InvalidFile("a link to a folder is followed only as a subject's folder"))
        elif is_folder:
            yield from _walk(path, left_out)
        elif is_photo(path):
            yield path
        else:
            left_out(path, InvalidFile("it is not a photo in a supported format"))


def map_photos(
    folder: FilePath,
    work: Callable[[Path], T],
    on_error: OnError,
    progress: Progress | None = None,
) -> Iterator[tuple[str, Path, T]]:
    """Each photo's subject, its path and `work(photo)`, which runs on several threads.

    The callbacks are as in `embed_folder`, and run on the caller's thread in the photos' order.
    """

    def labelled(photo: Path) -> tuple[str, Path, T]:
        subject, *rest = photo.relative_to(folder).parts
        if not rest:
            raise InvalidPhoto("the photo has no subject; move it into a subject's subfolder")
        return checked_name(subject.strip()), photo, work(photo)

    photos = labelled_photos(folder, on_error)
    futures = started_ahead(labelled, photos)
    for done, (photo, future) in enumerate(zip(photos, futures, strict=True), 1):
        try:
            result = future.result()
        except InvalidArgument as error:
            on_error(photo, error)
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

    Whatever is left out goes to `on_error(path, error)`, by default as a warning, and the rest goes
    on. `progress(done, total)` follows every photo. Raises InvalidFile if no photo could be used,
    or if the subfolders do not hold one person each.
    """
    on_error = on_error or _warn
    rows = list(map_photos(folder, model.embed, on_error, progress))
    if not rows:
        raise InvalidFile(f"none of the photos in {folder} could be used")
    mixed = _mixed_subjects(rows)
    for subject, photo, _ in rows:
        if subject in mixed:
            on_error(photo, InvalidPhoto(_different_people(subject, mixed[subject])))
    kept = [(subject, embedding) for subject, _, embedding in rows if subject not in mixed]
    subjects, embeddings = zip(*kept, strict=True)
    return Labelled(list(subjects), np.stack(embeddings), model.pin)


def _mixed_subjects(rows: list[tuple[str, Path, NDArray[np.float32]]]) -> dict[str, _Split]:
    """The few subjects that hold different people. Raises InvalidFile if they are not few."""
    by_subject = defaultdict[str, dict[Path, NDArray[np.float32]]](dict)
    for subject, photo, embedding in rows:
        by_subject[subject][photo] = embedding
    splits = {subject: _split(own) for subject, own in by_subject.items()}
    unlike = [subject for subject, split in splits.items() if split.cosine < _UNLIKE]
    if len(unlike) > _MOST_UNLIKE_SUBJECTS * len(splits):
        raise InvalidFile(
            f"{_different_people(unlike[0], splits[unlike[0]])}, and name the folder that holds "
            "those subfolders directly"
        )
    return {name: splits[name] for name in unlike if splits[name].cosine < _CLEARLY_DIFFERENT}


def _split(embeddings: dict[Path, NDArray[np.float32]]) -> _Split:
    """Groups the photos around the least typical one, and around the one least like that."""
    photos, units = list(embeddings), np.stack(list(embeddings.values()))
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    one = np.argmin(units @ units.mean(axis=0))
    other = np.argmin(units @ units[one])
    with_one = units @ (units[one] - units[other]) > 0
    if with_one.all() or not with_one.any():  # There is one photo, or copies of one.
        return _Split(photos[one], photos[other], 1)
    cosine = units[with_one].mean(axis=0) @ units[~with_one].mean(axis=0)
    return _Split(photos[one], photos[other], float(cosine))


def _different_people(subject: str, split: _Split) -> str:
    return (
        f"the photos of subject {subject!r} show different people, as {split.one} and "
        f"{split.other} do; give each person a subfolder of their own"
    )


def _warn(path: Path, error: InvalidArgument) -> None:
    warnings.warn(f"skipped {path}: {error}", stacklevel=2)
