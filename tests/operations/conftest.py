import pytest

from support import configure


@pytest.fixture(params=["sqlite", "postgres"])
def site(request, own):
    """A running deployment for one test, on each kind of database."""
    if request.param == "postgres":
        configure(own.folder / "dbserver", database=request.getfixturevalue("postgres_url"))
    own.start()
    return own


@pytest.fixture
def admin(own):
    """The administrator of the test's own deployment."""
    with own.client() as client:
        yield client
