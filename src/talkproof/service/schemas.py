"""The API's request and response bodies."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, HttpUrl

from talkproof.challenge.language import LANGUAGES
from talkproof.exceptions import InvalidNameError, Reason
from talkproof.reporting.drawing import Plot
from talkproof.results import CheckResult, CueResult, Verdict
from talkproof.storage.repositories.audit import AuditEntry
from talkproof.storage.repositories.people import MAX_NAME_LENGTH, Person, normalize_name

Purpose = Literal["enroll", "verify"]
CaptureStatus = Literal["open", "passed", "failed", "expired"]


def validate_name(name: str) -> str:
    """Reject a name that normalization would change, so that distinct ids never collide."""
    if normalize_name(name) != name:
        raise InvalidNameError("The name must be in Unicode normalization form NFC.")
    return name


class ChallengeRequest(BaseModel, extra="forbid"):
    person: str = Field(min_length=1, max_length=MAX_NAME_LENGTH, examples=["ada"])
    purpose: Literal["enroll", "enrol", "verify"]
    reference: str | None = Field(None, max_length=500, description="Returned unchanged.")
    return_url: HttpUrl | None = Field(None, description="The final redirect, plus `challenge=ID`.")
    attempts: int = Field(3, ge=1, le=5, description="The number of prompts of a verify link.")
    replace: bool = Field(False, description="Whether to replace an existing enrollment.")
    language: str | None = Field(
        None,
        max_length=35,
        description=f"Of the prompts: {', '.join(LANGUAGES)}, or a tag such as pt-BR.",
        examples=["en"],
    )
    read_first: bool = Field(
        False,
        description="Show each whole prompt before its recording, for a person who needs that. "
        "It gives a forger 30 s more.",
    )


class ChallengeResponse(BaseModel):
    id: str
    person: str
    purpose: Purpose
    language: str
    read_first: bool
    reference: str | None
    status: Literal["pending", "complete", "redeemed", "expired"]
    expires_at: datetime
    verdict: Annotated[Verdict | None, Field(description="Only if `status` is `complete`.")] = None
    reason: Reason | str | None = None
    message: str | None = None
    cues: dict[str, CueResult] = {}
    capture_faults: list[Reason | str] = []


class CreatedChallengeResponse(ChallengeResponse):
    capture_url: str


@dataclass(frozen=True, kw_only=True)
class CheckResponse(CheckResult):
    plots: list[Plot]


class PeoplePage(BaseModel):
    people: list[Person]
    next: str | None = Field(description="Pass as `after` for the next page.")


class AuditPage(BaseModel):
    entries: list[AuditEntry]
    next: int | None = Field(description="Pass as `before` for the next page.")


class CaptureState(BaseModel):
    """The browser's view of a link. It holds no name, no score and no cue."""

    id: str
    purpose: Purpose
    language: str
    read_first: bool
    status: CaptureStatus
    is_scoring: bool = Field(description="Whether an upload awaits its result.")
    attempts_left: int = Field(description="The number of prompts that may still be issued.")
    lockout_s: int = Field(description="Seconds until the person's lock-out ends, or 0.")
    recordings_kept: int
    recordings_needed: int
    hint: str | None = None
    return_url: str | None


class PromptResponse(BaseModel):
    id: str
    words: list[str] = Field(description="Those that have been revealed.")
    word_count: int
    lapses_in_s: float


class RevealRequest(BaseModel, extra="forbid"):
    start_index: int = Field(ge=0, description="The number of words that the client has.")


class ChunkDigest(BaseModel, extra="forbid"):
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    size: int = Field(gt=0, description="In bytes. Leave empty chunks out.")


class CommitRequest(BaseModel, extra="forbid"):
    start_index: int = Field(ge=0, description="The index of the first of `chunks`.")
    chunks: list[ChunkDigest]
    is_final: bool = Field(False, description="Whether the recording ends with these chunks.")
