"""Capture faults: defects of a recording that are not evidence of an attack.

A fault turns the failure of a cue whose input it degrades into `inconclusive`, never into a pass.
"""

import math
from collections.abc import Callable, Container, Sequence, Set
from dataclasses import dataclass

import numpy as np

from talkproof.challenge.phrase_verification import MAX_OTHER_SPEECH_S, Transcript
from talkproof.challenge.timing import CommitmentTiming
from talkproof.exceptions import Reason
from talkproof.media.timeline import FPS, find_runs
from talkproof.pad import quality_metrics as metrics
from talkproof.pad.base import CueScorer, DetailedCueResult, Feature, Presentation
from talkproof.pad.sync.learned import WINDOW_SIZES, LearnedMeasure
from talkproof.results import CueResult

_MAX_UNTRACKED_FRACTION = 0.25
_MAX_UNTRACKED_RUN_S = 1.5
_MIN_WEAK_SYNC_SCORE = 0.3  # above every dub of the dev split with other speech
_MOTION, _AUDIO = {Feature.FACE_MOTION}, {Feature.AUDIO}
_VIDEO = {Feature.FACE_MOTION, Feature.FACE_APPEARANCE}


@dataclass(frozen=True)
class CaptureFault:
    reason: Reason | str
    message: str
    explained_cues: Container[str] = ()
    """The cues whose failure it turns into an inconclusive result."""
    is_blocking: bool = True
    """Whether the result is inconclusive even if every cue passes."""


@dataclass(frozen=True)
class QualityCheck:
    measure: Callable[[Presentation], float]
    degraded_features: Set[Feature]
    limit: float
    """Above this, the fault explains a failure."""
    enrollment_limit: float
    """Above this, the clip cannot be enrolled."""
    message: str
    """Plain text, which the capture page also shows."""


# The most specific faults come first, since the first that explains a failure gives the reason.
QUALITY_CHECKS = {
    Reason.CAMERA_ROTATED: QualityCheck(
        metrics.measure_aspect_change, _VIDEO, 0.1, 0.1,
        "The camera turned during the recording. Hold it the same way up throughout.",
    ),
    Reason.OVEREXPOSED: QualityCheck(
        metrics.measure_overexposure, _VIDEO, 205, 225,
        "The face is too bright. Move out of direct sunlight or away from the lamp.",
    ),
    Reason.UNDEREXPOSED: QualityCheck(
        metrics.measure_underexposure, _VIDEO, -55, -35,
        "The face is too dark. Turn on a light, or face a window.",
    ),
    Reason.FACE_CROPPED: QualityCheck(
        metrics.measure_face_overflow, _VIDEO, 0.2, 0.25,
        "Part of the face is out of view. Move back, and keep the whole face in the picture.",
    ),
    Reason.MOUTH_COVERED: QualityCheck(
        metrics.measure_mouth_occlusion, _VIDEO, 0, 2,
        "Something hides the mouth. Move any hand, mask or microphone away from it.",
    ),
    Reason.FACE_TOO_SMALL: QualityCheck(
        metrics.measure_face_smallness, _VIDEO, -40, -32,
        "The face is too small. Move closer to the camera.",
    ),
    Reason.FACE_TURNED: QualityCheck(
        metrics.measure_head_angle, _VIDEO, 42, 50,
        "The face is turned away. Look straight at the camera.",
    ),
    Reason.LOW_FRAME_RATE: QualityCheck(
        metrics.measure_frame_interval_s, _MOTION, 1 / 9.5, 1 / 7,
        "The camera gave too few frames. Add light, and close other apps that may slow it down.",
    ),
    Reason.FROZEN_VIDEO: QualityCheck(
        metrics.measure_freeze_severity, _MOTION, 0.19, math.inf,
        "The picture froze during the speech. Close other apps, and record again.",
    ),
    Reason.DROPPED_FRAMES: QualityCheck(
        metrics.measure_missing_fraction, _MOTION, 0.03, math.inf,
        "Part of the video is missing. Keep the face in view, close other apps, and record again.",
    ),
    Reason.AUDIO_CLIPPED: QualityCheck(
        metrics.measure_clipping, _AUDIO, 0.07, 0.12,
        "The sound is distorted. Move back from the microphone, or turn its level down.",
    ),
    Reason.NOISY_AUDIO: QualityCheck(
        metrics.measure_noise_level_db, _AUDIO, -13, -8,
        "There is too much background noise. Go somewhere quieter, or move closer.",
    ),
    Reason.EXTRA_SPEECH: QualityCheck(
        metrics.measure_extra_speech_s, {Feature.PROMPT}, MAX_OTHER_SPEECH_S, math.inf,
        "There was more speech than the prompt. Say the words once, and nothing else.",
    ),
}  # fmt: skip
_MAX_FROZEN_PROMPT_S = 0.27  # about one word
LATE_MESSAGE = (
    "The words reached us too late. Say each one as it appears, or try a steadier connection."
)


