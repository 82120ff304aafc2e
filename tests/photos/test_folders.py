"""Labelled folders, through the SDK and `veilmatch embed`."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from veilmatch.files import read_labelled
from veilmatch.photos import DamagedPhoto, InvalidPhoto, NoFace, embed_folder
from veilmatch.photos.folders import labelled_photos
from veilmatch.photos.threads import PHOTOS_AT_ONCE, started_ahead
from veilmatch_core.errors import InvalidFile


@pytest.fixture
def folder(tmp_path, portrait):
    root = tmp_path / ".staff"
    for name in ("ada/1.JPG", "ada/2020/2.png", "Zoe\u0308/1.webp", ".trash/1.png", "loose.png"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        portrait().save(root / name)
    for name in ("ada/._1.JPG", "ada/Thumbs.db", "ada/broken.jpg"):
        (root / name).write_text("a note")
    Image.new("L", (99, 99)).save(root / "ada/wall.png")
    return root


@pytest.fixture
def embed(offline_environment, model_files):
    options = [f"--{name}={path}" for name, path in model_files.items()]
    return lambda *arguments: subprocess.run(
        [sys.executable, "-m", "veilmatch_cli", "embed", *arguments, *options],
        env=offline_environment,
        capture_output=True,
        text=True,
    )


def test_bad_photos_are_reported_and_the_rest_goes_on(folder, model):
    errors, steps = {}, []
    labelled = embed_folder(
        folder,
        model,
        on_error=lambda path, error: errors.update({path.name: type(error)}),
        progress=lambda *step: steps.append(step),
    )
    assert labelled.subjects == ["Zo\u00eb", "ada", "ada"]
    assert errors == {
        "broken.jpg": DamagedPhoto,
        "wall.png": NoFace,
        "loose.png": InvalidPhoto,
        **dict.fromkeys([".trash", "._1.JPG", "Thumbs.db"], InvalidFile),
    }
    assert steps == [(done, 6) for done in range(1, 7)]


def test_threads_change_neither_an_embedding_nor_the_order(tmp_path, portrait, model):
    fill(tmp_path, portrait, {f"s{person}/1.png": person for person in range(1, 7)})
    one_by_one = [model.embed(photo) for photo in labelled_photos(tmp_path)]
    assert np.array_equal(embed_folder(tmp_path, model).embeddings, one_by_one)


def test_a_long_list_of_photos_is_read_only_a_little_ahead():
    taken = []
    futures = started_ahead(str, (taken.append(i) or i for i in range(100)))
    assert next(futures).result() == "0" and len(taken) <= PHOTOS_AT_ONCE + 1
    assert [future.result() for future in futures] == list(map(str, range(1, 100)))


def fill(root, portrait, people):
    for name, person in people.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        portrait(person).save(root / name, "JPEG2000" if name.endswith("jp2") else "PNG")


def test_all_that_is_no_subjects_photo_is_named(tmp_path):
    photos = ["#7/1.png", "ada/scan", "bob/1.jp2"]
    junk = ["#recycle/dee/1.png", "__MACOSX/ada/1.png", "bob/@eaDir/1.jp2/THUMB.png"]
    fill(tmp_path, lambda person: Image.new("L", (9, 9)), dict.fromkeys(photos + junk))
    (tmp_path / "ada/cv.pdf").write_text("a note")
    (tmp_path / "ada/loop").symlink_to(tmp_path)
    (tmp_path / "cy").mkdir()
    left_out = []
    found = labelled_photos(tmp_path, lambda path, error: left_out.append(path))
    assert found == [tmp_path / name for name in photos]
    named = ["#recycle", "__MACOSX", "ada/cv.pdf", "ada/loop", "bob/@eaDir", "cy"]
    assert left_out == [tmp_path / name for name in named]


@pytest.mark.parametrize(
    "people",
    [
        {f"staff/{person}/1.png": person for person in range(1, 21)},
        {"staff/1.png": 1, "staff/2.png": 1, "staff/3.png": 2, "cy/1.png": 3},
    ],
    ids=["one level too high", "one stray photo"],
)
def test_a_subject_of_several_people_is_refused(people, tmp_path, portrait, model):
    fill(tmp_path, portrait, people)
    with pytest.raises(InvalidFile, match="subject 'staff' show different people"):
        embed_folder(tmp_path, model)


def test_one_mixed_subject_among_many_is_left_out(tmp_path, portrait, model):
    people = {f"{person}/1.png": person for person in range(5, 20)}
    fill(tmp_path, portrait, people | {"guests/1.png": 1, "guests/2.png": 3})
    left_out = []
    labelled = embed_folder(tmp_path, model, lambda path, error: left_out.append(path.parent.name))
    assert (len(labelled.subjects), left_out) == (15, ["guests", "guests"])


def test_a_folder_without_a_usable_photo_is_refused(tmp_path, model):
    (tmp_path / "ada").mkdir()
    with pytest.raises(InvalidFile, match="no subfolder with photos"):
        embed_folder(tmp_path, model, print)
    (tmp_path / "ada/1.jpg").touch()
    with pytest.warns(UserWarning, match="skipped"), pytest.raises(InvalidFile, match="none of"):
        embed_folder(tmp_path, model)


def test_embed_writes_a_labelled_file_with_the_pin(folder, embed, tmp_path, model):
    result = embed(folder, tmp_path / "out.npz")
    assert (result.returncode, result.stderr.count("Skipped")) == (0, 6)
    labelled = read_labelled(tmp_path / "out.npz")
    assert (labelled.embeddings.shape, labelled.model) == ((3, 512), model.pin)


def test_embed_takes_one_photo_and_fails_on_a_bad_one(folder, embed, tmp_path):
    out = tmp_path / "out.npz"
    result = embed(folder / "ada/wall.png", out)
    assert (result.returncode, out.exists()) == (2, False)
    assert result.stderr.startswith("Error: no face")
    assert embed(folder / "loose.png", out).returncode == 0
    assert read_labelled(out).subjects == ["loose"]
