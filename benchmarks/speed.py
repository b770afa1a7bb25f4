"""Time each interface against decoding alone. Every ratio is a median within one run.

For the peer, SyncNet: pip install torch && pip install --no-deps syncnet-python
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import httpx
import numpy as np

import talkproof
from benchmarks.capture_client import CaptureClient, split_recording
from benchmarks.clips import ClipFormat
from benchmarks.cluster import start_local_cluster
from benchmarks.common import (
    GRID_GRAMMAR_PATH,
    print_table,
    run_verification_pipeline,
    start_replica,
)
from benchmarks.search import benchmark_search
from benchmarks.timing import (
    decode_file,
    format_duration,
    format_ratio,
    is_syncnet_installed,
    measure_peak_memory,
    run_command,
    run_syncnet,
    time_call,
    time_calls,
)
from talkproof.challenge.grammar import DEFAULT_GRAMMAR
from talkproof.challenge.phrase_verification import Prompt, transcribe_response
from talkproof.cli import app
from talkproof.config import get_runtime_settings
from talkproof.evaluation.manifest import Clip, read_manifest, select_split
from talkproof.identity.registry import MatcherConfig
from talkproof.identity.scoring import extract_probe
from talkproof.media.recording import decode_audio, open_recording
from talkproof.pad.motion import MotionScorer
from talkproof.pad.sync.learned import load_learned_measure
from talkproof.pad.synthetic_face import SyntheticFaceScorer
from talkproof.pad.synthetic_voice import SyntheticVoiceScorer
from talkproof.pipeline.preprocessing import preprocess_recording

_SHORT_FORMATS = [
    ClipFormat(360, 3),
    ClipFormat(720, 5, bit_rate=2_500_000),
    ClipFormat(720, 5, 0),
    ClipFormat(1080, 5),
    ClipFormat(1080, 5, 0),
    ClipFormat(2160, 5, 0),
]
_LONG_FORMATS = [ClipFormat(720, 60, 0), ClipFormat(720, 600, 0)]
_LOGIN_FORMATS = [ClipFormat(height, 3) for height in (360, 720, 1080)]
_CAPTURE_FORMAT = ClipFormat(480, 5, bit_rate=1_500_000, is_webm=True)
_ENROLLMENT_PROMPT_COUNT, _BATCH_SIZE = 4, 200
_SINGLE_CORE_SCRIPT = """
import os, pathlib, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import talkproof
for clip in pathlib.Path(sys.argv[1]).iterdir():
    talkproof.check(clip)
