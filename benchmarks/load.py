"""Load test: 8 clients make 500 verifications on two replicas, and one worker is killed.

Meanwhile other clients keep 50 uploads stalled and 20 slow.

It needs an empty PostgreSQL database: run it under `pg_virtualenv`.
"""

import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.capture_client import CaptureClient, split_recording
from benchmarks.common import GRID_GRAMMAR, parse_manifest_path, start_replica
from benchmarks.timing import time_call
from talkproof import Verifier
from talkproof.evaluation.manifest import read_manifest
from talkproof.workers.pool import WorkerPool

_DATABASE_URL = "postgresql://"
_TRIAL_COUNT, _CLIENT_COUNT = 500, 8
_STALLED_COUNT, _SLOW_COUNT = 50, 20
_SLOW_BYTES_PER_S = 25_000
_MAX_PROMPT_REQUESTS = 20
_TIMEOUT_S = 60
RunTrial = Callable[[int], str]
"""Maps a trial's index to its verdict."""


def is_target_trial(index: int) -> bool:
    return index % 4 != 3


@cache
def get_verifier(home: str) -> Verifier:
    return Verifier(home, database_url=_DATABASE_URL, matchers="builtin", grammar=GRID_GRAMMAR)


def enroll_people(verifier: Verifier, target_clips: list[Path], other_clips: list[Path]) -> None:
    """Enroll one person for each trial and interface, so that no lock-out applies."""
    verifier.enroll("target", target_clips)
    verifier.enroll("other", other_clips)
    people = verifier.store.people
    templates = {True: people.get_templates("target"), False: people.get_templates("other")}
    for index in range(_TRIAL_COUNT):
        for interface in ("python", "http"):
            people.add_person(f"{interface}-{index}", templates[is_target_trial(index)])


def verify_in_python(home: str, prompt: str, recording: bytes, index: int) -> str:
    verifier, person = get_verifier(home), f"python-{index}"
    challenge = verifier.store.challenges.issue_challenge(person, prompt)
    return verifier.verify(person, recording, challenge=challenge.id).verdict


def begin_attempt(
    clients: list[httpx.Client], body: dict[str, object]
) -> tuple[CaptureClient, str]:
    """Return a browser that has a prompt, and its link's id. Like the page, it waits if `busy`."""
    link = clients[0].post("/v1/challenges", json=body).json()
    browser = CaptureClient(clients, link)
    for _ in range(_MAX_PROMPT_REQUESTS):
        if (response := browser.request_prompt()).status_code != 503:
            break
        time.sleep(int(response.headers["Retry-After"]))
    response.raise_for_status()
    return browser, link["id"]


def verify_over_http(clients: list[httpx.Client], chunks: list[bytes], index: int) -> str:
    """Run one capture session, whose requests alternate between the replicas."""
    clients = clients[:: 1 if index % 2 else -1]
    body = {"person": f"http-{index}", "purpose": "verify", "attempts": 1}
    browser, link_id = begin_attempt(clients, body)
    browser.post_recording(chunks).raise_for_status()
    return clients[1].get(f"/v1/challenges/{link_id}").json()["verdict"]


@contextmanager
def hold_uploads(clients: list[httpx.Client], chunks: list[bytes]) -> Iterator[None]:
    """Keep uploads open: each stops after its first chunk, or is slow and never ends."""
    is_done, content = threading.Event(), b"".join(chunks)

    def repeat_upload(index: int) -> None:
        while not is_done.is_set():
            body = {"person": f"slow-{index}", "purpose": "enroll"}
            browser, _ = begin_attempt(clients[:: 1 if index % 2 else -1], body)
            browser.commit_chunks(chunks, is_final=True).raise_for_status()
            with browser.open_socket() as socket:
                if index < _STALLED_COUNT:
                    socket.send(chunks[0])
                    is_done.wait(_TIMEOUT_S / 2)
                    continue
                for start in range(0, len(content), _SLOW_BYTES_PER_S):
                    socket.send(content[start : start + _SLOW_BYTES_PER_S])
                    is_done.wait(1)
                is_done.wait(_TIMEOUT_S / 4)

    with ThreadPoolExecutor(count := _STALLED_COUNT + _SLOW_COUNT) as executor:
        results = executor.map(repeat_upload, range(count))
        try:
            yield
        finally:
            is_done.set()
        list(results)


