"""Python agrees with docs/vectors/challenges.json. The tests in client/js do so for JavaScript."""

import json

import pytest

import veilmatch as vm
from interop import make_challenge_vectors as made
from veilmatch import device

VECTORS = json.loads(made.VECTORS.read_text("utf-8"))
AUTHORITY = VECTORS["authserver_authority"]


@pytest.mark.parametrize("case", VECTORS["answered"], ids=lambda case: case["name"])
def test_the_product_computes_the_answer(case):
    assert made.product_answer(case, AUTHORITY).items() <= case.items()


@pytest.mark.parametrize("case", VECTORS["refused"], ids=lambda case: case["name"])
def test_the_product_refuses_the_challenge(case):
    with pytest.raises(getattr(vm, case["error"])):
        device.seal(case["challenge"], made.FACE, action="verify", authority=AUTHORITY)
