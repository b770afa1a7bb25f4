"""Log-likelihood ratios between video and audio embeddings, for each frame and offset."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from talkproof.media.timeline import FPS, FRAME_DURATION_MS
from talkproof.pad.sync.measure import DEFAULT_OFFSET_RANGE, OffsetRange
from talkproof.types import BoolArray, FloatArray, IntArray

MAX_LAG = FPS + 2
"""Offsets are searched this many frames in each direction: a little over a second."""
CONTEXT_FRAMES = 2 * MAX_LAG + 3
OFFSETS_MS = np.arange(-2 * MAX_LAG, 2 * MAX_LAG + 2) * FRAME_DURATION_MS / 2
_WARP_MARGIN_MS = 120
_WARP_COST = 0.5
_MIN_PHRASE_GAP, _EDIT_COST = 15, 20
"""An edit between phrases can change the offset. That hypothesis costs this much evidence."""
_SILENCE_WEIGHT = 0.03
_MIN_LOG_RATIO, _MAX_LOG_RATIO = -5, 5  # bounds the evidence of one frame


def create_offset_mask(offset_range: OffsetRange, margin_ms: float = 0) -> BoolArray:
    """Return which of OFFSETS_MS are within `margin_ms` of `offset_range`."""
    return (offset_range[0] - margin_ms <= OFFSETS_MS) & (offset_range[1] + margin_ms >= OFFSETS_MS)


@dataclass(frozen=True)
class Agreement:
    log_ratios: FloatArray
    """(frames, offsets) the match of audio and video, relative to their matches at nearby times."""
    warped_log_ratios: FloatArray
    """(frames,) the log-ratios along the best path with a time-varying offset."""
    phrase_indices: IntArray
    """(frames,) incremented at each long pause."""
    offset_range: OffsetRange

    @classmethod
    def from_log_ratios(
        cls,
        log_ratios: FloatArray,
        is_scored: BoolArray,
        offset_range: OffsetRange = DEFAULT_OFFSET_RANGE,
    ) -> "Agreement":
        """`log_ratios` has one row for each true value of `is_scored`."""
        starts_phrase = np.diff(np.flatnonzero(is_scored), prepend=0) > _MIN_PHRASE_GAP
        warped = _find_best_path(log_ratios[:, create_offset_mask(offset_range, _WARP_MARGIN_MS)])
        return cls(log_ratios, warped, np.cumsum(starts_phrase, dtype=np.intp), offset_range)

    def compute_evidence(self, window: slice, offset_mask: BoolArray) -> tuple[float, float]:
        """Return the mean log-ratio at the best offset in `offset_mask`, and the warp gap.

        The gap is the gain from a time-varying offset. It is large for the same words in another
        take, and small for genuine speech.
        """
        starts = np.flatnonzero(np.diff(self.phrase_indices[window], prepend=-1))
        totals = np.zeros(offset_mask.sum())
        for phrase_totals in np.add.reduceat(self.log_ratios[window], starts)[:, offset_mask]:
            totals = np.maximum(totals, totals.max() - _EDIT_COST) + phrase_totals
        mean = float(totals.max()) / len(self.phrase_indices[window])
        return mean, max(0.0, float(self.warped_log_ratios[window].mean()) - mean)


def compute_log_ratios(
    video: FloatArray, visible: BoolArray, audio: FloatArray, active: BoolArray
) -> FloatArray:
    """Return (frames, offsets) log-ratios. A row depends on those up to CONTEXT_FRAMES away.

    Args:
        video: (frames, size) embeddings.
        visible: Whether the face is tracked in each frame.
        audio: (frames, 2, size) embeddings, on each frame and half a frame later.
        active: The voice activity in each frame.
    """
    is_valid = _stack_lags(visible)[:, ::-1, None]
    # The null hypothesis is mostly other speech, since speech against silence is trivial.
    weights = _stack_lags(np.where(np.convolve(active, np.ones(7), "same"), 1, _SILENCE_WEIGHT))
    similarity = (audio @ _stack_lags(video))[:, :, ::-1].transpose(0, 2, 1)
    audio_baseline = _log_mean_exp(similarity, is_valid * weights[:, ::-1, None])
    video_baseline = _log_mean_exp((video[:, None] @ _stack_lags(audio[:, 0]))[:, 0], weights)
    baseline = (audio_baseline[:, None] + _stack_lags(video_baseline)[:, ::-1, None]) / 2
    # An offset that points at a frame with no face gives no evidence.
    ratios = is_valid * np.logaddexp(similarity - baseline, _MIN_LOG_RATIO).clip(max=_MAX_LOG_RATIO)
    return np.asarray(ratios.reshape(-1, len(OFFSETS_MS)))


def _stack_lags(rows: FloatArray | BoolArray) -> FloatArray:
    """Add a last axis over the rows from MAX_LAG before to MAX_LAG after, zero-padded."""
    padded = np.pad(rows, [(MAX_LAG, MAX_LAG)] + [(0, 0)] * (rows.ndim - 1))
    return sliding_window_view(padded.astype(np.float32), 2 * MAX_LAG + 1, axis=0)


def _log_mean_exp(values: FloatArray, weights: FloatArray) -> FloatArray:
    return np.asarray(np.log(((np.exp(values) * weights).sum(1) + 1e-9) / (weights.sum(1) + 1e-9)))


def _find_best_path(scores: FloatArray) -> FloatArray:
    """Return the (frames, offsets) `scores` on the Viterbi path, with a cost per offset change."""
    states = np.arange(scores.shape[1])
    transition_costs = _WARP_COST * np.subtract.outer(states, states) ** 2
    totals, backpointers = np.zeros(len(states)), np.empty(scores.shape, np.intp)
    for index, frame_scores in enumerate(scores):
        candidates = totals - transition_costs
        backpointers[index] = candidates.argmax(axis=1)
        totals = candidates[states, backpointers[index]] + frame_scores
    path, state = np.empty(len(scores)), int(totals.argmax())
    for index in reversed(range(len(scores))):
        path[index], state = scores[index, state], backpointers[index, state]
    return path
