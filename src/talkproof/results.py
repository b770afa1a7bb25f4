"""The result types of the public API."""

import math
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, NoReturn

from talkproof.exceptions import Reason

MIN_SCORE = -1e9
"""Replaces a score that is not finite, so that it fails at any threshold and is valid JSON."""


class Verdict(StrEnum):
    LIVE = "live"
    NOT_LIVE = "not_live"
    ACCEPT = "accept"
    REJECT = "reject"
    MATCH = "match"
    NO_MATCH = "no_match"
    ENROLLED = "enrolled"
    REFUSED = "refused"
    INCONCLUSIVE = "inconclusive"


class _NoTruthValue:
    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} has no truth value, because `if result:` would accept a "
            "failure. Test its `passed` attribute."
        )


@dataclass(frozen=True)
class CueResult(_NoTruthValue):
    """One cue's score. A higher score is more genuine, and passes at or above the threshold."""

    score: float
    threshold: float
    passed: bool
    threshold_source: str

    @staticmethod
    def from_score(score: float, threshold: float, threshold_source: str) -> "CueResult":
        """Round both values to four decimals and compare them. NaN and infinity fail."""
        score = round(float(score), 4) if math.isfinite(score) else MIN_SCORE
        threshold = round(float(threshold), 4)
        return CueResult(score, threshold, score >= threshold, threshold_source)


@dataclass(frozen=True, kw_only=True)
class Result(_NoTruthValue):
    """The verdict on one recording. `reason` is None exactly when it passed."""

    path: str | None
    verdict: Verdict
    reason: Reason | str | None
    message: str
    capture_faults: list[Reason | str] = field(default_factory=list)
    """The defects of a recording that did not pass, whether or not they explain that."""

    @property
    def passed(self) -> bool:
        return self.verdict in (Verdict.LIVE, Verdict.ACCEPT, Verdict.MATCH, Verdict.ENROLLED)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-serializable values."""
        return asdict(self)


@dataclass(frozen=True, kw_only=True)
class ScoredResult(Result):
    cues: dict[str, CueResult] = field(default_factory=dict)
    offset_ms: int | None = None
    """Positive when the audio is later than the video. None if it matches at no offset."""


@dataclass(frozen=True)
class SpeakerBox:
    """The speaker's median bounding box, in pixels of the upright frame."""

    left: int
    top: int
    width: int
    height: int
    number: int
    """The 1-based position from the left among `faces_in_view`."""
    faces_in_view: int


@dataclass(frozen=True)
class FailedSegment:
    """A time span in which a cue failed."""

    cue: str
    start_s: float
    end_s: float


@dataclass(frozen=True, kw_only=True)
class CheckResult(ScoredResult):
    score: float | None = None
    threshold: float
    method: str
    speaker: SpeakerBox | None = None
    stretches: list[FailedSegment] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class VerifyResult(ScoredResult):
    person: str
    fused_score: float | None = None
    """The mean margin of face and voice, in impostor standard deviations. It decides nothing."""

    @property
    def accepted(self) -> bool:
        return self.verdict is Verdict.ACCEPT


@dataclass(frozen=True, kw_only=True)
class EnrollResult(Result):
    person: str


@dataclass(frozen=True)
class Enrollment(_NoTruthValue):
    """A result for each clip. The person is enrolled if any clip passed."""

    person: str
    clips: list[EnrollResult]

    @property
    def passed(self) -> bool:
        return any(clip.passed for clip in self.clips)


@dataclass(frozen=True)
class Candidate:
    person: str
    score: float
    """The face score."""
    cues: dict[str, CueResult]


@dataclass(frozen=True, kw_only=True)
class IdentifyResult(ScoredResult):
    person: str | None = None
    candidates: list[Candidate] = field(default_factory=list)
