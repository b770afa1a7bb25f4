import pytest

from tests.storage.helpers import create_templates, open_store


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """The home directory and the database URL of a store, on each real database."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    return tmp_path / "home", url


@pytest.fixture
def store(location):
    with open_store(*location) as store:
        store.people.add_person("ada", create_templates(0))
        yield store
