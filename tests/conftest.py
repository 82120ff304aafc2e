import os

# These come before the libraries that read them are imported, here and in every child.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin, on cores that other tests need.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each child would compile the project again.

import gc
import secrets
from pathlib import Path

import numpy as np
import psycopg
import pytest
from hypothesis import settings
from PIL import Image
from sqlalchemy import make_url

from support import ForkedDeployment, running_deployment
from veilmatch.photos import FaceModel

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


# These folders hold the files that take longest. They start first, so all cores end together.
LONG_FIRST = (
    "timing",
    "cluster",
    "browser",
    "operations",
    "protocol",
    "demo",
    "interop",
    "gateway",
)


def pytest_collection_modifyitems(items):
    places = {folder: place for place, folder in enumerate(LONG_FIRST)}
    items.sort(key=lambda item: places.get(item.path.parent.name, len(places)))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Workers take whole files and show no output, so one file, or `-s`, runs without them."""
    paths = {argument.partition("::")[0] for argument in config.args}
    one_file = len(paths) == 1 and paths.pop().endswith(".py")
    return 0 if one_file or config.option.capture == "no" else None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spares the garbage collector from going through all that is imported, again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def faces():
    """The folder of real embeddings, photos and models, which is not part of the project."""
    folder = os.environ.get("VEILMATCH_FACES")
    if not folder:
        pytest.skip("set VEILMATCH_FACES to run the tests on real faces")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def model_files(faces):
    return {
        "detector": faces / "models" / "default" / "face_detection_yunet_2023mar.onnx",
        "recogniser": faces / "models" / "edgeface_xs.onnx",
    }


@pytest.fixture(scope="session")
def model(model_files):
    return FaceModel.load("arcface", **model_files)


@pytest.fixture(scope="session")
def portrait(faces):
    """Gives an ORL photo in RGB, enlarged by `scale`."""

    def read(subject=1, scale=1):
        with Image.open(faces / "orl" / f"s{subject:02}" / "01.png") as image:
            return image.convert("RGB").resize((int(92 * scale), int(112 * scale)))

    return read


@pytest.fixture(scope="session")
def cosine():
    return lambda a, b: np.sum(a * b, -1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


@pytest.fixture(scope="session")
def deployment():
    """Three processes that many tests share. A test that stops or damages one takes `own`."""
    with running_deployment(public_key_clients=True) as running:
        yield running


@pytest.fixture(scope="session")
def client(deployment):
    with deployment.client() as admin:
        yield admin


@pytest.fixture
def postgres_url():
    """An empty database on the server that VEILMATCH_POSTGRES names."""
    if not (server := os.environ.get("VEILMATCH_POSTGRES")):
        pytest.skip("set VEILMATCH_POSTGRES to a superuser's URL to run the tests on PostgreSQL")
    name = f"veilmatch_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    yield make_url(server).set(database=name).render_as_string(hide_password=False)
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def own(tmp_path):
    """A deployment for one test: initialised, and not yet started."""
    deployment = ForkedDeployment(tmp_path / "deploy")
    deployment.init()
    yield deployment
    deployment.stop()
