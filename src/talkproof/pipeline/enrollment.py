"""The only enrollment logic, for the library, the service and evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from talkproof.challenge.phrase_verification import Prompt
from talkproof.exceptions import Reason, SetupError
from talkproof.identity.matcher import Template
from talkproof.identity.registry import MODALITIES, MatcherConfig
from talkproof.identity.sampling import SpeakerSamples
from talkproof.identity.scoring import SEGMENT_MARGIN, extract_probe
from talkproof.pipeline.scoring import PipelineConfig, PipelineInput, run_pipeline
from talkproof.results import EnrollResult, Verdict
from talkproof.types import BoolArray, FloatArray

_DIFFERENT_PEOPLE = "The clips do not all show one person. Record that person alone, in even light."


@dataclass(frozen=True)
class EnrollmentClip:
    """One clip's result and, if it passed, its features by modality."""

    result: EnrollResult
    features: Mapping[str, FloatArray] = field(default_factory=dict)


def extract_enrollment_features(
    source: PipelineInput,
    person: str,
    matcher_config: MatcherConfig,
    pipeline_config: PipelineConfig,
    prompt: Prompt | None = None,
) -> EnrollmentClip:
    """Score one clip, and extract its features if it passes and shows one person."""
    output = run_pipeline(source, replace(pipeline_config, for_enrollment=True), prompt)
    fields = output.decision.to_fields(Verdict.ENROLLED, Verdict.REFUSED)
    result = EnrollResult(
        **fields, path=output.path, person=person, capture_faults=output.fault_reasons
    )
    if not (result.passed and output.presentation):
        return EnrollmentClip(result)
    samples, face_matcher = output.presentation.get_samples(), matcher_config.get_matcher("face")
    faces = [
        extract_probe("face", face_matcher, SpeakerSamples(samples.audio, [turn])).features
        for turn in samples.turns
    ]
    if not _find_largest_cluster(faces, matcher_config).all():
        return EnrollmentClip(_refuse_different_people(result))
    voice = extract_probe("voice", matcher_config.get_matcher("voice"), samples).features
    return EnrollmentClip(result, {"face": np.concatenate(faces), "voice": voice})


def create_enrollment(
    clips: Sequence[EnrollmentClip], matcher_config: MatcherConfig, *, min_clip_count: int = 1
) -> tuple[list[EnrollResult], dict[str, Template]]:
    """Create templates from the passed clips that show the person in the majority of them.

    Returns:
        Each clip's final result, and the templates by modality. There are no templates if fewer
        than `min_clip_count` clips remain.

    Raises:
        SetupError: A matcher returned an invalid template.
    """
    results = [clip.result for clip in clips]
    indices = [index for index, result in enumerate(results) if result.passed]
    cluster = _find_largest_cluster([clips[i].features["face"] for i in indices], matcher_config)
    for index, is_member in zip(indices, cluster, strict=True):
        if not is_member or cluster.mean() <= 0.5:
            results[index] = _refuse_different_people(results[index])
    features = [clips[index].features for index in indices if results[index].passed]
    templates = {}
    for modality in MODALITIES if len(features) >= min_clip_count else ():
        matcher = matcher_config.get_matcher(modality)
        values = matcher.enroll([clip_features[modality] for clip_features in features])
        if np.ndim(values) != 1 or not np.isfinite(values).all():
            raise SetupError(f"Matcher {matcher.name!r} must return a finite 1-D template.")
        templates[modality] = Template(matcher.name, values)
    return results, templates


def _refuse_different_people(result: EnrollResult) -> EnrollResult:
    reason = Reason.DIFFERENT_PEOPLE
    return replace(result, verdict=Verdict.REFUSED, reason=reason, message=_DIFFERENT_PEOPLE)


def _find_largest_cluster(faces: Sequence[FloatArray], config: MatcherConfig) -> BoolArray:
    """Return which of `faces` match the one that has the most matches."""
    if len(faces) < 2:
        return np.ones(len(faces), bool)
    matcher = config.get_matcher("face")
    templates = np.array([matcher.enroll([face]) for face in faces])
    scores = np.array([matcher.compare(templates, face) for face in faces])
    # A single-clip template is noisy, so it has the same margin as a segment of a probe.
    min_score = config.get_threshold(matcher).value - SEGMENT_MARGIN * matcher.spread
    matches = (scores >= min_score) | np.eye(len(faces), dtype=bool)
    return np.asarray(matches[matches.sum(axis=1).argmax()])
