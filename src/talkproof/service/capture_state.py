"""What the browser is told about its link."""

from talkproof.exceptions import Reason
from talkproof.pad.quality import LATE_MESSAGE, QUALITY_CHECKS
from talkproof.results import Result, Verdict
from talkproof.service import schemas
from talkproof.storage.repositories.links import Link

ENROLLMENT_CLIP_COUNT = 4
_HINTS: dict[str, str] = {
    Reason.NO_FACE: "We could not see your face. Keep it in the oval, with light on it.",
    Reason.NO_SPEECH: "We could not hear you. Check your microphone, and speak up.",
    Reason.NO_AUDIO: "We got no sound. Check your microphone.",
    Reason.NO_VIDEO: "We got no picture. Check your camera.",
    Reason.TOO_SHORT: "That was too short. Say all of the words, at an easy pace.",
    Reason.OUT_OF_SYNC: "Your sound lags the picture. Try without a wireless headset.",
    Reason.WRONG_PROMPT: "We did not catch the words. Say them once, clearly, and nothing else.",
    Reason.SPLICED: "The picture jumped. Hold still, and say the words in one go.",
    Reason.CHALLENGE_EXPIRED: "That took too long. Say the next words as soon as they appear.",
    Reason.LATE_COMMITMENT: LATE_MESSAGE,
    Reason.COMMITMENT_MISMATCH: "The recording was changed on its way. Try another connection.",
    Reason.UNREADABLE: "The recording did not come through. Please try again.",
    Reason.ABORTED: "Something went wrong on our side. Please try again.",
    **{reason: check.message for reason, check in QUALITY_CHECKS.items()},
}
# Every other cue shares one hint, so that an impostor does not learn which of them failed.
_DEFAULT_HINT = (
    "That did not work. Face the camera in even light, somewhere quiet, and speak normally."
)


def create_capture_state(link: Link, lockout_s: int) -> schemas.CaptureState:
    progress, is_enrollment = link.progress, link.config.purpose == "enroll"
    status: schemas.CaptureStatus = "expired" if link.is_expired else "open"
    if progress.status != "pending" and progress.result:
        status = "failed" if progress.result["reason"] is not None else "passed"
    return schemas.CaptureState(
        **vars(link.config),
        id=link.id,
        status=status,
        is_scoring=link.is_open and progress.scoring_prompt_id is not None,
        attempts_left=link.config.max_prompts - progress.prompt_count if link.is_open else 0,
        lockout_s=lockout_s,
        recordings_kept=progress.recording_count,
        recordings_needed=ENROLLMENT_CLIP_COUNT if is_enrollment else 1,
        hint=progress.hint,
    )


def select_hint(result: Result) -> str | None:
    """Name the first capture fault whether or not it explains the failure.

    Otherwise a deliberate fault would reveal whether the face or the voice had matched.
    """
    if result.reason is None:
        return None
    is_own_hint = result.verdict is not Verdict.INCONCLUSIVE and result.reason in _HINTS
    reasons = [result.reason] if is_own_hint else [*result.capture_faults, result.reason]
    return _HINTS.get(reasons[0], _DEFAULT_HINT)
