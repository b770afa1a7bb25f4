"""`check`: liveness, with no claimed identity."""

from talkproof.config import load_settings
from talkproof.media.recording import Source
from talkproof.pad.active_speaker import SpeakerSelection
from talkproof.pad.base import DetailedCueResult
from talkproof.pad.sync.methods import DEFAULT_METHOD, load_sync_measure
from talkproof.pipeline.scoring import DetailedResult, PipelineConfig, PipelineInput, run_pipeline
from talkproof.results import CheckResult, SpeakerBox, Verdict


def check(source: Source, *, method: str = DEFAULT_METHOD) -> CheckResult:
    """Test whether a recording shows a live face that speaks the recorded audio.

    Args:
        source: A path, a file's contents, or a binary file object.
        method: The synchrony method.

    Returns:
        The verdict `live` or `not_live`, or `inconclusive` if the recording cannot be scored.

    Raises:
        SetupError: `method` is unknown, or a model is not available.
        TypeError: `source` has another type.
    """
    return evaluate_liveness(source, PipelineConfig.for_check(load_settings(), method)).result


def evaluate_liveness(source: PipelineInput, config: PipelineConfig) -> DetailedResult[CheckResult]:
    """As `check`, with the measurements that a report plots."""
    output = run_pipeline(source, config)
    fields = output.to_fields(Verdict.LIVE, Verdict.NOT_LIVE)
    if output.decision.passed:
        fields["message"] = "The voice fits the lips, and the face moves like a real one."
    box = _locate_speaker(output.selection) if output.selection else None
    if box and box.faces_in_view > 1:
        fields["message"] += f" This is face {box.number} of {box.faces_in_view}, from the left."
    failures = [cue for cue in output.cues.values() if isinstance(cue, DetailedCueResult)]
    result = CheckResult(
        **fields,
        score=output.cues["sync"].score if "sync" in output.cues else None,
        threshold=load_sync_measure(config.method).threshold,
        method=config.method,
        speaker=box,
        stretches=[segment for failure in failures for segment in failure.segments],
    )
    return DetailedResult(result, output.selection)


def _locate_speaker(selection: SpeakerSelection) -> SpeakerBox:
    speaker = selection.main_speaker
    frame_index, box = speaker.frame_indices[len(speaker.frame_indices) // 2], speaker.track.box
    lefts = [c.track.box[0] for c in selection.candidates if frame_index in c.frame_indices]
    return SpeakerBox(*box, number=sorted(lefts).index(box[0]) + 1, faces_in_view=len(lefts))
