"""The common timeline. Frame index `n` is the instant `n / FPS` seconds after the start."""

import numpy as np

from talkproof.types import BoolArray, FloatArray

FPS = 25
SAMPLE_RATE = 16_000
SAMPLES_PER_FRAME = SAMPLE_RATE // FPS
FRAME_DURATION_MS = 1000 // FPS


def count_frames(audio: FloatArray) -> int:
    """Return the number of timeline frames that cover `audio`."""
    return -(-len(audio) // SAMPLES_PER_FRAME)


def find_runs(mask: BoolArray) -> list[tuple[int, int]]:
    """Return the start and stop index of each run of consecutive true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
