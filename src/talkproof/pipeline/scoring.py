"""The one cue pipeline: preprocess, transcribe, select the speaker, score every cue, decide."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Generic, TypeVar

import cv2

from talkproof.audio.vad import load_vad_model
from talkproof.challenge.phrase_verification import Prompt, transcribe_response
from talkproof.config import Settings
from talkproof.exceptions import AcquisitionError, Reason
from talkproof.identity.scoring import Reference
from talkproof.media.recording import Source, get_source_path
from talkproof.models.catalog import TRACKING_MODELS
from talkproof.models.runtime import load_image_model
from talkproof.pad.active_speaker import SpeakerSelection, select_speaker
from talkproof.pad.base import CueScorer, Presentation, select_scorers
from talkproof.pad.motion import load_motion_model
from talkproof.pad.quality import (
    CaptureFault,
    find_blocking_faults,
    find_quality_faults,
    find_timing_faults,
    find_weak_evidence,
)
from talkproof.pad.registry import get_cue_scorers
from talkproof.pad.sync.measure import DEFAULT_OFFSET_RANGE, OffsetRange
from talkproof.pad.sync.methods import DEFAULT_METHOD, load_sync_measure
from talkproof.pad.sync.scorer import estimate_offset_ms
from talkproof.pad.synthetic_face import load_synthetic_face_model
from talkproof.pipeline.decision import Decision, make_decision
from talkproof.pipeline.preprocessing import preprocess_recording
from talkproof.pipeline.streaming import Capture, preprocess_capture
from talkproof.results import CueResult, Result, Verdict

PipelineInput = Source | Capture | Presentation | AcquisitionError
"""A recording, a capture, their preprocessed form, or the error that prevented scoring."""
_Result = TypeVar("_Result", bound=Result, covariant=True)
_OUT_OF_MEMORY_MESSAGE = "The machine ran out of memory. Free some, or save the video at 1080p."


@dataclass(frozen=True)
class PipelineConfig:
    """The policy of a request. It is picklable, so that a worker applies the caller's cues."""

    method: str = DEFAULT_METHOD
    for_identity: bool = False
    """Extract portraits, and attribute the speech to one person and never to a bystander."""
    offset_range: OffsetRange = DEFAULT_OFFSET_RANGE
    for_enrollment: bool = False
    """Refuse a capture fault that would degrade a template, even if every cue passes."""
    scorers: tuple[CueScorer, ...] = field(default_factory=get_cue_scorers)
    known_cues: Mapping[str, CueResult] = field(default_factory=dict)
    """Results for this same recording, which are not computed again."""

    @classmethod
    def for_check(cls, settings: Settings, method: str = DEFAULT_METHOD) -> "PipelineConfig":
        return cls(method, False, (DEFAULT_OFFSET_RANGE[0], settings.check_max_audio_delay_ms))

    @classmethod
    def for_verification(cls, settings: Settings) -> "PipelineConfig":
        """The policy of `enroll`, `verify` and `identify`."""
        return cls(DEFAULT_METHOD, True, (DEFAULT_OFFSET_RANGE[0], settings.max_audio_delay_ms))


@dataclass(frozen=True)
class DetailedResult(Generic[_Result]):
    """A result, with the measurements that a report plots if a speaker was found."""

    result: _Result
    selection: SpeakerSelection | None = None


@dataclass(frozen=True)
class PipelineOutput:
    path: str | None
    decision: Decision
    cues: dict[str, CueResult] = field(default_factory=dict)
    presentation: Presentation | None = None
    faults: Sequence[CaptureFault] = ()

    @property
    def selection(self) -> SpeakerSelection | None:
        return self.presentation.selection if self.presentation else None

    @property
    def fault_reasons(self) -> list[Reason | str]:
        return [] if self.decision.passed else list(dict.fromkeys(f.reason for f in self.faults))

    def to_fields(self, on_pass: Verdict, on_failure: Verdict) -> dict[str, Any]:
        """Return the fields of a ScoredResult."""
        cues = {name: CueResult(*astuple(cue)[:4]) for name, cue in self.cues.items()}
        offset_ms = None
        if self.selection and "sync" in cues:
            offset_ms = estimate_offset_ms(self.selection, sync_passed=cues["sync"].passed)
        fields: dict[str, Any] = {"path": self.path, "cues": cues, "offset_ms": offset_ms}
        fields["capture_faults"] = self.fault_reasons
        return fields | self.decision.to_fields(on_pass, on_failure)