"""


@dataclass(frozen=True)
class BenchmarkContext:
    manifest_path: Path
    home: Path
    speech_clip: Path
    """Continuous speech, with no pause."""
    login_clip: Clip
    """One GRID sentence, which the server issues as its prompt."""
    verifier: talkproof.Verifier
    client: httpx.Client


def benchmark_recordings(context: BenchmarkContext) -> None:
    """Time `check` against decoding alone, and every other interface against `check`."""
    check_rows, interface_rows, verifier = [], [], context.verifier
    verifier.enroll("ada", [context.speech_clip])
    for clip_format in _SHORT_FORMATS + _LONG_FORMATS:
        clip, is_long = (
            clip_format.transcode_clip(context.speech_clip),
            clip_format in _LONG_FORMATS,
        )
        enroll_arguments = ["enroll", "bo", clip, "--replace", "--matchers", "builtin"]
        verify_arguments = ["verify", "ada", clip, "--no-prompt"]
        check = partial(talkproof.check, clip)
        interfaces = {
            "check, command": partial(run_command, "check", clip),
            "check, HTTP": partial(
                _post_request, context.client, "/v1/check", content=clip.read_bytes()
            ),
            "enroll": partial(verifier.enroll, "bo", [clip], replace=True),
            "enroll, command": partial(run_command, *enroll_arguments),
            "verify": partial(verifier.verify, "ada", clip, no_prompt=True),
            "verify, command": partial(run_command, *verify_arguments),
        }
        times = time_calls(
            1 if is_long else 7, decode=partial(decode_file, clip), check=check, **interfaces
        )
        syncnet_ratio = ""
        if is_syncnet_installed() and not is_long:
            syncnet = partial(run_syncnet, clip_format.duration_s)
            syncnet_times = time_calls(5, check=check, syncnet=syncnet)
            syncnet_ratio = format_ratio(syncnet_times, "syncnet", "check")
        label = clip_format.format_label(clip)
        durations = [format_duration(times[name]) for name in ("decode", "check")]
        ratios = [format_ratio(times, "check", "decode"), syncnet_ratio]
        check_rows.append([label, *durations, *ratios, measure_peak_memory("check", clip)])
        ratios = [format_ratio(times, name, "check") for name in interfaces]
        interface_rows.append([label, *ratios, measure_peak_memory(*verify_arguments)])
    print_table(["Clip", "Floor", "check", "check / floor", "Peer / check", "Memory"], check_rows)
    print_table(["Clip", *interfaces, "Memory of verify"], interface_rows)


def benchmark_stages(context: BenchmarkContext) -> None:
    """Time each stage of the pipeline on one thread, so that the stages do not overlap."""
    rows = []
    with _limit_to_one_thread():
        for clip_format in _SHORT_FORMATS:
            clip = clip_format.transcode_clip(context.speech_clip)
            times = time_calls(5, **_create_stages(clip))
            times["Tracking"] -= times["Decoding"]
            times["Decoding"] -= times["Audio"]
            rows.append([clip_format.format_label(clip), *map(format_duration, times.values())])
    print_table(["Clip", *times], rows)


@contextmanager
def _limit_to_one_thread() -> Iterator[None]:
    try:
        with mock.patch.dict(os.environ, TALKPROOF_THREADS="1"):
            get_runtime_settings.cache_clear()
            yield
    finally:
        get_runtime_settings.cache_clear()


def _create_stages(clip: Path) -> dict[str, Callable[[], object]]:
    presentation = run_verification_pipeline(clip).presentation
    track, samples = presentation.get_selection().main_speaker.track, presentation.get_samples()
    config, measure = (
        MatcherConfig(talkproof.Matchers.from_choice("builtin")),
        load_learned_measure(),
    )
    prompt = Prompt(DEFAULT_GRAMMAR.generate_phrase(), DEFAULT_GRAMMAR)

    def decode_frames() -> None:
        with open_recording(clip) as recording:
            deque(recording.decode_frames(), maxlen=0)

    return {
        "Audio": partial(decode_audio, clip),
        "Decoding": decode_frames,
        "Tracking": partial(preprocess_recording, clip),
        "sync": partial(measure.compare_streams, track, presentation.speech),
        **{
            scorer.name: partial(scorer.compute_score, presentation)
            for scorer in (MotionScorer(), SyntheticFaceScorer(), SyntheticVoiceScorer())
        },
        "face": partial(extract_probe, "face", config.get_matcher("face"), samples),
        "voice": partial(extract_probe, "voice", config.get_matcher("voice"), samples),
        "prompt": partial(transcribe_response, presentation.speech, prompt),
    }


def benchmark_logins(context: BenchmarkContext) -> None:
    """Time enrollment and verification with a prompt."""
    rows, verifier, prompt = [], context.verifier, " ".join(context.login_clip.words)

    def issue_challenge() -> str:
        return verifier.store.challenges.issue_challenge("cy", prompt).id

    for clip_format in _LOGIN_FORMATS:
        clip = clip_format.transcode_clip(context.login_clip.path)
        run_session = partial(
            _run_capture_session, context.client, split_recording(clip.read_bytes())
        )
        interfaces = {
            "enroll": partial(
                verifier.enroll, "cy", [clip] * _ENROLLMENT_PROMPT_COUNT, replace=True
            ),
            "enroll, HTTP": partial(run_session, "enroll", _ENROLLMENT_PROMPT_COUNT),
            "verify": lambda clip=clip: verifier.verify("cy", clip, challenge=issue_challenge()),
            "verify, command": lambda clip=clip: run_command(
                "verify", "cy", clip, "--challenge", issue_challenge()
            ),
            "verify, HTTP": partial(run_session, "verify", 1),
        }
        times = time_calls(5, check=partial(talkproof.check, clip), **interfaces)
        ratios = [format_ratio(times, name, "check") for name in interfaces]
        rows.append([clip_format.format_label(clip), format_duration(times["check"]), *ratios])
    print_table(["Clip", "check", *interfaces], rows)


def benchmark_languages(context: BenchmarkContext) -> None:
    """Time `verify` with a Polish prompt. The clip's speech is English, which is the slow case."""
    verifier, clip = context.verifier, ClipFormat(720, 5).transcode_clip(context.speech_clip)
    verifier.enroll("ed", [context.speech_clip])
    templates = verifier.store.people.get_templates("ed")

    def issue_challenge() -> str:
        verifier.store.people.add_person("ed", templates, replace=True)  # resets the lock-out
        return verifier.challenge("ed", language="pl").id

    times = time_calls(
        7,
        check=partial(talkproof.check, clip),
        verify=lambda: verifier.verify("ed", clip, challenge=issue_challenge()),
    )
    durations = [format_duration(times[name]) for name in times]
    memory = measure_peak_memory("verify", "ed", clip, "--challenge", issue_challenge())
    print_table(
        ["check", "verify, in Polish", "verify / check", "Memory of verify"],
        [[*durations, format_ratio(times, "verify", "check"), memory]],
    )


