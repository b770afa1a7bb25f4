"""The `motion` cue: whether the face moves non-rigidly, or as a photo with an animated mouth."""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np

from talkproof.exceptions import Reason
from talkproof.face.stabilization import stabilize_faces
from talkproof.face.track import FaceCrops
from talkproof.models.runtime import OnnxModel, read_bundled_file
from talkproof.pad.active_speaker import SpeakerCandidate
from talkproof.pad.base import Feature, Presentation, locate_failure
from talkproof.pad.windows import SlidingWindows, WindowScores
from talkproof.results import CueResult

MAX_CROPS = 16
_MARGIN_FRAMES = 3  # around the speech, in which the mouth opens and closes
_WINDOWS = SlidingWindows((75,), margin=1.5, hops_per_window=1)


@dataclass(frozen=True)
class MotionModel:
    network: OnnxModel
    threshold: float

    def compute_log_odds(self, faces: FaceCrops, first_frame: int, last_frame: int) -> float:
        """Return the log-odds that the face is bona fide between two frame indices."""
        bounds = first_frame - _MARGIN_FRAMES, last_frame + _MARGIN_FRAMES + 1
        start, stop = np.searchsorted(faces.frame_indices, bounds)
        rows = np.linspace(start, stop - 1, min(stop - start, MAX_CROPS)).round().astype(int)
        return float(self.network(stabilize_faces(faces.images[rows], faces.points[rows])[None])[0])


@cache
def load_motion_model() -> MotionModel:
    network = OnnxModel(read_bundled_file("motion.onnx"))
    return MotionModel(network, **json.loads(read_bundled_file("motion.json")))


class MotionScorer:
    name = "motion"
    description = "Does the face move like a real one?"
    required_features = frozenset({Feature.FACE_MOTION})
    failure_reason = Reason.STILL_FACE
    failure_message = (
        "The face moves like a picture, not like someone talking. "
        "Record a real face in good light, speaking naturally."
    )

    def compute_score(self, presentation: Presentation) -> CueResult:
        model, selection = load_motion_model(), presentation.get_selection()

        def score_speaker(speaker: SpeakerCandidate) -> WindowScores:
            faces, indices = speaker.track.faces, speaker.frame_indices
            return _WINDOWS.compute_scores(
                lambda window: model.compute_log_odds(faces, *indices[window][[0, -1]]),
                len(indices),
                int(presentation.speech.active.sum()),
            )

        scores = selection.merge_scores(score_speaker)
        result = CueResult.from_score(scores.score, model.threshold, "validation speakers")
        return result if result.passed else locate_failure(self, result, selection, scores)
