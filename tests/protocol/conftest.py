import itertools

import pytest

from parties import Parties
from projections import seeded_projections
from veilmatch_core.protocols import admission


@pytest.fixture(scope="module")
def parties(tmp_path_factory):
    running = Parties(tmp_path_factory.mktemp("parties"))
    yield running
    running.close()


@pytest.fixture(scope="module")
def parties_256(tmp_path_factory):
    running = Parties(tmp_path_factory.mktemp("parties"), 256)
    yield running
    running.close()


@pytest.fixture(autouse=True)
def seeded_admission(monkeypatch):
    monkeypatch.setattr(admission, "randomness", seeded_projections(itertools.count()))


@pytest.fixture(params=["sealed", "public-key"])
def both_ways(request, parties, monkeypatch):
    """Runs the test once with each way in which `parties` can protect a client's samples."""
    monkeypatch.setattr(parties, "encryption", request.param)
