"""The protocol of a cue, and the presentation that every cue reads."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from talkproof.audio.vad import Speech, detect_speech
from talkproof.challenge.phrase_verification import Transcript
from talkproof.challenge.timing import CommitmentTiming
from talkproof.exceptions import AcquisitionError, Reason
from talkproof.face.track import FaceTrack
from talkproof.identity.sampling import SpeakerSamples
from talkproof.identity.scoring import Reference
from talkproof.media.timeline import FPS
from talkproof.pad.active_speaker import SpeakerSelection
from talkproof.pad.windows import WindowScores
from talkproof.results import CueResult, FailedSegment
from talkproof.types import FloatArray


class Feature(Enum):
    """An input of a cue. A capture fault that degrades one explains that cue's failure."""

    AUDIO = auto()
    FACE_MOTION = auto()
    FACE_APPEARANCE = auto()
    PROMPT = auto()
    """Only some requests have a prompt or references. Without them, the cue does not apply."""
    REFERENCES = auto()


@dataclass(frozen=True)
class Presentation:
    """A recording that was decoded and tracked once. The pipeline sets the optional fields."""

    speech: Speech
    tracks: list[FaceTrack]
    transcript: Transcript | None = None
    references: Mapping[str, Reference] = field(default_factory=dict)
    """The claimed person's templates, by modality."""
    selection: SpeakerSelection | None = None
    timing: CommitmentTiming | None = None
    """Only for a capture link's recording."""

    @property
    def audio(self) -> FloatArray:
        return self.speech.samples

    def replace_audio(self, audio: FloatArray) -> "Presentation":
        return Presentation(detect_speech(audio), self.tracks)

    def get_selection(self) -> SpeakerSelection:
        """Return the speaker selection. Raises AcquisitionError if no face speaks."""
        if self.selection is None:
            raise AcquisitionError(Reason.NO_FACE, "No speaking face was found.")
        return self.selection

    def get_samples(self) -> SpeakerSamples:
        """Return the matchers' input, from exactly the frames on which synchrony is scored."""
        return SpeakerSamples(self.audio, self.get_selection().turns)


class CueScorer(Protocol):
    """One test of a presentation. It is sent to worker processes, so it must be picklable."""

    @property
    def name(self) -> str:
        """The key in a result's `cues`."""

    @property
    def description(self) -> str:
        """The yes-or-no question that reports show."""

    @property
    def required_features(self) -> Set[Feature]: ...

    @property
    def failure_reason(self) -> Reason | str: ...

    @property
    def failure_message(self) -> str:
        """Plain text for the end user: one sentence of cause, then the remedy."""

    def compute_score(self, presentation: Presentation) -> CueResult:
        """Score the presentation. Raise AcquisitionError if nothing can be measured."""


def select_scorers(
    scorers: Sequence[CueScorer], *, has_prompt: bool, has_references: bool
) -> list[CueScorer]:
    """Return the scorers that apply to a request with the given inputs."""
    inputs = {Feature.PROMPT: has_prompt, Feature.REFERENCES: has_references}
    return [s for s in scorers if all(inputs.get(f, True) for f in s.required_features)]


@dataclass(frozen=True)
class DetailedCueResult(CueResult):
    """A failure whose reason and message override those of its scorer."""

    reason: Reason | str
    message: str
    segments: Sequence[FailedSegment] = ()


def locate_failure(
    scorer: CueScorer, result: CueResult, selection: SpeakerSelection, scores: WindowScores
) -> DetailedCueResult:
    """Add the failed time spans of `scores` to a failed `result` and to its message."""
    segments = []
    for start, stop in scores.find_failures(result.threshold):
        first, last = selection.frame_indices[[start, stop - 1]].tolist()
        segments.append(FailedSegment(scorer.name, first / FPS, (last + 1) / FPS))
    spans = ", ".join(f"{s.start_s:.1f} to {s.end_s:.1f} s" for s in segments[:3])
    spans += f" and {len(segments) - 3} more times" if len(segments) > 3 else ""
    cause, _, remedy = scorer.failure_message.partition(". ")
    message = f"{cause} from {spans}. {remedy}" if segments else scorer.failure_message
    return DetailedCueResult(
        **vars(result), reason=scorer.failure_reason, message=message, segments=segments
    )
