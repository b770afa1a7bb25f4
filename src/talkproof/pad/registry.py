"""The cue registry. The decision, the reports, the console and evaluation iterate over it."""

from talkproof.exceptions import SetupError
from talkproof.pad.base import CueScorer
from talkproof.pad.continuity import ContinuityScorer
from talkproof.pad.identity import FACE_SCORER, VOICE_SCORER
from talkproof.pad.motion import MotionScorer
from talkproof.pad.prompt import PromptScorer
from talkproof.pad.sync.scorer import SyncScorer
from talkproof.pad.synthetic_face import SyntheticFaceScorer
from talkproof.pad.synthetic_voice import SyntheticVoiceScorer
from talkproof.pad.word_sync import WordSyncScorer

# The first failed cue gives the reason. Identity comes last, so that the reason for any other
# failure reveals nothing about the face and voice scores.
_SCORERS: list[CueScorer] = [
    MotionScorer(),
    SyncScorer(),
    PromptScorer(),
    ContinuityScorer(),
    WordSyncScorer(),
    SyntheticFaceScorer(),
    SyntheticVoiceScorer(),
    FACE_SCORER,
    VOICE_SCORER,
]


def get_cue_scorers() -> tuple[CueScorer, ...]:
    """Return the registered cues, in order of precedence."""
    return tuple(_SCORERS)


def register_cue_scorer(scorer: CueScorer) -> None:
    """Add a cue to every later request, before the identity cues.

    Raises:
        SetupError: A cue of that name is already registered.
    """
    if any(other.name == scorer.name for other in _SCORERS):
        raise SetupError(f"A cue named {scorer.name!r} is already registered.")
    _SCORERS.insert(_SCORERS.index(FACE_SCORER), scorer)
