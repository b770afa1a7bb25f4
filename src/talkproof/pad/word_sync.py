"""The `word_sync` cue: whether the lips move with every word of the prompt."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from talkproof.exceptions import AcquisitionError, Reason
from talkproof.media.timeline import FPS, FRAME_DURATION_MS
from talkproof.pad.active_speaker import SpeakerSelection
from talkproof.pad.base import Feature, Presentation
from talkproof.pad.sync.learned import LearnedComparison, LearnedMeasure
from talkproof.results import CueResult
from talkproof.types import FloatArray, ImageArray

_MAX_RUN_WORDS = 3
_MAX_COUNTER_EVIDENCE = 0.18
"""The limit on a run's negative log-ratio, per speech frame of the whole prompt."""
_MIN_PEAK_LOG_RATIO, _STUDIO_PEAK_LOG_RATIO = 2.0, 3.3
_NO_EVIDENCE_LOG_RATIO = -6.0
"""Charged for each frame in which the lips are motionless or not tracked."""
_MIN_RELATIVE_MOTION = 0.2
_MIN_PROMPT_MOTION = 0.1  # in gray levels; an entirely frozen video has none
_MIN_MOTION_FRAMES = 6  # genuine lips can rest through a shorter word
_END_MARGIN_FRAMES, _RESIDUAL_OFFSET_RANGE = 4, (-20, 20)
_LIP_REGION = np.s_[20:48, 12:52]
_THUMBNAIL_SIZE = (10, 7)  # coarse enough to average out sensor noise


class WordSyncScorer:
    """The score is 1 if no word has evidence against it, and negative for an edit."""

    name = "word_sync"
    description = "Do the lips fit every word?"
    required_features = frozenset({Feature.PROMPT, Feature.AUDIO, Feature.FACE_MOTION})
    failure_reason = Reason.MISMATCH
    failure_message = (
        "The lips do not fit every word. Record again, with the mouth in clear view throughout."
    )

    def compute_score(self, presentation: Presentation) -> CueResult:
        transcript = presentation.transcript
        if transcript is None or not transcript.matches_prompt:
            raise AcquisitionError(Reason.WRONG_PROMPT, "The prompt was not heard.")
        speech_indices = np.flatnonzero(presentation.speech.active)
        log_ratios, mouths = _align_speaker(presentation.get_selection())
        word_frames = np.rint([(w.start_s * FPS, w.end_s * FPS) for w in transcript.words])
        word_rows = np.searchsorted(speech_indices, word_frames).tolist()
        score = score_words(log_ratios, mouths, word_rows)
        return CueResult.from_score(score, 0, "validation speakers")


def score_words(
    log_ratios: FloatArray, mouths: ImageArray, word_rows: Sequence[Sequence[int]]
) -> float:
    """Return the score of the worst run of up to _MAX_RUN_WORDS words.

    Args:
        log_ratios: (frames,) the audio-visual agreement in each speech frame.
        mouths: The mouth crop that goes with each speech frame.
        word_rows: Each word's start and stop index in those arrays.
    """
    thumbnails = np.array([_create_thumbnail(mouth) for mouth in mouths])
    prompt_motion = max(_measure_motion(thumbnails), _MIN_PROMPT_MOTION)
    # Poor capture lowers the best frames too, and then a disagreement is weaker evidence.
    peak_log_ratio = max(float(np.quantile(log_ratios, 0.75)), _MIN_PEAK_LOG_RATIO)
    reliability, worst_evidence = (peak_log_ratio / _STUDIO_PEAK_LOG_RATIO) ** 2, 0.0
    for start, stop in _generate_runs(word_rows):
        evidence = reliability * float(log_ratios[start:stop].sum())
        if stop - start >= _MIN_MOTION_FRAMES:
            # A frozen mouth can match a word's average shape, so motion is tested separately.
            motion = _measure_motion(thumbnails[start + 1 : stop - 1]) / prompt_motion
            stillness = max(0, 1 - motion / _MIN_RELATIVE_MOTION)
            evidence += _NO_EVIDENCE_LOG_RATIO * (stop - start) * stillness
        worst_evidence = min(worst_evidence, evidence)
    return 1 + worst_evidence / (_MAX_COUNTER_EVIDENCE * len(log_ratios))


def _align_speaker(selection: SpeakerSelection) -> tuple[FloatArray, ImageArray]:
    """Return the log-ratio and the mouth crop for each speech frame, at the best offset."""
    speech, speaker = selection.speech, selection.main_speaker
    comparison, track = speaker.comparison, speaker.track
    speech_indices = np.flatnonzero(speech.active)
    log_ratios = np.full(len(speech_indices), _NO_EVIDENCE_LOG_RATIO)
    is_tracked = np.isin(speech_indices, speaker.frame_indices)
    if isinstance(comparison, LearnedComparison):
        offset_ms, log_ratios[is_tracked] = comparison.align_frames()
    else:  # the other measures have no per-frame evidence, which leaves the motion test
        offset_ms, log_ratios[is_tracked] = comparison.estimate_offset_ms() or 0, 0
    lag = round(offset_ms / FRAME_DURATION_MS)
    lip_indices = speech_indices - lag
    outlasts_video = lag > 0 and speech_indices[-1] >= track.span.stop - _END_MARGIN_FRAMES
    if outlasts_video and isinstance(selection.measure, LearnedMeasure):
        # The comparison ends with the video, so it is repeated with the delay removed.
        advanced = speech.advance(lag)
        aligned = selection.measure.compare_streams(track, advanced, _RESIDUAL_OFFSET_RANGE)
        scored_indices = track.start + np.flatnonzero(track.visible & advanced.active[track.span])
        log_ratios[:] = _NO_EVIDENCE_LOG_RATIO
        log_ratios[np.isin(lip_indices, scored_indices)] = aligned.align_frames()[1]
    return log_ratios, track.mouths[(lip_indices - track.start).clip(0, len(track.visible) - 1)]


def _generate_runs(word_rows: Sequence[Sequence[int]]) -> Iterator[tuple[int, int]]:
    for index, (start, _) in enumerate(word_rows):
        for _, stop in word_rows[index : index + _MAX_RUN_WORDS]:
            yield start, stop


def _create_thumbnail(mouth: ImageArray) -> FloatArray:
    lips = mouth[_LIP_REGION].astype(np.float32)
    thumbnail = cv2.resize(lips, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    return np.asarray(thumbnail - thumbnail.mean())


def _measure_motion(thumbnails: FloatArray) -> float:
    """Return the RMS deviation of the pixels over time."""
    return float(np.sqrt(thumbnails.var(axis=0).mean()))
