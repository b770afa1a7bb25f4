"""One-to-one verification of a recording against a claimed person."""

from collections.abc import Mapping
from dataclasses import dataclass

from talkproof.challenge.phrase_verification import Prompt
from talkproof.exceptions import Reason
from talkproof.identity.matcher import Template
from talkproof.identity.registry import MatcherConfig
from talkproof.media.recording import get_source_path
from talkproof.pipeline.scoring import DetailedResult, PipelineConfig, PipelineInput, run_pipeline
from talkproof.results import Verdict, VerifyResult
from talkproof.storage.repositories.challenges import Challenge

_CHALLENGE_MESSAGES = {
    Reason.CHALLENGE_UNKNOWN: "This person has no such challenge. Ask for a new one.",
    Reason.CHALLENGE_USED: "The challenge has had its one attempt. Ask for a new one.",
    Reason.CHALLENGE_EXPIRED: "The challenge has expired. Ask for a new one, and answer at once.",
}


@dataclass(frozen=True)
class VerificationRequest:
    """Everything that an attempt needs from the store, so that any process can score it."""

    person: str
    templates: Mapping[str, Template]
    matcher_config: MatcherConfig
    pipeline_config: PipelineConfig
    prompt: Prompt | None = None
    challenge: Challenge | Reason | None = None
    """The consumed challenge, or the reason why it was invalid."""


def verify_recording(
    source: PipelineInput, request: VerificationRequest
) -> DetailedResult[VerifyResult]:
    """Score one attempt. An invalid challenge is rejected unscored, so that it leaks no score."""
    if isinstance(reason := request.challenge, Reason):
        result = VerifyResult(
            path=get_source_path(source),
            person=request.person,
            verdict=Verdict.REJECT,
            reason=reason,
            message=_CHALLENGE_MESSAGES[reason],
        )
        return DetailedResult(result)
    references = request.matcher_config.create_references(request.templates)
    output = run_pipeline(source, request.pipeline_config, request.prompt, references)
    margins = [
        (cue.score - cue.threshold) / references[name].matcher.spread
        for name, cue in output.cues.items()
        if name in references
    ]
    result = VerifyResult(
        **output.to_fields(Verdict.ACCEPT, Verdict.REJECT),
        person=request.person,
        fused_score=round(sum(margins) / len(margins), 4) if margins else None,
    )
    return DetailedResult(result, output.selection)
