"""A real server on loopback, whose prompts the test chooses."""

import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import Process, active_children

import httpx
import uvicorn

from benchmarks.capture_client import CaptureClient, split_recording
from talkproof import Verifier
from talkproof.service.app import create_app
from talkproof.service.settings import Settings
from talkproof.storage.store import Store
from tests.helpers import GRID, get_sentence, wait_until

EMBED_ORIGIN = "https://shop.example"


def get_token(link):
    return link["capture_url"].partition("#")[2]


def create_auth_header(token):
    return {"Authorization": f"Bearer {token}"}


@dataclass
class RunningServer:
    url: str
    key: str
    client: httpx.Client
    store: Store
    next_prompt: list
    worker: Process

    @property
    def port(self):
        return self.client.base_url.port

    def set_prompt(self, clip):
        self.next_prompt[:] = [get_sentence(clip)]

    def create_link(self, person, purpose="verify", **fields):
        body = {"person": person, "purpose": purpose, **fields}
        return self.client.post("/v1/challenges", json=body).raise_for_status().json()

    def redeem_link(self, link):
        return self.client.get(f"/v1/challenges/{link['id']}").json()

    def request_prompt(self, link, clip):
        self.set_prompt(clip)
        return CaptureClient([self.client], link).request_prompt()

    def begin_attempt(self, link, clip):
        """Return a client that holds a new prompt, which is the sentence of `clip`."""
        self.set_prompt(clip)
        (browser := CaptureClient([self.client], link)).request_prompt().raise_for_status()
        return browser

    def submit_attempt(self, link, clip, content=None, **options):
        """Answer the sentence of `clip` with `content`, or else with `clip`."""
        chunks = split_recording(content or clip.read_bytes())
        return self.begin_attempt(link, clip).post_recording(chunks, **options)

    @contextmanager
    def start_request(self, head):
        """Send a request line and headers, but no body."""
        with socket.create_connection(("127.0.0.1", self.port), 20) as connection:
            connection.sendall(f"{head}\r\nHost: localhost\r\n\r\n".encode())
            yield connection


def wait_for_gauge(client, name, value):
    wait_until(lambda: f"talkproof_{name} {value}.0" in client.get("/metrics").text)


@contextmanager
def run_server(home, database_url=None, **settings):
    next_prompt = [GRID.generate_phrase()]
    options = {"matchers": "builtin", "grammar": GRID, "prompt_source": lambda: next_prompt[0]}
    with (
        Verifier(home, database_url=database_url, **options) as verifier,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        app = create_app(verifier, Settings(workers=1, **settings))
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=600))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        key = verifier.store.api_keys.create_key()
        thread = threading.Thread(target=server.run, args=([listener],))
        other_children = set(active_children())
        thread.start()
        try:
            wait_until(lambda: server.started or not thread.is_alive(), timeout_s=120)
            assert server.started
            (worker,) = set(active_children()) - other_children
            with httpx.Client(base_url=url, headers=create_auth_header(key), timeout=120) as client:
                yield RunningServer(url, key, client, verifier.store, next_prompt, worker)
        finally:
            server.should_exit = True
            thread.join()
