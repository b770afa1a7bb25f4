"""The `synthetic_voice` cue: whether the speech repeats at the frame rate of a neural vocoder."""

import json
from functools import cache
from itertools import count

import numpy as np

from talkproof.audio.cyclostationarity import compute_comb_scores
from talkproof.exceptions import AcquisitionError, Reason
from talkproof.media.timeline import SAMPLES_PER_FRAME
from talkproof.models.runtime import read_bundled_file
from talkproof.pad.active_speaker import MIN_SPEECH_FRAMES
from talkproof.pad.base import Feature, Presentation, locate_failure
from talkproof.pad.windows import SlidingWindows, WindowScores
from talkproof.results import CueResult
from talkproof.types import FloatArray, IntArray

FRAME_RATES_HZ = (
    24000 / 960,
    16000 / 320,
    16000 / 256,
    24000 / 320,
    16000 / 200,
    22050 / 256,
    24000 / 256,
    16000 / 160,
    22050 / 512,
    24000 / 512,
)
"""The sample rate over the hop length of common vocoders and neural codecs."""
MAX_WINDOWS = 100
"""About ten minutes. In a longer clip, windows are skipped at regular intervals."""
_WINDOWS = SlidingWindows((160,), margin=0.5, hops_per_window=1)
_MARGIN_FRAMES = 8  # around the speech, in which the noise floor is measured


def compute_voice_scores(audio: FloatArray, frame_indices: IntArray) -> WindowScores:
    """Return minus the evidence for a vocoder, at each of the speech frames `frame_indices`.

    Raises:
        AcquisitionError: There are fewer than MIN_SPEECH_FRAMES of them.
    """
    if len(frame_indices) < MIN_SPEECH_FRAMES:
        raise AcquisitionError(Reason.TOO_SHORT, "There is too little speech. Say a full sentence.")
    first_frame = max(0, frame_indices[0] - _MARGIN_FRAMES)
    audio, rows = audio[first_frame * SAMPLES_PER_FRAME :], frame_indices - first_frame
    frame_count = int(rows[-1]) + 1 + _MARGIN_FRAMES
    stride, window_indices = 1 + frame_count // (MAX_WINDOWS * _WINDOWS.sizes[0]), count()

    def score_window(window: slice) -> float:
        start, stop = np.searchsorted(rows, [window.start, window.stop])
        if start == stop or next(window_indices) % stride:
            return 0
        # Pauses stay in, since removing them would break the phase of the lines.
        samples = audio[window.start * SAMPLES_PER_FRAME : window.stop * SAMPLES_PER_FRAME]
        return -float(compute_comb_scores(samples, FRAME_RATES_HZ).max())

    scores = _WINDOWS.compute_scores(score_window, frame_count, frame_count)
    return WindowScores(scores.longest[rows], scores.worst[rows], scores.shortest[rows])


@cache
def load_voice_threshold() -> float:
    return float(json.loads(read_bundled_file("synthetic_voice.json"))["threshold"])


class SyntheticVoiceScorer:
    name = "synthetic_voice"
    description = "Is the voice free of the traces of a speech synthesizer?"
    required_features = frozenset({Feature.AUDIO})
    failure_reason = Reason.SYNTHETIC_VOICE
    failure_message = (
        "The voice sounds computer-generated. "
        "Turn off any voice changer or voice enhancer, and record again in your own voice."
    )

    def compute_score(self, presentation: Presentation) -> CueResult:
        """Score the speech of the selected speaker, or all speech if no face speaks."""
        selection, active = presentation.selection, presentation.speech.active
        frame_indices = selection.frame_indices if selection else np.flatnonzero(active)
        scores = compute_voice_scores(presentation.audio, frame_indices)
        result = CueResult.from_score(scores.score, load_voice_threshold(), "validation speakers")
        if result.passed or selection is None:
            return result
        return locate_failure(self, result, selection, scores)
