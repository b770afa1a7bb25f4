"""The only decision policy. It fails closed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from talkproof.exceptions import Reason
from talkproof.pad.base import CueScorer, DetailedCueResult
from talkproof.pad.quality import CaptureFault
from talkproof.results import CueResult, Verdict


@dataclass(frozen=True)
class Decision:
    passed: bool | None
    """None if the result is inconclusive."""
    reason: Reason | str | None
    message: str

    def to_fields(self, on_pass: Verdict, on_failure: Verdict) -> dict[str, Any]:
        """Return the `verdict`, `reason` and `message` of a Result."""
        verdict = {True: on_pass, False: on_failure, None: Verdict.INCONCLUSIVE}[self.passed]
        return {"verdict": verdict, "reason": self.reason, "message": self.message}


def make_decision(
    required_scorers: Sequence[CueScorer],
    cues: Mapping[str, CueResult],
    faults: Sequence[CaptureFault] = (),
) -> Decision:
    """Pass only if every required cue is present, no cue failed and no fault blocks.

    Args:
        required_scorers: The cues that must be present, in order of precedence.
        cues: The results by cue name. A failure counts even if its cue is not required.
        faults: A failure is inconclusive only if these explain every failed cue.
    """
    scorers = {scorer.name: scorer for scorer in required_scorers}
    failed_names = [name for name in {**scorers, **cues} if name in cues and not cues[name].passed]
    for name in failed_names:
        if not any(name in fault.explained_cues for fault in faults):
            if isinstance(result := cues[name], DetailedCueResult):
                return Decision(False, result.reason, result.message)
            if scorer := scorers.get(name):
                return Decision(False, scorer.failure_reason, scorer.failure_message)
            return Decision(False, Reason.CUE_FAILED, f"The cue {name!r} failed.")
    for fault in faults:
        if fault.is_blocking or any(name in fault.explained_cues for name in failed_names):
            return Decision(None, fault.reason, fault.message)
    if not cues or scorers.keys() - cues.keys():
        return Decision(None, Reason.CUE_MISSING, "A required cue could not be measured.")
    return Decision(True, None, "Every cue passed.")
