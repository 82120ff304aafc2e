import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilmatch_core.calibration import Calibration, Tail
from veilmatch_core.errors import InvalidArgument, InvalidFile, LimitExceeded
from veilmatch_core.templates import Standardisation, TemplateKind

FLOAT = TemplateKind.FLOAT
CALIBRATION = Calibration(
    dim=4,
    model="a model",
    standardisation=Standardisation(np.zeros(4), np.full(4, 0.5)),
    tails=dict.fromkeys(TemplateKind, Tail((0.5, 1e-2, 1e-4), (0.0, 0.2, 0.4))),
    subjects=40,
)
VERSION_1 = """{"format": "veilmatch-calibration", "version": 1, "model": "a model", "dim": 4,
 "subjects": 40, "mean": [0, 0, 0, 0], "spread": [0.5, 0.5, 0.5, 0.5], "tails": {
 "float": {"rates": [0.5, 0.01, 0.0001], "similarities": [0, 0.2, 0.4]},
 "integer": {"rates": [0.5, 0.01, 0.0001], "similarities": [0, 0.2, 0.4]},
 "binary": {"rates": [0.5, 0.01, 0.0001], "similarities": [0, 0.2, 0.4]}}}"""


def test_version_1_is_read_and_written():
    assert json.loads(CALIBRATION.to_json()) == json.loads(VERSION_1)
    assert Calibration.from_json(VERSION_1.encode()).to_json() == CALIBRATION.to_json()


def test_thresholds_pass_through_the_points():
    assert CALIBRATION.threshold(FLOAT, 1e-4) == pytest.approx(0.4)
    assert 0.2 < CALIBRATION.threshold(FLOAT, 1e-3) < 0.4
    assert CALIBRATION.search_threshold(FLOAT, 1e-2, 100) == pytest.approx(0.4)
    assert CALIBRATION.search_threshold(FLOAT, 1e-2, 0) == pytest.approx(0.2)


@given(st.floats(1e-12, 0.5), st.integers(1, 10**9))
def test_the_search_threshold_rises_with_the_gallery_and_stays_below_one(fpir, size):
    smaller, larger = (CALIBRATION.search_threshold(FLOAT, fpir, n) for n in (size, 2 * size))
    assert CALIBRATION.threshold(FLOAT, fpir) <= smaller < larger < 1


@pytest.mark.parametrize("rate", [0, -1e-3, 0.6, 1, 1e-13, float("nan"), True, "1e-3", None])
def test_a_rate_out_of_range_is_refused(rate):
    with pytest.raises(InvalidArgument, match="fmr must be a fraction"):
        CALIBRATION.threshold(FLOAT, rate)
    with pytest.raises(InvalidArgument, match="fpir must be a fraction"):
        CALIBRATION.search_threshold(FLOAT, rate, 10)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{", "", "not JSON"),
        ("veilmatch-calibration", "other", "'format'"),
        ('"version": 1', '"version": 2', "version 2"),
        ('"dim": 4', '"dim": 5', "'mean' has 4 values"),
        ('"dim": 4', '"dim": 4.0', "'dim' must be a whole number"),
        ('"subjects": 40,', "", "lacks 'subjects'"),
        ('"subjects": 40,', '"subjects": 40, "fmr": 1,', "unknown field 'fmr'"),
        ('"a model"', "7", "'model' must be text"),
        ("[0, 0, 0, 0]", "[0, NaN, 0, 0]", "values of 'mean'"),
        ("[0, 0, 0, 0]", '[0, "0", 0, 0]', "list of numbers"),
        ("[0.5, 0.5,", "[0, 0.5,", "values of 'spread'"),
        ('"binary"', '"bits"', "lacks 'binary'"),
        ("[0.5, 0.01,", "[0.01, 0.5,", "rates must fall"),
        ("0.0001]", "0]", "rates must fall"),
        ("0.2, 0.4]", "0.2, 1]", "similarities must rise"),
        ("0.2, 0.4]", "0.2]", "a similarity for each"),
    ],
)
def test_a_damaged_file_names_the_cause(old, new, cause):
    with pytest.raises(InvalidFile, match=cause):
        Calibration.from_json(VERSION_1.replace(old, new, 1))


@pytest.mark.parametrize("text", [b"", b"\xff\xfe\x00", b"[" * 100_000, b"null"], ids=len)
def test_other_files_are_refused(text):
    with pytest.raises(InvalidFile):
        Calibration.from_json(text)


def test_a_huge_file_is_refused():
    with pytest.raises(LimitExceeded):
        Calibration.from_json(" " * 2**21)
