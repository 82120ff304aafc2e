import os

import onnx
import pytest

VARIABLES = ("VEILMATCH_MODEL", "VEILMATCH_MODELS", "VEILMATCH_DETECTOR", "VEILMATCH_RECOGNISER")


@pytest.fixture(autouse=True)
def no_chosen_model(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def offline_environment(no_chosen_model, tmp_path):
    """For a child process: an empty cache, and no way to the hub."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    return kept | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}


@pytest.fixture
def echo_network(tmp_path):
    """Makes a recogniser whose embedding is its input, flattened."""

    def make(*shape, name="echo.onnx"):
        path = tmp_path / name
        sizes = ", ".join(map(str, shape))
        text = f"""<ir_version: 8, opset_import: ["" : 13]>
            echo (float[n, {sizes}] x) => (float[n, m] y) {{ y = Flatten(x) }}"""
        onnx.save(onnx.parser.parse_model(text), path)
        return path

    return make