def _post_request(client: httpx.Client, path: str, **options: Any) -> dict[str, Any]:
    return client.post(path, **options).raise_for_status().json()


def _run_capture_session(
    client: httpx.Client, chunks: list[bytes], purpose: str, upload_count: int
) -> None:
    body = {"person": "cy", "purpose": purpose, "replace": purpose == "enroll"}
    browser = CaptureClient([client], link := _post_request(client, "/v1/challenges", json=body))
    for _ in range(upload_count):
        browser.request_prompt().raise_for_status()
        browser.post_recording(chunks).raise_for_status()
    result = client.get(f"/v1/challenges/{link['id']}").json()
    assert result["verdict"] in ("enrolled", "accept"), result


def benchmark_capture(context: BenchmarkContext) -> None:
    """Time a streamed login from its last chunk to its verdict, against verifying it whole."""
    verifier, prompt = context.verifier, " ".join(context.login_clip.words)
    clip = _CAPTURE_FORMAT.transcode_clip(context.login_clip.path)
    chunks, rows = split_recording(clip.read_bytes()), []
    verifier.enroll("fay", [clip])
    for _ in range(12):
        link = _post_request(
            context.client, "/v1/challenges", json={"person": "fay", "purpose": "verify"}
        )
        (browser := CaptureClient([context.client], link)).request_prompt()
        reply, delay_s = browser.stream_recording(chunks)
        assert reply["state"]["status"] == "passed", reply
        challenge_id = verifier.store.challenges.issue_challenge("fay", prompt).id
        rows.append(
            (delay_s, time_call(partial(verifier.verify, "fay", clip, challenge=challenge_id)))
        )
    times = dict(zip(("streamed", "whole"), np.array(rows[1:]).T, strict=True))
    cells = [*map(format_duration, times.values()), format_ratio(times, "streamed", "whole")]
    print_table(
        ["Clip", "Last chunk to verdict", "verify, whole", "Ratio"],
        [[_CAPTURE_FORMAT.format_label(clip), *cells]],
    )


def benchmark_batches(context: BenchmarkContext) -> None:
    """Time a directory of clips on one core, on all cores and on a Dask cluster."""
    (directory := context.home / "batch").mkdir()
    for index, clip in enumerate(read_manifest(context.manifest_path)[::2][:_BATCH_SIZE]):
        (directory / f"{index}{clip.path.suffix}").symlink_to(clip.path)
    with start_local_cluster(context.home) as (address, _):
        times = time_calls(
            3,
            one_core=partial(run_command, directory, script=_SINGLE_CORE_SCRIPT),
            all_cores=partial(run_command, "check", directory),
            dask=partial(run_command, "check", directory, "--cluster", address),
        )
    ratios = format_ratio(times, "one_core", "all_cores"), format_ratio(times, "all_cores", "dask")
    print_table(
        ["Clips", "On one core", "Throughput, every core", "Dask / every core"],
        [[_BATCH_SIZE, format_duration(times["one_core"]), *ratios]],
    )


