"""Forms of photos, on drawn pictures: these need no model."""

import contextlib
import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from photos.forms import FORMS, saved
from veilmatch.photos import DamagedPhoto, InvalidPhoto, PhotoTooLarge, is_photo
from veilmatch.photos.reading import MAX_BYTES, read_picture
from veilmatch_core.errors import LimitExceeded

RAMP = Image.fromarray(np.add.outer(np.arange(64), 3 * np.arange(48)).astype(np.uint8) + 40)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_upright_pixels(form):
    original = RAMP.convert("RGB")
    pixels = read_picture(FORMS[form](original)).pixels
    assert (pixels.shape, pixels.dtype) == ((64, 48, 3), np.uint8)
    assert np.abs(pixels.astype(int) - original).mean() < 3


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF", "HEIF"])
def test_colours_come_in_rgb_order(kind):
    pixels = read_picture(saved(Image.new("RGB", (64, 64), (200, 120, 40)), kind)).pixels
    assert pixels[9, 9].tolist() == pytest.approx([200, 120, 40], abs=4)


def test_what_is_transparent_is_white():
    assert (read_picture(np.zeros((20, 20, 4), np.uint8)).pixels == 255).all()


def test_a_large_photo_is_reduced_and_the_callers_image_is_not():
    data = saved(Image.new("L", (4100, 400)), "JPEG")
    image = Image.open(io.BytesIO(data))
    for photo in (data, image):
        picture = read_picture(photo)
        assert (picture.pixels.shape, picture.reduction) == ((200, 2050, 3), 2)
    assert image.size == (4100, 400)


@pytest.mark.parametrize("size", [(9000, 9000), (12_000, 12_000), (60_000, 60_000), (40_000, 1)])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_bomb_is_refused_from_its_header(size):
    png = saved(RAMP, "PNG")
    header = b"IHDR" + struct.pack(">II", *size) + png[24:29]
    with pytest.raises(PhotoTooLarge, match="80 megapixels"):
        read_picture(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(LimitExceeded):
        read_picture(tmp_path / "huge.jpg")


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "BMP", "HEIF"])
def test_a_file_cut_short_is_damaged(kind):
    data = saved(RAMP, kind)
    with pytest.raises(DamagedPhoto):
        read_picture(data[: len(data) * 2 // 3])


@pytest.mark.parametrize("data", [b"", b"a note", saved(RAMP, "EPS")], ids=["empty", "text", "eps"])
def test_other_data_is_no_photo(data):
    with pytest.raises(DamagedPhoto, match="JPEG, PNG"):
        read_picture(data)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from([saved(RAMP, kind) for kind in ("PNG", "JPEG", "WEBP", "GIF")]), st.data())
def test_a_changed_byte_gives_pixels_or_a_photo_error(original, data):
    changed = bytearray(original)
    changed[data.draw(st.integers(0, len(changed) - 1))] ^= data.draw(st.integers(1, 255))
    with contextlib.suppress(InvalidPhoto):
        assert read_picture(changed).pixels.shape[2] == 3


def test_a_missing_file_and_a_wrong_type_are_named(tmp_path):
    with pytest.raises(InvalidPhoto, match=r"gone\.jpg"):
        read_picture(tmp_path / "gone.jpg")
    with pytest.raises(InvalidPhoto, match=r"float64 \(512,\)"):
        read_picture(np.ones(512))


@pytest.mark.parametrize(
    ("shape", "value", "expected"),
    [
        ((112, 92), np.uint8(1), True),
        ((112, 92, 1), np.uint16(1), True),
        ((480, 640, 3), 1, True),
        ((8, 8, 4), np.uint8(1), True),
        ((512,), np.uint8(1), False),
        ((1, 512), np.uint8(1), False),
        ((100, 512), np.uint8(1), False),
        ((40, 1, 512), np.uint8(1), False),
        ((400, 512), np.int8(-1), False),
        ((400, 512), 0.5, False),
    ],
)
def test_arrays_of_pixels_are_told_from_embeddings(shape, value, expected):
    assert is_photo(np.full(shape, value)) is expected


def test_other_photos_are_told_by_type_or_suffix(tmp_path):
    assert all(map(is_photo, [b"", RAMP, "IMG_1.HEIC", tmp_path / "a.Jpg"]))
    assert not any(map(is_photo, ["ada.npy", "jpg", [1, 2], None]))
