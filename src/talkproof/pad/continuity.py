"""The `continuity` cue: detects the splices in a prompt assembled from earlier recordings."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from talkproof.audio.features import solve_yule_walker
from talkproof.exceptions import Reason
from talkproof.face.statistics import DISSOLVE_FRAMES
from talkproof.media.timeline import FPS, SAMPLE_RATE
from talkproof.pad.base import Feature, Presentation
from talkproof.results import CueResult
from talkproof.types import FloatArray

_MAX_CUT_RATIO, _MAX_DISSOLVE_RATIO, _MAX_CLICK_RATIO = 4.5, 1.05, 8.0
"""Above the values of nearly all unedited training and development clips."""
_MIN_SCORE = -9.0
_MAX_UNTRACKED_FRAMES = 4  # audio and video streams start and end at slightly different times
_NEIGHBOR_COUNT = 3
_LPC_ORDER, _BLOCK_SIZE, _GUARD_SAMPLES = 20, 320, 6


class ContinuityScorer:
    """The score is 1 for a smooth take, and negative for a discontinuity within the speech."""

    name = "continuity"
    description = "Was it said in one take?"
    required_features = frozenset({Feature.PROMPT, Feature.AUDIO, Feature.FACE_MOTION})
    failure_reason = Reason.SPLICED
    failure_message = "The prompt was not said in one take. Keep the face steady and in view."

    def compute_score(self, presentation: Presentation) -> CueResult:
        speech, selection = presentation.speech, presentation.get_selection()
        track, span_s = selection.main_speaker.track, selection.estimate_video_span_s()
        rows = np.arange(round(span_s[0] * FPS), round(span_s[1] * FPS)) - track.start
        is_inside = (rows >= 0) & (rows < len(track.visible))
        is_one_track = len(selection.turns) == 1 and track.visible[rows[is_inside]].all()
        score = _MIN_SCORE
        if is_one_track and (~is_inside).sum() <= _MAX_UNTRACKED_FRAMES:
            times_s = track.statistics["time_s"]
            is_speech = (times_s > span_s[0]) & (times_s < span_s[1])
            ratios = (
                compute_cut_ratios(track.statistics)[is_speech].max(initial=0) / _MAX_CUT_RATIO,
                compute_dissolve_ratios(track.statistics[is_speech]).max(initial=0)
                / _MAX_DISSOLVE_RATIO,
                compute_audio_discontinuity(speech.samples, *speech.span_s) / _MAX_CLICK_RATIO,
            )
            score = max(score, 1 - max(ratios))
        return CueResult.from_score(score, 0, "validation speakers")


def compute_cut_ratios(statistics: NDArray[np.void]) -> FloatArray:
    """Return each frame's change relative to those of its neighbors.

    Real movement spans several frames, and a cut spans one.
    """
    gaps_s = np.diff(statistics["time_s"], prepend=statistics["time_s"][0])
    steps = statistics["step"] / (gaps_s / np.median(gaps_s)).clip(1, 3)  # for dropped frames
    padded = np.pad(steps, _NEIGHBOR_COUNT, "reflect")
    neighbors = np.delete(sliding_window_view(padded, 2 * _NEIGHBOR_COUNT + 1), _NEIGHBOR_COUNT, 1)
    # The second largest neighbor, since a short word puts another cut within the window.
    return np.asarray(steps / (np.sort(neighbors, axis=1)[:, -2] + 0.015))


def compute_dissolve_ratios(statistics: NDArray[np.void]) -> FloatArray:
    """Return, for each frame after the first DISSOLVE_FRAMES, the evidence that a fade ends there.

    A cross-fade is an isolated, non-rigid change whose middle frame is a blend of its ends.
    """
    if len(change := statistics["nonrigid_change"]) <= DISSOLVE_FRAMES:
        return np.zeros(0)
    padded = np.pad(change, DISSOLVE_FRAMES, "edge")
    neighbors = np.maximum(padded[: -2 * DISSOLVE_FRAMES], padded[2 * DISSOLVE_FRAMES :])
    baseline = (neighbors + np.median(change)) / 2 + 2 * statistics["blend_error"] + 0.005
    return np.asarray(change / baseline)[DISSOLVE_FRAMES:]


def compute_audio_discontinuity(audio: FloatArray, start_s: float, end_s: float) -> float:
    """Return the largest ratio of one LPC residual sample to the residual around it.

    A plosive is as sudden as a splice, but is followed by noise.
    """
    samples = audio[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)].astype(float)
    if len(samples) < (length := 3 * _BLOCK_SIZE):
        return 0.0
    blocks = sliding_window_view(samples, length)[::_BLOCK_SIZE]
    filters = zip(blocks, solve_yule_walker(blocks * np.hanning(length), _LPC_ORDER), strict=True)
    residuals = np.abs([np.convolve(block, np.r_[1, -taps], "same") for block, taps in filters])
    peaks = _BLOCK_SIZE + residuals[:, _BLOCK_SIZE : 2 * _BLOCK_SIZE].argmax(axis=1)
    distances = np.abs(np.arange(length) - peaks[:, None])
    surround = residuals * ((distances > _GUARD_SAMPLES) & (distances < _BLOCK_SIZE - _LPC_ORDER))
    peak_values = residuals[np.arange(len(blocks)), peaks]
    return float((peak_values / (surround.max(axis=1) + 0.002 * samples.std())).max())
