import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from talkproof import Verifier
from talkproof.pad import registry
from tests.helpers import OWNER
from tests.service.server import EMBED_ORIGIN, run_server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    settings = {"most_upload_bytes": 2**22, "queue_per_worker": 1, "embed_origins": [EMBED_ORIGIN]}
    # The wide window lets a test commit a whole clip at once.
    with run_server(tmp_path_factory.mktemp("home"), commit_window_s=60, **settings) as server:
        yield server


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A customer's site on another origin, and a server with default limits that it may embed."""
    directory = tmp_path_factory.mktemp("site")
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http_server:
        url = f"http://127.0.0.1:{http_server.server_port}"
        threading.Thread(target=http_server.serve_forever, daemon=True).start()
        with run_server(tmp_path_factory.mktemp("home"), embed_origins=[url]) as server:
            yield SimpleNamespace(url=url, directory=directory, server=server)
        http_server.shutdown()


@pytest.fixture(scope="package")
def templates(tmp_path_factory, grid):
    with Verifier(tmp_path_factory.mktemp("enrollment"), matchers="builtin") as verifier:
        verifier.enroll("owner", [grid / clip for clip in OWNER[:5]])
        return verifier.store.people.get_templates("owner")


@pytest.fixture
def ada(server, templates):
    """An enrolled person with no earlier challenges."""
    if server.store.people.find_person("ada"):
        server.store.people.delete_person("ada")
    server.store.people.add_person("ada", templates)
    return "ada"


@pytest.fixture
def register_cue(monkeypatch):
    """Return a context manager that registers a cue for the duration of its block."""

    @contextmanager
    def register_scorer(scorer):
        with monkeypatch.context() as patch:
            patch.setattr(registry, "_SCORERS", list(registry.get_cue_scorers()))
            registry.register_cue_scorer(scorer)
            yield

    return register_scorer
