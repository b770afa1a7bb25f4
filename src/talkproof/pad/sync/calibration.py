"""Maps the evidence of a window to the synchrony score."""

import json
import math
from dataclasses import dataclass

import numpy as np

CALIBRATED_LENGTHS = (20, 45, 65, 110)
_MAX_SCORE_PER_LOG_RATIO = 12


@dataclass(frozen=True)
class LinearTest:
    """A linear discriminant between genuine speech and one kind of dub."""

    gap_weight: float
    slopes: list[float]
    """At each of CALIBRATED_LENGTHS, as are the boundaries."""
    boundaries: list[float]
    """The weighted evidence that scores exactly the threshold."""

    def compute_margin(self, mean_log_ratio: float, warp_gap: float, frame_count: int) -> float:
        slope, boundary = (
            np.interp(math.log(frame_count), np.log(CALIBRATED_LENGTHS), values)
            for values in (self.slopes, self.boundaries)
        )
        return float(slope * (mean_log_ratio + self.gap_weight * warp_gap - boundary))


@dataclass(frozen=True)
class Calibration:
    other_speech: LinearTest
    """Rests on the mean log-ratio, which is below chance for other words."""
    same_words: LinearTest
    """Rests on the warp gap, since the same words match above chance but drift in time."""
    threshold: float
    window_margin: float

    @classmethod
    def from_json(cls, content: bytes) -> "Calibration":
        fields = json.loads(content)
        tests = {name: LinearTest(**fields[name]) for name in ("other_speech", "same_words")}
        return cls(**fields | tests)

    def compute_score(
        self, mean_log_ratio: float, warp_gap: float, frame_count: int, search_penalty: float = 0
    ) -> float:
        """`search_penalty` spares `same_words`: such a dub gains nothing from more offsets."""
        other_speech, same_words = (
            self.threshold + test.compute_margin(mean_log_ratio, warp_gap, frame_count)
            for test in (self.other_speech, self.same_words)
        )
        # Poor capture also widens the gap, so that test can fail a clip but not take it below 0.
        if same_words < self.threshold:
            same_words = self.threshold * math.exp(same_words / self.threshold - 1)
        # Dubs score below chance, so the linear tests alone would also favor motionless lips.
        ceiling = _MAX_SCORE_PER_LOG_RATIO * max(mean_log_ratio, 0)
        return min(min(other_speech, ceiling) - search_penalty, same_words)