def measure_memory_mb(pids: list[int]) -> int:
    """Return the total RSS of the processes and their children."""
    processes = [p for root in map(psutil.Process, pids) for p in (root, *root.children())]
    return round(sum(process.memory_info().rss for process in processes) / 1e6)


def measure_python_throughput(run_trial: RunTrial) -> float:
    """Return the trials per second on two worker processes, after a warm-up."""
    with WorkerPool(2, int) as pool:
        list(pool.map_unordered(run_trial, range(4), _TIMEOUT_S))
        trials = range(_TRIAL_COUNT)
        elapsed_s = time_call(lambda: list(pool.map_unordered(run_trial, trials, _TIMEOUT_S)))
    return _TRIAL_COUNT / elapsed_s


def run_http_load(run_trial: RunTrial, pids: list[int]) -> tuple[list[str], list[int], float]:
    """Return the verdicts, the memory in MB after every 100 trials, and the trials per second."""
    verdicts, memory_mb, start_s = [], [], time.perf_counter()
    with ThreadPoolExecutor(_CLIENT_COUNT) as executor:
        for verdict in executor.map(run_trial, range(_TRIAL_COUNT)):
            verdicts.append(verdict)
            if len(verdicts) % 100 == 0:
                memory_mb.append(measure_memory_mb(pids))
            if len(verdicts) == _TRIAL_COUNT // 2:
                psutil.Process(pids[0]).children()[-1].kill()
    return verdicts, memory_mb, _TRIAL_COUNT / (time.perf_counter() - start_s)


def measure_latency_ratio(run_python_trial: RunTrial, run_http_trial: RunTrial) -> float:
    """Return the median ratio of HTTP latency to Python latency, over sequential target trials."""
    ratios = []
    for index in range(0, 4 * 21, 4):
        python_s = time_call(partial(run_python_trial, index))
        ratios.append(time_call(partial(run_http_trial, index)) / python_s)
    return float(np.median(ratios))


def main() -> None:
    clips = read_manifest(parse_manifest_path())
    probe, *enrolled = [c for c in clips if c.speaker == "grid-s4" and c.path.suffix == ".mp4"][1:8]
    prompt, recording = " ".join(probe.words), probe.path.read_bytes()
    chunks = split_recording(recording)
    with tempfile.TemporaryDirectory() as home:
        verifier = get_verifier(home)
        other_clips = [clip.path for clip in clips if clip.speaker == "grid-s29"]
        enroll_people(verifier, [clip.path for clip in enrolled], other_clips)
        run_python_trial = partial(verify_in_python, home, prompt, recording)
        python_rate = measure_python_throughput(run_python_trial)

        headers = {"Authorization": f"Bearer {verifier.store.api_keys.create_key()}"}
        with (
            start_replica(home, prompt, _DATABASE_URL, workers=1) as first,
            start_replica(home, prompt, _DATABASE_URL, workers=1) as second,
        ):
            urls, pids = zip(first, second, strict=True)
            clients = [httpx.Client(base_url=u, headers=headers, timeout=_TIMEOUT_S) for u in urls]
            run_http_trial = partial(verify_over_http, clients, chunks)
            with hold_uploads(clients, chunks):
                verdicts, memory_mb, http_rate = run_http_load(run_http_trial, list(pids))
            entries = verifier.store.audit.list_entries()
            latency_ratio = measure_latency_ratio(run_python_trial, run_http_trial)

    error_count = sum(
        verdict != "inconclusive" and (verdict == "accept") != is_target_trial(index)
        for index, verdict in enumerate(verdicts)
    )
    logged_count = sum(e.action == "verify" and e.person.startswith("http") for e in entries)
    print(f"verdicts: {dict(Counter(verdicts))}, of which wrong: {error_count}")
    print(f"in the audit log: {logged_count} of {_TRIAL_COUNT}")
    print(f"memory of both replicas after every 100 trials, in MB: {memory_mb}")
    print(f"throughput: {http_rate:.1f}/s, {http_rate / python_rate:.0%} of the Python API's")
    print(f"latency of a whole session: {latency_ratio:.2f} times the Python API's")


if __name__ == "__main__":
    main()
