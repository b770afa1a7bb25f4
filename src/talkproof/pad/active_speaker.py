"""Active speaker detection: assigns each speech frame to the face that matches the audio best."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from talkproof.audio.vad import Speech
from talkproof.concurrency import submit_background_task
from talkproof.exceptions import AcquisitionError, Reason
from talkproof.face.track import FaceTrack
from talkproof.media.timeline import SAMPLE_RATE
from talkproof.pad.sync.measure import OffsetRange, SyncComparison, SyncMeasure
from talkproof.pad.windows import WindowScores
from talkproof.types import IntArray

MIN_DURATION_S = 1
MIN_SPEECH_FRAMES = 18
_TOO_SHORT_MESSAGE = "There is too little speech. Speak for at least three seconds."


@dataclass(frozen=True)
class SpeakerCandidate:
    """A face track, at the frames where it is visible and there is speech."""

    track: FaceTrack
    frame_indices: IntArray
    sync_task: Future[tuple[SyncComparison, WindowScores]]
    """The only synchrony computation for this face. Speaker selection and the cues share it."""

    @property
    def comparison(self) -> SyncComparison:
        return self.sync_task.result()[0]

    @property
    def sync_scores(self) -> WindowScores:
        return self.sync_task.result()[1]


@dataclass(frozen=True)
class SpeakerSelection:
    speech: Speech
    measure: SyncMeasure
    candidates: list[SpeakerCandidate]
    frame_indices: IntArray
    """The speech frames that have a face."""
    candidate_indices: IntArray
    """The speaking candidate at each of `frame_indices`."""

    @property
    def main_speaker(self) -> SpeakerCandidate:
        """The candidate that speaks longest."""
        return self.candidates[int(np.bincount(self.candidate_indices).argmax())]

    @property
    def turns(self) -> list[tuple[FaceTrack, IntArray]]:
        """Each speaking track, with the frame indices at which it speaks."""
        return [
            (self.candidates[index].track, self.frame_indices[self.candidate_indices == index])
            for index in np.unique(self.candidate_indices)
        ]

    @property
    def sync_scores(self) -> WindowScores:
        return self.merge_scores(lambda candidate: candidate.sync_scores)

    def estimate_video_span_s(self) -> tuple[float, float]:
        """Return the span of the speech in the video, which precedes audio that is delayed."""
        offset_s = (self.main_speaker.comparison.estimate_offset_ms() or 0) / 1000
        return self.speech.span_s[0] - offset_s, self.speech.span_s[1] - offset_s

    def merge_scores(self, get_scores: Callable[[SpeakerCandidate], WindowScores]) -> WindowScores:
        """Return, at each of `frame_indices`, the scores of the candidate that speaks there."""
        merged = np.zeros((3, len(self.frame_indices)))
        for index in np.unique(self.candidate_indices):
            candidate, is_speaking = self.candidates[index], self.candidate_indices == index
            rows = np.searchsorted(candidate.frame_indices, self.frame_indices[is_speaking])
            merged[:, is_speaking] = np.array(astuple(get_scores(candidate)))[:, rows]
        return WindowScores(*merged)


def select_speaker(
    speech: Speech,
    tracks: list[FaceTrack],
    measure: SyncMeasure,
    offset_range: OffsetRange,
    *,
    exclude_bystanders: bool,
) -> SpeakerSelection:
    """Select the speaking face at each speech frame.

    With `exclude_bystanders`, no face that is in view together with the main speaker is selected.

    Raises:
        AcquisitionError: There is too little speech, or no face during it.
    """
    _check_speech_duration(speech)

    def compare(track: FaceTrack, frame_count: int) -> tuple[SyncComparison, WindowScores]:
        comparison = measure.compare_streams(track, speech, offset_range)
        counts = frame_count, int(speech.active.sum())
        return comparison, measure.windows.compute_scores(comparison.score_window, *counts)

    candidates: list[SpeakerCandidate] = []
    for track in tracks:
        indices = track.start + np.flatnonzero(track.visible & speech.active[track.span])
        if len(indices) >= MIN_SPEECH_FRAMES:
            if candidates:  # one comparison at a time bounds the threads and the memory
                candidates[-1].sync_task.result()
            task = submit_background_task(partial(compare, track, len(indices)))
            candidates.append(SpeakerCandidate(track, indices, task))
    if not candidates:
        raise AcquisitionError(
            Reason.NO_FACE,
            "No face can be followed during the speech. Face the camera in good light, and record "
            "at 10 frames a second or more.",
        )
    selection = SpeakerSelection(speech, measure, candidates, *_assign_frames(speech, candidates))
    if not exclude_bystanders or len(selection.turns) == 1:
        return selection
    speaker = selection.main_speaker
    candidates = [
        candidate
        for candidate in candidates
        if candidate is speaker or not np.isin(candidate.frame_indices, speaker.frame_indices).any()
    ]
    return SpeakerSelection(speech, measure, candidates, *_assign_frames(speech, candidates))


def _assign_frames(speech: Speech, candidates: list[SpeakerCandidate]) -> tuple[IntArray, IntArray]:
    if len(candidates) == 1:  # needs no score, so other cues overlap with the comparison
        return candidates[0].frame_indices, np.zeros_like(candidates[0].frame_indices)
    best_scores, assignment = np.full(len(speech.active), -np.inf), np.full(len(speech.active), -1)
    for index, candidate in enumerate(candidates):
        # A face that matches at an offset outside the accepted range is still the speaker.
        scores = np.maximum(
            candidate.sync_scores.longest, candidate.comparison.score_out_of_range()
        )
        is_better = scores > best_scores[candidate.frame_indices]
        frame_indices = candidate.frame_indices[is_better]
        best_scores[frame_indices], assignment[frame_indices] = scores[is_better], index
    return np.flatnonzero(assignment >= 0), assignment[assignment >= 0]


def _check_speech_duration(speech: Speech) -> None:
    is_too_short = len(speech.samples) < MIN_DURATION_S * SAMPLE_RATE
    if not is_too_short and not speech.active.any():
        message = "No speech can be heard. Check the microphone, and speak up."
        raise AcquisitionError(Reason.NO_SPEECH, message)
    if is_too_short or speech.active.sum() < MIN_SPEECH_FRAMES:
        raise AcquisitionError(Reason.TOO_SHORT, _TOO_SHORT_MESSAGE)
