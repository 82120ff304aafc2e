import pytest

from parties import Parties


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