def benchmark_evaluation(context: BenchmarkContext) -> None:
    """Time `evaluate` with a cold and a warm cache. It has no HTTP route."""
    home = context.home
    arguments = ["evaluate", context.manifest_path, "--cache", home / "cache", "--out", home]

    def evaluate_in_process() -> None:
        with redirect_stdout(io.StringIO()):
            app(list(map(str, arguments)), standalone_mode=False)

    times = time_calls(
        1,
        cold=partial(run_command, *arguments),
        warm=partial(run_command, *arguments),
        in_process=evaluate_in_process,
        new_method=partial(run_command, *arguments, "--method", "facesync"),
    )
    clip_count = len(select_split(read_manifest(context.manifest_path), None))
    ratios = [format_ratio(times, name, "cold") for name in list(times)[1:]]
    print_table(
        ["Clips", "evaluate", "Again", "Again, in Python", "With a new method"],
        [[clip_count, format_duration(times["cold"]), *ratios]],
    )


def benchmark_scaling(context: BenchmarkContext) -> None:
    """Measure the startup time, and the scaling with clip duration and gallery size."""
    source, start_python = (
        context.speech_clip,
        partial(subprocess.run, [sys.executable, "-c", "pass"]),
    )
    times = time_calls(21, python=start_python, help=partial(run_command, "--help"))
    print(f"--help takes {format_ratio(times, 'help', 'python')} times the interpreter's startup")
    times = time_calls(
        3,
        short=partial(talkproof.check, ClipFormat(720, 5).transcode_clip(source)),
        long=partial(talkproof.check, ClipFormat(720, 50).transcode_clip(source)),
    )
    print(f"Ten times the duration takes {format_ratio(times, 'long', 'short')} times as long")
    longest = ClipFormat(1080, 895, 0).transcode_clip(source)
    print(f"Checking 15 minutes of 1080p peaks at {measure_peak_memory('check', longest)}")
    context.verifier.enroll("di", [source])
    print(f"Verifying them peaks at {measure_peak_memory('verify', 'di', longest, '--no-prompt')}")
    benchmark_search(ClipFormat(360, 3).transcode_clip(source), context.home)


def main() -> None:
    benchmarks = {
        "recordings": benchmark_recordings,
        "stages": benchmark_stages,
        "logins": benchmark_logins,
        "capture": benchmark_capture,
        "languages": benchmark_languages,
        "batches": benchmark_batches,
        "evaluation": benchmark_evaluation,
        "scaling": benchmark_scaling,
    }
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--only", choices=benchmarks, action="append")
    arguments = parser.parse_args()
    clips = read_manifest(arguments.manifest)
    speech_clip = next(clip.path for clip in clips if clip.speaker == "hdtf-anon05")
    login_clip = next(clip for clip in clips if clip.name == "grid/s4/lbaq2s.mp4")
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(TALKPROOF_HOME=home, TALKPROOF_GRAMMAR=str(GRID_GRAMMAR_PATH))
        os.environ.pop("TALKPROOF_DATABASE_URL", None)
        with (
            talkproof.Verifier(matchers="builtin") as verifier,
            start_replica(home, " ".join(login_clip.words)) as (url, _),
        ):
            headers = {"Authorization": f"Bearer {verifier.store.api_keys.create_key()}"}
            client = httpx.Client(base_url=url, headers=headers, timeout=300)
            context = BenchmarkContext(
                arguments.manifest, Path(home), speech_clip, login_clip, verifier, client
            )
            for name in arguments.only or benchmarks:
                benchmarks[name](context)


if __name__ == "__main__":
    main()
