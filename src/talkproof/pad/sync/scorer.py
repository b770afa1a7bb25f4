"""The `sync` cue: whether the audio matches the speaker's lip movement."""

from dataclasses import replace

from talkproof.exceptions import Reason
from talkproof.pad.active_speaker import SpeakerCandidate, SpeakerSelection
from talkproof.pad.base import Feature, Presentation, locate_failure
from talkproof.results import CueResult


class SyncScorer:
    name = "sync"
    description = "Does the voice fit the lips?"
    required_features = frozenset({Feature.AUDIO, Feature.FACE_MOTION})
    failure_reason = Reason.MISMATCH
    failure_message = (
        "The voice does not fit the lips. Record again, with the speaker's mouth in clear view."
    )

    def compute_score(self, presentation: Presentation) -> CueResult:
        selection = presentation.get_selection()
        measure, scores = selection.measure, selection.sync_scores
        result = CueResult.from_score(scores.score, measure.threshold, measure.threshold_source)
        if result.passed:
            return result
        failure = locate_failure(self, result, selection, scores)
        comparison = _find_worst_speaker(selection).comparison
        offset_ms = comparison.estimate_offset_ms()
        if not offset_ms or comparison.score_out_of_range() < result.threshold:
            return failure
        offset = f"{abs(offset_ms):.0f} ms {'late' if offset_ms > 0 else 'early'}"
        message = f"The voice fits the lips, but it is {offset}. Record again, or move the sound."
        score = raise_out_of_sync_score(failure.score, failure.threshold)
        return replace(failure, score=score, reason=Reason.OUT_OF_SYNC, message=message)


def raise_out_of_sync_score(score: float, threshold: float) -> float:
    """Rank the right audio at the wrong offset above other audio. It still fails `threshold`."""
    return max(score, threshold - abs(threshold) / 2)


def estimate_offset_ms(selection: SpeakerSelection, *, sync_passed: bool) -> int | None:
    """Return the main speaker's audio offset, or after a failure that of the worst speaker."""
    speaker = selection.main_speaker if sync_passed else _find_worst_speaker(selection)
    offset_ms = speaker.comparison.estimate_offset_ms()
    return None if offset_ms is None else round(offset_ms)


def _find_worst_speaker(selection: SpeakerSelection) -> SpeakerCandidate:
    worst_row = selection.sync_scores.worst.argmin()
    return selection.candidates[int(selection.candidate_indices[worst_row])]
