"""Interleaved timing, and the two reference workloads: decoding alone and SyncNet."""

import runpy
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import av
import numpy as np

from talkproof.media.timeline import FPS
from talkproof.types import FloatArray

_SYNCNET_BATCH_SIZE, _SYNCNET_WINDOW_FRAMES = 20, 5
_PEAK_MEMORY_SCRIPT = """
import atexit, talkproof.cli
atexit.register(lambda: print(*[line for line in open("/proc/self/status") if "VmHWM" in line]))
talkproof.cli.main()
"""


def time_call(function: Callable[[], object]) -> float:
    """Return the wall time of one call, in seconds."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def time_calls(round_count: int, **functions: Callable[[], object]) -> dict[str, FloatArray]:
    """Return each function's times in seconds, interleaved so that load changes affect them all.

    An untimed warm-up round comes first, unless `round_count` is 1.
    """
    rounds = [
        [time_call(function) for function in functions.values()]
        for _ in range(round_count + (round_count > 1))
    ]
    return dict(zip(functions, np.array(rounds[-round_count:]).T, strict=True))


def format_ratio(times: dict[str, FloatArray], numerator: str, denominator: str) -> str:
    return f"{np.median(times[numerator] / times[denominator]):.2f}"


def format_duration(times_s: FloatArray) -> str:
    median_s = np.median(times_s)
    return f"{1000 * median_s:.0f} ms" if median_s < 10 else f"{median_s:.0f} s"


def run_command(*arguments: object, script: str | None = None) -> str:
    """Run the CLI, or else the Python `script`, and return its standard output.

    Raises:
        RuntimeError: The exit status shows an error or an inconclusive result, which is not timed
            meaningfully.
    """
    entry_point = ["-c", script] if script else ["-m", "talkproof"]
    process = subprocess.run(
        [sys.executable, *entry_point, *map(str, arguments)], capture_output=True, text=True
    )
    if process.returncode not in (0, 1):
        raise RuntimeError(f"Exit status {process.returncode}: {process.stdout}{process.stderr}")
    return process.stdout


def measure_peak_memory(*arguments: object) -> str:
    """Return the formatted peak RSS of a CLI command."""
    peak_kib = int(run_command(*arguments, script=_PEAK_MEMORY_SCRIPT).split()[-2])
    return f"{peak_kib * 1024 / 1e6:.0f} MB"


def decode_file(path: Path) -> None:
    """Decode every frame and discard it: the lower bound on the time of any analysis."""
    with av.open(path) as container:
        container.streams.video[0].cctx.thread_type = "AUTO"
        for _ in container.decode(video=0, audio=0):
            pass


def is_syncnet_installed() -> bool:
    return bool(find_spec("syncnet_python") and find_spec("torch"))


def run_syncnet(duration_s: int) -> None:
    """Run SyncNet's two encoders on every five-frame window, in batches as its package does.

    This excludes its decoding and face detection. The weights are random, since the package does
    not include the trained ones, and the time does not depend on them.
    """
    import torch

    network, window_count = _load_syncnet(), FPS * duration_s - _SYNCNET_WINDOW_FRAMES
    with torch.inference_mode():
        for start in range(0, window_count, _SYNCNET_BATCH_SIZE):
            batch_size = min(_SYNCNET_BATCH_SIZE, window_count - start)
            network.forward_lip(torch.ones(batch_size, 3, _SYNCNET_WINDOW_FRAMES, 224, 224))
            network.forward_aud(torch.ones(batch_size, 1, 13, 4 * _SYNCNET_WINDOW_FRAMES))


@cache
def _load_syncnet() -> Any:
    # Importing the package would need all of its dependencies, so only the model's file is run.
    path = Path(find_spec("syncnet_python").origin).with_name("SyncNetModel.py")
    return runpy.run_path(str(path))["S"]().eval()
