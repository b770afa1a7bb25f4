"""Argument parsing, table output and a loopback server, shared by the benchmarks."""

import argparse
import multiprocessing
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import httpx
import uvicorn

from talkproof import Grammar, Verifier
from talkproof.challenge.phrase_verification import Prompt
from talkproof.config import load_settings
from talkproof.media.recording import Source
from talkproof.pipeline.scoring import PipelineConfig, PipelineOutput, run_pipeline
from talkproof.service.app import create_app
from talkproof.service.settings import Settings

GRID_GRAMMAR_PATH = Path(__file__).with_name("grid.txt")
GRID_GRAMMAR = Grammar.read(GRID_GRAMMAR_PATH)


def parse_manifest_path() -> Path:
    """Parse a command line whose only argument is the manifest."""
    parser = argparse.ArgumentParser()
    parser.add_argument("manifest", type=Path)
    return parser.parse_args().manifest


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print(flush=True)


def run_verification_pipeline(source: Source, prompt: Prompt | None = None) -> PipelineOutput:
    """Score `source` with the policy of `verify`, but against no templates."""
    return run_pipeline(source, PipelineConfig.for_verification(load_settings()), prompt)


def _run_server(
    listener: socket.socket, home: str, database_url: str | None, prompt: str, settings: Settings
) -> None:
    with Verifier(
        home,
        database_url=database_url,
        matchers="builtin",
        grammar=GRID_GRAMMAR,
        prompt_source=lambda: prompt,
    ) as verifier:
        app = create_app(verifier, settings)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


@contextmanager
def start_replica(
    home: str, prompt: str, database_url: str | None = None, **settings: object
) -> Iterator[tuple[str, int]]:
    """Start a loopback server that always issues `prompt`.

    Yields:
        The server's URL and its process id.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        arguments = listener, home, database_url, prompt, Settings(**settings)
        process = multiprocessing.get_context("spawn").Process(target=_run_server, args=arguments)
        process.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            httpx.get(f"{url}/healthz", timeout=60).raise_for_status()
            yield url, process.pid
        finally:
            process.terminate()
            process.join()
