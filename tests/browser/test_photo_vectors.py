"""The vectors that the JavaScript is tested against are what Python gives today."""

import json

import pytest

from browser.make_photo_vectors import PATH, make, unpacked


def assert_alike(made, stored):
    if isinstance(stored, dict) and "deflated" in stored:  # Builds of OpenCV round differently.
        assert unpacked(made).tolist() == pytest.approx(unpacked(stored).tolist(), abs=2)
    elif isinstance(stored, dict):
        assert list(made) == list(stored)
        assert_alike(list(made.values()), list(stored.values()))
    elif isinstance(stored, list):
        for pair in zip(made, stored, strict=True):
            assert_alike(*pair)
    else:
        assert made == pytest.approx(stored, abs=1e-3)


def test_python_gives_the_stored_vectors():
    assert_alike(make(), json.loads(PATH.read_text("utf-8")))
