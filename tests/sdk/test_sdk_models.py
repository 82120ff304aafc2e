"""Model pins, calibrations and photos."""

import numpy as np
import pytest
from PIL import Image

import veilmatch as vm
from support import SCHEMES, again, new_gallery, people
from veilmatch.photos import DamagedPhoto, NoFace
from veilmatch_bench.accuracy import calibrate

FACES = people(300)


@pytest.fixture(autouse=True)
def no_download(monkeypatch, tmp_path):
    for name in ("MODEL", "DETECTOR", "RECOGNISER"):
        monkeypatch.delenv(f"VEILMATCH_{name}", raising=False)
    monkeypatch.setenv("VEILMATCH_MODELS", str(tmp_path))


@pytest.fixture
def photo(faces, monkeypatch):
    monkeypatch.setenv("VEILMATCH_MODELS", str(faces / "models"))
    return lambda subject, number: faces / "orl" / f"s{subject:02}" / f"{number:02}.png"


@pytest.fixture
def labelled(tmp_path):
    def save(model):
        np.savez(path := tmp_path / f"{model}.npz", embeddings=FACES[:1], model=model)
        return path

    return save


@pytest.fixture(scope="module")
def calibrated():
    return calibrate(FACES, range(300), model="ours")


def test_the_first_labelled_enrolment_pins_a_gallery(client, labelled):
    gallery = new_gallery(client)
    gallery.enrol("ada", FACES[0])
    assert gallery.verify("ada", labelled("theirs")) and gallery.info().model is None
    gallery.enrol("ada", labelled("ours"))
    assert gallery.info().model == client.gallery(gallery.name).model == "ours"
    other = labelled("theirs")
    for call in (
        lambda: gallery.verify("ada", other),
        lambda: gallery.identify(other),
        lambda: gallery.enrol("bob", other),
        lambda: gallery.enrol_many(["bob"], [other]),
        lambda: gallery.enrol_many(range(8), FACES[:8], model="theirs"),
    ):
        with pytest.raises(vm.WrongModel, match=r"ours.*theirs"):
            call()
    assert gallery.verify("ada", FACES[0]) and gallery.subjects() == ["ada"]


def test_a_batch_is_from_one_model(client, labelled):
    gallery = new_gallery(client)
    with pytest.raises(vm.WrongModel, match="face 2"):
        gallery.enrol_many(["a", "b"], [labelled("ours"), labelled("theirs")])
    with pytest.raises(vm.WrongModel, match="face 1"):
        gallery.enrol_many(["a"], [labelled("theirs")], model="ours")
    assert gallery.info().model is None


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_calibrated_gallery(client, calibrated, scheme):
    created = client.create_gallery(f"calibrated {scheme}", scheme, calibration=calibrated)
    info = created.info()
    assert (info.model, info.fmr, info.fpir, info.threshold) == ("ours", 1e-4, 1e-3, None)
    created.enrol_many(range(20), FACES[:20])
    gallery, faint = client.gallery(created.name), again(FACES[3], 0.27)
    assert gallery.verify(3, faint) and not gallery.verify(3, FACES[4])
    assert gallery.identify(again(FACES[19])) == ["19"] and gallery.identify(FACES[99]) == []
    assert gallery.update(fmr=1e-12).fmr == 1e-12
    assert not gallery.verify(3, faint)
    for rate in (0.99e-12, 0.51):
        with pytest.raises(vm.InvalidArgument, match="fmr"):
            gallery.update(fmr=rate)


def test_a_calibration_as_an_object_or_a_file(client, calibrated, tmp_path):
    (path := tmp_path / "calibration.json").write_text(calibrated.calibration.to_json())
    unset = {"threshold": None, "identify_threshold": None}
    for form in (calibrated.calibration, path, str(path)):
        assert new_gallery(client, calibration=form, **unset).info().fmr == 1e-4
    with pytest.raises(vm.WrongDimension):
        new_gallery(client, dim=128, calibration=path)
    with pytest.raises(vm.WrongModel):
        new_gallery(client, model="theirs", calibration=path)
    path.write_text(path.read_text().ljust((1 << 20) + 1))
    with pytest.raises(vm.LimitExceeded):
        new_gallery(client, calibration=path)


def test_every_form_of_a_photo(client, photo):
    gallery = client.create_gallery("photos", model="edgeface-xs")
    gallery.enrol("ada", photo(1, 1))
    with Image.open(probe := photo(1, 3)) as image:
        for form in (probe, str(probe), probe.read_bytes(), image, np.asarray(image)):
            assert gallery.verify("ada", form)
    assert not gallery.verify("ada", photo(2, 1))
    assert gallery.identify(probe) == ["ada"]
    with pytest.raises(NoFace):
        gallery.verify("ada", np.zeros((200, 200, 3), np.uint8))


def test_bad_photos_in_a_batch_are_reported_and_the_rest_goes_on(client, photo, tmp_path):
    gallery = new_gallery(client, model="edgeface-xs")
    batch = [photo(1, 1), b"not a photo", np.zeros((99, 99, 3), np.uint8), tmp_path / "absent.jpg"]
    with pytest.raises(vm.InvalidEmbedding, match=r"embedding 5\b"):
        gallery.enrol_many([*"abcde"], [*batch, np.zeros(512)])
    report = gallery.enrol_many([*"abcde"], [*batch, photo(2, 1)])
    assert (report.enrolled, report.skipped, [*report.rejected]) == (2, 0, [1, 2, 3])
    assert [type(report.rejected[i]) for i in (1, 2)] == [DamagedPhoto, NoFace]
    assert gallery.identify(photo(2, 2)) == ["e"]


def test_a_gallery_embeds_with_the_model_that_it_was_created_with(client, photo, monkeypatch):
    model = vm.FaceModel.load("edgeface-xs")
    monkeypatch.setenv("VEILMATCH_MODELS", str(photo(1, 1).parent))
    gallery = new_gallery(client, model=model)
    gallery.enrol("ada", photo(1, 1))
    assert gallery.verify("ada", photo(1, 3))


def test_a_photo_from_another_model_of_the_same_dimension_is_refused(deployment, photo):
    with vm.Client.from_config(deployment.admin, face_model="edgeface-xs") as client:
        with pytest.raises(vm.WrongModel, match="auraface"):
            new_gallery(client, model="auraface").enrol("ada", photo(1, 1))
        unpinned = new_gallery(client)
        unpinned.enrol("ada", photo(1, 1))
        assert unpinned.info().model.startswith("edgeface-xs/512@sha256:")


def test_a_photo_without_a_model_says_how_to_get_one(client):
    with pytest.raises(vm.ConfigError, match="VEILMATCH_RECOGNISER"):
        new_gallery(client).enrol("ada", b"a photo")
    with pytest.raises(vm.WrongModel, match="pass embeddings"):
        new_gallery(client, model="ours").enrol("ada", b"a photo")
