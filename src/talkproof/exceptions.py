"""Reason codes and exceptions. Every exception can be pickled, to leave a worker process."""

import math
from enum import StrEnum


class Reason(StrEnum):
    """A stable code for each way in which a recording does not pass."""

    UNREADABLE = "unreadable"
    TOO_LARGE = "too_large"
    ABORTED = "aborted"
    TOO_SHORT = "too_short"
    NO_VIDEO = "no_video"
    NO_AUDIO = "no_audio"
    NO_SPEECH = "no_speech"
    NO_FACE = "no_face"
    MISMATCH = "mismatch"
    OUT_OF_SYNC = "out_of_sync"
    STILL_FACE = "still_face"
    SYNTHETIC_FACE = "synthetic_face"
    WRONG_FACE = "wrong_face"
    WRONG_VOICE = "wrong_voice"
    WRONG_PROMPT = "wrong_prompt"
    SPLICED = "spliced"
    SYNTHETIC_VOICE = "synthetic_voice"
    FROZEN_VIDEO = "frozen_video"
    DROPPED_FRAMES = "dropped_frames"
    LOW_FRAME_RATE = "low_frame_rate"
    CAMERA_ROTATED = "camera_rotated"
    OVEREXPOSED = "overexposed"
    UNDEREXPOSED = "underexposed"
    FACE_TOO_SMALL = "face_too_small"
    FACE_CROPPED = "face_cropped"
    FACE_TURNED = "face_turned"
    MOUTH_COVERED = "mouth_covered"
    AUDIO_CLIPPED = "audio_clipped"
    NOISY_AUDIO = "noisy_audio"
    WEAK_EVIDENCE = "weak_evidence"
    EXTRA_SPEECH = "extra_speech"
    CUE_FAILED = "cue_failed"
    CUE_MISSING = "cue_missing"
    CHALLENGE_UNKNOWN = "challenge_unknown"
    CHALLENGE_USED = "challenge_used"
    CHALLENGE_EXPIRED = "challenge_expired"
    LATE_COMMITMENT = "late_commitment"
    COMMITMENT_MISMATCH = "commitment_mismatch"
    LOCKED_OUT = "locked_out"
    DIFFERENT_PEOPLE = "different_people"
    UNKNOWN_PERSON = "unknown_person"
    ALREADY_ENROLLED = "already_enrolled"
    ENROLLMENT_CHANGED = "enrollment_changed"
    AMBIGUOUS = "ambiguous"
    MATCHER_UNAVAILABLE = "matcher_unavailable"


class AcquisitionError(Exception):
    """A failure to acquire: the recording cannot be scored. `message` is for the end user."""

    def __init__(self, reason: Reason | str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class SetupError(Exception):
    """Invalid usage or configuration, such as a missing model. The message names the remedy."""


class MatcherDownloadError(SetupError):
    """The model file of a default matcher could not be downloaded."""


class UnsupportedLanguageError(SetupError):
    """Prompts are not offered in the requested language."""


class InvalidNameError(SetupError):
    """A person's name is empty, too long or contains forbidden characters."""


class UnknownPersonError(SetupError):
    """The person named by the only argument is not enrolled."""

    def __str__(self) -> str:
        return f"No one is enrolled as {self.args[0]!r}. Enroll them first."


class PersonExistsError(SetupError):
    """The person named by the only argument is already enrolled."""

    def __str__(self) -> str:
        return f"{self.args[0]!r} is already enrolled. Use another name, or set `replace`."


class LockedOut(Exception):
    """Too many of a person's recent challenges were not passed.

    Attributes:
        retry_after_s: Seconds until a challenge can be issued again.
    """

    def __init__(self, retry_after_s: int) -> None:
        super().__init__(retry_after_s)
        self.retry_after_s = retry_after_s

    def __str__(self) -> str:
        return f"Too many attempts. Try again in {math.ceil(self.retry_after_s / 60)} minute(s)."
