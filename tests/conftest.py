import fcntl
import os
import secrets
from contextlib import contextmanager, nullcontext
from pathlib import Path

import psycopg
import pytest
from hypothesis import settings

from talkproof.config import get_runtime_settings
from talkproof.models.catalog import SAMPLE_CLIP
from tests.helpers import SHARED, require_resource

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

# There is one test process per core, on which idle BLAS threads would spin.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


@contextmanager
def lock_cpu(*, exclusive):
    with Path(__file__).open() as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A browser records in real time, and would drop frames if another test ran beside it."""
    with nullcontext() if item.get_closest_marker("browser") else lock_cpu(exclusive=False):
        return (yield)


@pytest.fixture(autouse=True)
def isolate_settings(tmp_path, monkeypatch):
    """No test may use the store or the settings of the user who runs it."""
    for name in set(os.environ) - {"TALKPROOF_MODELS"}:
        if name.startswith("TALKPROOF_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TALKPROOF_HOME", str(tmp_path / "home"))
    get_runtime_settings.cache_clear()
    yield
    get_runtime_settings.cache_clear()


@pytest.fixture
def postgres_url():
    require_resource(os.environ.get("PGHOST"), "PostgreSQL: run `pg_virtualenv pytest`")
    name = f"talkproof_test_{secrets.token_hex(6)}"
    with psycopg.connect(autocommit=True) as server:
        # SQL_ASCII is the default encoding of a server with no locale, and the hardest case.
        server.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'")
        yield f"postgresql:///{name}"
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def shared():
    require_resource(SHARED.is_dir(), "the recordings in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def grid(shared):
    return shared / "corpus" / "grid"


@pytest.fixture(scope="session")
def sample():
    return SAMPLE_CLIP.fetch_file()