def find_blocking_faults(presentation: Presentation) -> list[CaptureFault]:
    """Return the faults that leave part of the speech with no lip evidence."""
    selection, faults = presentation.get_selection(), []
    speech_indices = np.flatnonzero(selection.speech.active)
    has_prompt = presentation.transcript is not None
    untracked = ~np.isin(speech_indices, selection.frame_indices)
    if has_prompt:  # `word_sync` scores late audio that outlasts the video
        stop = selection.main_speaker.track.span.stop
        if selection.estimate_video_span_s()[1] * FPS <= stop:
            untracked &= speech_indices < stop
    max_run = max((stop - start for start, stop in find_runs(untracked)), default=0)
    if untracked.mean() > _MAX_UNTRACKED_FRACTION or max_run > _MAX_UNTRACKED_RUN_S * FPS:
        message = (
            f"No face could be followed for {untracked.sum() / FPS:.1f} s of the speech. "
            "Keep the face in view, and check that the picture does not freeze or stop."
        )
        faults.append(CaptureFault(Reason.NO_FACE, message))
    if has_prompt and metrics.measure_frozen_duration_s(presentation) > _MAX_FROZEN_PROMPT_S:
        faults.append(
            CaptureFault(Reason.FROZEN_VIDEO, QUALITY_CHECKS[Reason.FROZEN_VIDEO].message)
        )
    return faults


def find_timing_faults(
    timing: CommitmentTiming | None, transcript: Transcript | None, scorers: Sequence[CueScorer]
) -> list[CaptureFault]:
    """Return a fault if the media was committed late. A stalled connection explains any failure."""
    if timing is None or timing.is_in_time(transcript.words if transcript else []):
        return []
    return [CaptureFault(Reason.LATE_COMMITMENT, LATE_MESSAGE, [s.name for s in scorers])]


def find_quality_faults(
    presentation: Presentation, scorers: Sequence[CueScorer], for_enrollment: bool
) -> list[CaptureFault]:
    """Run every quality check on a presentation that has a speaker."""
    faults = []
    for reason, check in QUALITY_CHECKS.items():
        if (value := check.measure(presentation)) > check.limit:
            names = [s.name for s in scorers if s.required_features & check.degraded_features]
            is_blocking = for_enrollment and value > check.enrollment_limit
            faults.append(CaptureFault(reason, check.message, names, is_blocking))
    return faults


def find_weak_evidence(presentation: Presentation, sync: CueResult | None) -> list[CaptureFault]:
    """Explain a `sync` failure on short speech that matches the lips, but not by enough."""
    selection = presentation.get_selection()
    if (
        isinstance(selection.measure, LearnedMeasure)  # other methods have other scales
        and isinstance(sync, DetailedCueResult)
        and sync.reason == Reason.MISMATCH
        and sync.score > _MIN_WEAK_SYNC_SCORE
        and len(selection.frame_indices) <= max(WINDOW_SIZES)
    ):
        message = "The lips were too hard to read. Speak clearly and for longer, facing the camera."
        return [CaptureFault(Reason.WEAK_EVIDENCE, message, ["sync"], is_blocking=False)]
    return []
