"""The rules for revealing a prompt's words and for committing its recording's chunks.

These functions record the times. `talkproof.challenge.timing` tests them after decoding.
"""

from talkproof.service import schemas
from talkproof.service.errors import ApiError, ErrorCode
from talkproof.service.settings import Settings
from talkproof.storage.repositories.links import Commitment, PromptProgress

PART_SIZE = 2
"""In words. A longer part could not be read, said and committed within the window."""
_MAX_CHUNK_COUNT = 400
MAX_CAPTURE_BYTES = 16 * 2**20
_MAX_UPLOAD_COUNT = 3


def reveal_part(
    prompt: PromptProgress, start_index: int, time_s: float, part_size: int = PART_SIZE
) -> schemas.PromptResponse:
    """Reveal the next part, unless the client has yet to receive the last one."""
    words, times_s = prompt.text.split(), prompt.reveal_times_s
    if start_index >= len(times_s):
        times_s += [time_s] * min(part_size, len(words) - len(times_s))
    return schemas.PromptResponse(
        id=prompt.id,
        words=words[: len(times_s)],
        word_count=len(words),
        lapses_in_s=prompt.lapses_at - time_s,
    )


def add_commitments(
    prompt: PromptProgress, request: schemas.CommitRequest, time_s: float, settings: Settings
) -> None:
    """Append the request's new chunks. A repeated chunk keeps its first time."""
    received = [Commitment(chunk.sha256, chunk.size, time_s) for chunk in request.chunks]
    repeated = prompt.commitments[request.start_index :]
    if request.start_index > len(prompt.commitments):
        message = f"start_index must be at most {len(prompt.commitments)}."
        raise ApiError(ErrorCode.INVALID, message)
    is_changed = any(old[:2] != new[:2] for old, new in zip(repeated, received, strict=False))
    if is_changed or (prompt.is_committed and len(received) > len(repeated)):
        raise ApiError(ErrorCode.INVALID, "A commitment cannot be changed, or follow the last.")
    prompt.commitments += received[len(repeated) :]
    prompt.is_committed |= request.is_final
    max_bytes = min(MAX_CAPTURE_BYTES, settings.most_upload_bytes)
    if len(prompt.commitments) > _MAX_CHUNK_COUNT or prompt.committed_byte_count > max_bytes:
        message = f"A capture may have up to {_MAX_CHUNK_COUNT} chunks and {max_bytes:,} bytes."
        raise ApiError(ErrorCode.TOO_LARGE, message)


def count_upload(prompt: PromptProgress) -> None:
    """Allow an upload to start again after a lost connection, but bound one link's cost."""
    if prompt.upload_count >= _MAX_UPLOAD_COUNT:
        raise ApiError(ErrorCode.PROMPT_SPENT, f"A prompt allows {_MAX_UPLOAD_COUNT} uploads.")
    prompt.upload_count += 1
