"""The liveness test of Eveno and Besacier (2005): features, a statistic per shift, and a score.

The other classical methods differ from it only in those three components.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from talkproof.audio.features import compute_lpc
from talkproof.audio.vad import Speech
from talkproof.face.landmarks import compute_lip_geometry
from talkproof.face.track import FaceTrack
from talkproof.media.timeline import FPS, FRAME_DURATION_MS
from talkproof.pad.sync.measure import DEFAULT_OFFSET_RANGE, OffsetRange, ShiftCurve
from talkproof.pad.windows import SlidingWindows
from talkproof.types import FloatArray, IntArray

MAX_SHIFT = 10
SHIFTS = np.arange(-MAX_SHIFT, MAX_SHIFT + 1)
"""The delay in frames that is applied to the audio. A negative shift corrects late audio."""
ACCEPTED_SHIFTS = slice(MAX_SHIFT - 2, MAX_SHIFT + 1)
"""The shifts of -2 to 0 frames, at which genuine speech peaks."""

AudioFeature = Callable[[Speech], FloatArray]
"""Returns one row for each frame of the recording."""
VisualFeature = Callable[[FaceTrack], FloatArray]
"""Returns one row for each frame of the track."""
Statistic = Callable[[FloatArray, FloatArray], float]
"""Returns the association between equally many audio and visual rows."""
CurveScore = Callable[[FloatArray], float]
"""Returns a score, from the statistic at each of SHIFTS."""


def extract_lpc(speech: Speech) -> FloatArray:
    return compute_lpc(speech.samples)


def extract_lip_geometry(track: FaceTrack) -> FloatArray:
    return compute_lip_geometry(track.points[:])


def compute_shifted_statistics(
    statistic: Statistic, audio: FloatArray, visual: FloatArray
) -> FloatArray:
    """Return `statistic` at each of SHIFTS, over the frames at which both streams overlap."""
    if not (np.ptp(audio, axis=0).any() and np.ptp(visual, axis=0).any()):
        return np.zeros(len(SHIFTS))  # or a trained model would score one stream alone
    count = len(visual)
    return np.array(
        [statistic(audio[max(0, -i) : count - i], visual[max(0, i) : count + i]) for i in SHIFTS]
    )


def compute_liveness_score(correlations: FloatArray) -> float:
    """Equation 3: high when the curve has a narrow peak at a shift of -2 to 0 frames."""
    if np.ptp(correlations) == 0:
        return 0.0
    rho = (correlations - correlations.min()) / np.ptp(correlations)
    rho_ref = rho[ACCEPTED_SHIFTS].max()
    return float(np.mean(rho <= rho_ref) * (rho_ref / rho.mean() - 1))


def get_zero_shift_score(correlations: FloatArray) -> float:
    """Return the unshifted correlation, which is the paper's baseline."""
    return float(correlations[MAX_SHIFT])


@dataclass(frozen=True)
class ShiftMeasure:
    """A classical measure. It accepts the paper's offsets, whatever `offset_range` is."""

    audio_feature: AudioFeature
    visual_feature: VisualFeature
    statistic: Statistic
    score_curve: CurveScore
    threshold: float
    threshold_source: str = "training speakers"
    windows: ClassVar[SlidingWindows] = SlidingWindows((10 * FPS,), margin=0, hops_per_window=2)
    needs_dense_landmarks: ClassVar[bool] = True

    def compare_streams(
        self, track: FaceTrack, speech: Speech, offset_range: OffsetRange = DEFAULT_OFFSET_RANGE
    ) -> "_ShiftComparison":
        audio = self.audio_feature(speech)[track.span]
        rows = np.flatnonzero(track.visible & speech.active[track.span])
        return _ShiftComparison(self, audio, self.visual_feature(track), rows)


@dataclass(frozen=True)
class _ShiftComparison:
    measure: ShiftMeasure
    audio: FloatArray
    visual: FloatArray
    rows: IntArray
    _cache: dict[tuple[int, int], FloatArray] = field(default_factory=dict)
    """By window. A short clip is one window, so its score and its offset share one computation."""

    def _compute_statistics(self, window: slice) -> FloatArray:
        # The paper uses every frame, so a window includes the silence around its speech.
        start = self.rows[window.start - 1] + 1 if window.start else 0
        stop = self.rows[window.stop] if window.stop < len(self.rows) else len(self.visual)
        if (start, stop) not in self._cache:
            streams = self.audio[start:stop], self.visual[start:stop]
            self._cache[start, stop] = compute_shifted_statistics(self.measure.statistic, *streams)
        return self._cache[start, stop]

    def score_window(self, window: slice) -> float:
        return self.measure.score_curve(self._compute_statistics(window))

    def compute_shift_curve(self) -> ShiftCurve:
        values = self._compute_statistics(slice(0, len(self.rows)))[::-1]
        return ShiftCurve(SHIFTS * float(FRAME_DURATION_MS), values, (0, 2 * FRAME_DURATION_MS))

    def estimate_offset_ms(self) -> float:
        return self.compute_shift_curve().find_peak_ms()

    def score_out_of_range(self) -> float:
        return -np.inf  # this curve is too noisy to distinguish late audio from other audio
