"""The protocol of a synchrony measure."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from talkproof.audio.vad import Speech
from talkproof.face.track import FaceTrack
from talkproof.pad.windows import SlidingWindows
from talkproof.types import FloatArray

OffsetRange = tuple[float, float]
"""The lowest and highest accepted audio offset in ms. Positive means that the audio is late."""
DEFAULT_OFFSET_RANGE: OffsetRange = (-200, 200)


@dataclass(frozen=True)
class ShiftCurve:
    """The audio-visual agreement at each hypothetical audio offset."""

    offsets_ms: FloatArray
    values: FloatArray
    accepted_ms: OffsetRange

    def find_peak_ms(self) -> float:
        """Return the best offset, refined by parabolic interpolation."""
        index = int(self.values.argmax())
        if index in (0, len(self.values) - 1):
            return float(self.offsets_ms[index])
        before, peak, after = self.values[index - 1 : index + 2]
        fraction = (before - after) / (2 * (before - 2 * peak + after))
        return float(self.offsets_ms[index] + fraction * np.diff(self.offsets_ms)[0])


class SyncComparison(Protocol):
    """One face against the audio, at the frames where it is visible and there is speech."""

    def score_window(self, window: slice) -> float:
        """Return the score of a slice of those frames. Higher is more genuine."""

    def compute_shift_curve(self) -> ShiftCurve: ...

    def estimate_offset_ms(self) -> float | None:
        """Return the audio offset, or None if the audio matches at no offset."""

    def score_out_of_range(self) -> float:
        """Return the score at the best offset if that is not accepted, and otherwise -inf."""


class SyncMeasure(Protocol):
    @property
    def threshold(self) -> float: ...

    @property
    def threshold_source(self) -> str: ...

    @property
    def windows(self) -> SlidingWindows: ...

    @property
    def needs_dense_landmarks(self) -> bool:
        """Whether it reads landmarks from every frame, which makes tracking slower."""

    def compare_streams(
        self, track: FaceTrack, speech: Speech, offset_range: OffsetRange = DEFAULT_OFFSET_RANGE
    ) -> SyncComparison: ...