def run_pipeline(
    source: PipelineInput,
    config: PipelineConfig,
    prompt: Prompt | None = None,
    references: Mapping[str, Reference] | None = None,
) -> PipelineOutput:
    """Score every cue that applies, and decide. A bad recording gives an inconclusive decision.

    Args:
        source: What to score.
        config: The policy.
        prompt: The phrase that must be said. If it is recognized, only its words are scored.
        references: The claimed person's templates, by modality.

    Raises:
        SetupError: A model or the synchrony method is not available.
    """
    dense_landmarks = load_sync_measure(config.method).needs_dense_landmarks
    path = get_source_path(source)
    try:
        if isinstance(source, AcquisitionError):
            raise source
        if isinstance(source, Capture):
            source = preprocess_capture(source)
        elif not isinstance(source, Presentation):
            options = {"for_identity": config.for_identity, "dense_landmarks": dense_landmarks}
            source = preprocess_recording(source, **options)
        return replace(_score_presentation(source, config, prompt, references), path=path)
    except AcquisitionError as error:
        fault = CaptureFault(error.reason, error.message)
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and error.code != cv2.Error.StsNoMem:
            raise
        fault = CaptureFault(Reason.ABORTED, _OUT_OF_MEMORY_MESSAGE)
    return PipelineOutput(path, make_decision(config.scorers, {}, [fault]), faults=[fault])


def load_pipeline_models() -> None:
    """Load the liveness models, so that the first recording does not wait for them."""
    for asset in TRACKING_MODELS:
        load_image_model(asset)
    load_sync_measure(DEFAULT_METHOD)
    load_motion_model()
    load_synthetic_face_model()
    load_vad_model()


def _score_presentation(
    presentation: Presentation,
    config: PipelineConfig,
    prompt: Prompt | None,
    references: Mapping[str, Reference] | None,
) -> PipelineOutput:
    speech, tracks, timing = presentation.speech, presentation.tracks, presentation.timing
    transcript = None
    if prompt and speech.active.any():
        transcript = transcribe_response(speech, prompt, presentation.transcript)
    if transcript and transcript.matches_prompt:
        speech = replace(speech, active=transcript.restrict_activity(speech.active))
    scorers = select_scorers(
        config.scorers, has_prompt=prompt is not None, has_references=references is not None
    )
    presentation, faults = Presentation(speech, tracks, transcript, references or {}), []
    try:
        selection = select_speaker(
            speech,
            tracks,
            load_sync_measure(config.method),
            config.offset_range,
            exclude_bystanders=config.for_identity,
        )
        presentation = replace(presentation, selection=selection)
    except AcquisitionError as error:
        faults.append(CaptureFault(error.reason, error.message, [s.name for s in scorers]))

    # In reverse, the cues that need no synchrony overlap with its background task.
    outcomes = {s.name: _compute_cue(s, presentation, config) for s in reversed(scorers)}
    cues: dict[str, CueResult] = {}
    for name, outcome in reversed(outcomes.items()):
        if isinstance(outcome, CueResult):
            cues[name] = outcome
        elif not faults and all(cue.passed for cue in cues.values()):  # else it is a consequence
            faults.append(outcome)
    if presentation.selection:
        faults += find_blocking_faults(presentation)
        if config.for_enrollment or faults or not all(cue.passed for cue in cues.values()):
            faults = find_quality_faults(presentation, scorers, config.for_enrollment) + faults
            faults += find_weak_evidence(presentation, cues.get("sync"))
    faults = find_timing_faults(timing, transcript, scorers) + faults
    return PipelineOutput(None, make_decision(scorers, cues, faults), cues, presentation, faults)


def _compute_cue(
    scorer: CueScorer, presentation: Presentation, config: PipelineConfig
) -> CueResult | CaptureFault:
    if scorer.name in config.known_cues:
        return config.known_cues[scorer.name]
    try:
        return scorer.compute_score(presentation)
    except AcquisitionError as error:
        return CaptureFault(error.reason, error.message)
