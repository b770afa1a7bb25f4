"""The `synthetic_face` cue: whether the mouth was redrawn by a generative model."""

import io
import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from talkproof.exceptions import AcquisitionError, Reason
from talkproof.face.bursts import BURST_SHAPE
from talkproof.face.track import FaceTrack
from talkproof.models.runtime import read_bundled_file
from talkproof.pad.base import Feature, Presentation, locate_failure
from talkproof.pad.burst_features import compute_burst_features
from talkproof.pad.windows import SlidingWindows, WindowScores
from talkproof.results import CueResult
from talkproof.types import FloatArray, ImageArray, IntArray

MODEL_FILE = "synthetic_face.npz"
_MAX_Z_SCORE = 3.5  # bounds the effect of a frozen or occluded burst
_WINDOWS = SlidingWindows((125,), margin=0.25, hops_per_window=4)
_SHORT_SPEECH_FRAMES, _SHORT_SPEECH_MARGIN = 100, 0.1
"""The mean of few bursts is noisy, so less speech than this gets up to this margin."""
_NATIVE_FACE_WIDTH_PX, _UPSCALING_MARGIN = 100, 0.25
"""The bursts of a narrower face are upscaled, which lowers its log-odds by this per log scale."""


def standardize_features(features: FloatArray, mean: FloatArray, std: FloatArray) -> FloatArray:
    return np.asarray(((features - mean) / std).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE))


@dataclass(frozen=True)
class SyntheticFaceModel:
    """A logistic regression on standardized burst features."""

    mean: FloatArray
    std: FloatArray
    weights: FloatArray
    bias: float
    threshold: float

    def compute_log_odds(self, burst: ImageArray) -> float:
        """Return the log-odds that `burst` is bona fide."""
        features = standardize_features(compute_burst_features(burst), self.mean, self.std)
        return float(features @ self.weights + self.bias)

    def compute_scores(
        self, track: FaceTrack, frame_indices: IntArray, total_frames: int
    ) -> WindowScores:
        """Score one face at its speech `frame_indices`, in a clip with `total_frames` of speech.

        Each frame takes the log-odds of its nearest burst. `track.bursts` must not be empty.
        """
        bursts = track.bursts
        centers = bursts.frame_indices + BURST_SHAPE[0] / 2
        nearest = np.searchsorted((centers[1:] + centers[:-1]) / 2, frame_indices)
        rows, inverse = np.unique(nearest, return_inverse=True)
        log_odds = np.array([self.compute_log_odds(bursts.images[row]) for row in rows])[inverse]
        log_odds += _SHORT_SPEECH_MARGIN * max(0, 1 - total_frames / _SHORT_SPEECH_FRAMES)
        log_odds += _UPSCALING_MARGIN * math.log(max(1, _NATIVE_FACE_WIDTH_PX / track.box[2]))
        return _WINDOWS.compute_scores(
            lambda window: log_odds[window].mean(), len(frame_indices), total_frames
        )


@cache
def load_synthetic_face_model() -> SyntheticFaceModel:
    with np.load(io.BytesIO(read_bundled_file(MODEL_FILE))) as arrays:
        return SyntheticFaceModel(**{name: array[()] for name, array in arrays.items()})


class SyntheticFaceScorer:
    name = "synthetic_face"
    description = "Is the face free of signs of computer generation?"
    required_features = frozenset({Feature.FACE_MOTION, Feature.FACE_APPEARANCE})
    failure_reason = Reason.SYNTHETIC_FACE
    failure_message = (
        "The face looks computer-generated. "
        "Turn off any filters or video effects, and record a real face in good light."
    )

    def compute_score(self, presentation: Presentation) -> CueResult:
        model, selection = load_synthetic_face_model(), presentation.get_selection()
        if any(len(track.bursts.frame_indices) == 0 for track, _ in selection.turns):
            raise AcquisitionError(
                Reason.LOW_FRAME_RATE,
                "The face is in too few frames. Keep it in view, add light, and record again.",
            )
        total_frames = int(presentation.speech.active.sum())
        scores = selection.merge_scores(
            lambda speaker: model.compute_scores(speaker.track, speaker.frame_indices, total_frames)
        )
        result = CueResult.from_score(scores.score, model.threshold, "development clips")
        return result if result.passed else locate_failure(self, result, selection, scores)
