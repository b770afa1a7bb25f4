"""The `face` and `voice` cues: whether the speaker matches the claimed person's templates."""

from dataclasses import dataclass

from talkproof.exceptions import AcquisitionError, Reason
from talkproof.identity.scoring import extract_probe
from talkproof.pad.base import Feature, Presentation
from talkproof.results import CueResult


@dataclass(frozen=True)
class IdentityScorer:
    name: str
    """The modality."""
    description: str
    failure_reason: Reason
    failure_message: str
    required_features: frozenset[Feature]

    def compute_score(self, presentation: Presentation) -> CueResult:
        if (reference := presentation.references.get(self.name)) is None:
            raise AcquisitionError(Reason.CUE_MISSING, f"No {self.name} template is enrolled.")
        samples = presentation.get_samples()
        return reference.score_probe(extract_probe(self.name, reference.matcher, samples))


FACE_SCORER = IdentityScorer(
    "face",
    "Is it this person's face?",
    Reason.WRONG_FACE,
    "The face is not the enrolled one. Face the camera in even light.",
    frozenset({Feature.REFERENCES, Feature.FACE_APPEARANCE}),
)
VOICE_SCORER = IdentityScorer(
    "voice",
    "Is it this person's voice?",
    Reason.WRONG_VOICE,
    "The voice is not the enrolled one. Speak normally, somewhere quiet.",
    frozenset({Feature.REFERENCES, Feature.AUDIO}),
)
