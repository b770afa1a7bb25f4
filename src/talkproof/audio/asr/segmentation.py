"""Energy-based timing on Whisper's 20 ms frames: pauses, and the start and end of each word."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from talkproof.media.timeline import find_runs
from talkproof.types import BoolArray, FloatArray, IntArray

_MIN_BIN = 4  # 200 Hz
_SPEECH_RANGE_DB, _NOISE_MARGIN_DB, _MIN_RANGE_DB = 28, 5, 10
_PAUSE_MARGIN_FRAMES = 15
_BOUNDARY_COST_DB = 0.2  # per squared frame of distance from the attention's estimate
_MAX_CLOSURE_FRAMES = 12  # a longer silence ends a word
_MAX_DURATION_RATIO = 1.8  # to the median word


def compute_level_db(frames: FloatArray) -> FloatArray:
    """Return the energy of each row of `frames`, relative to the threshold of speech."""
    spectrum = np.fft.rfft(frames * np.hanning(frames.shape[1]))[:, _MIN_BIN:]
    energy_db: FloatArray = 10 * np.log10((np.abs(spectrum) ** 2).sum(axis=1) + 1e-10)
    floor_db, peak_db = np.percentile(energy_db, [5, 95])
    threshold_db = max(peak_db - _SPEECH_RANGE_DB, floor_db + _NOISE_MARGIN_DB)
    return energy_db - float(min(threshold_db, peak_db - _MIN_RANGE_DB))


def select_frames_near_speech(active: BoolArray) -> IntArray:
    """Return the indices that remain when the middle of each long pause is removed."""
    margin = _PAUSE_MARGIN_FRAMES
    return np.flatnonzero(np.convolve(active, np.ones(2 * margin + 1))[margin:-margin])


def find_word_spans(word_starts: Sequence[int], level_db: FloatArray) -> list[tuple[int, int]]:
    """Return each word's start and stop frame, given approximate and increasing `word_starts`.

    A span excludes pauses and whatever follows the word, so that other speech stays uncovered.
    """
    cuts: list[int] = []
    for index, word_start in enumerate(word_starts):
        # Every word keeps at least one frame.
        frames = np.arange(
            cuts[-1] + 1 if cuts else 0, len(level_db) - len(word_starts) + index + 1
        )
        distance_costs = _BOUNDARY_COST_DB * (frames - word_start) ** 2
        cuts.append(
            int(frames[(level_db[frames].clip(-_NOISE_MARGIN_DB) + distance_costs).argmin()])
        )
    spans = [_trim_span(level_db > 0, *pair) for pair in pairwise([*cuts, len(level_db)])]
    max_length = round(_MAX_DURATION_RATIO * np.median([stop - start for start, stop in spans]))
    return [(start, min(stop, start + max_length)) for start, stop in spans]


def _trim_span(active: BoolArray, start: int, stop: int) -> tuple[int, int]:
    """Return the first group of active runs from `start` to `stop` that is not a mere click."""
    groups: list[tuple[int, int]] = []
    for run_start, run_stop in find_runs(active[start:stop]):
        if groups and run_start - groups[-1][1] <= _MAX_CLOSURE_FRAMES:
            run_start = groups.pop()[0]
        groups.append((run_start, run_stop))
    if not groups:
        return start, stop
    min_length = max(last - first for first, last in groups) / 3
    first, last = next(group for group in groups if group[1] - group[0] >= min_length)
    return start + first, start + last
