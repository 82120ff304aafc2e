import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def faces():
    """The folder of real embeddings, photos and models, which is not part of the project."""
    folder = os.environ.get("VEILMATCH_FACES")
    if not folder:
        pytest.skip("set VEILMATCH_FACES to run the tests on real faces")
    return Path(folder).resolve()
