"""Receives a capture's bytes, checks them against their commitments, and has them preprocessed."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable

from starlette.concurrency import run_in_threadpool

from talkproof.exceptions import AcquisitionError, Reason
from talkproof.service.capture_session import Attempt, CaptureInput, CaptureSessionService
from talkproof.service.errors import ApiError, ErrorCode, enforce_upload_timeout
from talkproof.service.settings import Settings
from talkproof.service.upload_queue import UploadQueue
from talkproof.storage.database import utc_now

_NOT_COMMITTED_MESSAGE = (
    "The upload must be exactly the chunks that were committed during the recording, and the last "
    "commitment must set is_final."
)


class CaptureUpload:
    """One connection's upload. While it waits for bytes, it holds no thread and no worker."""

    def __init__(
        self,
        sessions: CaptureSessionService,
        queue: UploadQueue,
        settings: Settings,
        attempt: Attempt,
    ) -> None:
        self._sessions, self._queue, self._settings = sessions, queue, settings
        self._attempt = attempt
        self._chunks: list[bytes] = []
        self._partial_chunk, self._is_receiving = bytearray(), True
        self._has_new_chunks = asyncio.Event()

    async def receive_recording(
        self, body: AsyncIterator[bytes], add_bytes: Callable[[int], None]
    ) -> tuple[Attempt, CaptureInput]:
        """Receive all of `body`, and consume the prompt.

        Raises:
            ApiError: The upload stalled, or has more or fewer bytes than were committed.
        """
        preprocessing, mismatch = asyncio.create_task(self._preprocess_chunks()), None
        try:
            try:
                await self._receive_chunks(body, add_bytes)
            except AcquisitionError as error:
                mismatch = error.with_traceback(None)
            # At once, so that a page that reloads now sees that a result is coming.
            attempt = await run_in_threadpool(self._sessions.consume_prompt, self._attempt)
        finally:
            self._is_receiving = False
            self._has_new_chunks.set()
            await preprocessing
        return attempt, mismatch or self._sessions.create_capture(attempt, self._chunks)

    @property
    def _is_complete(self) -> bool:
        prompt = self._attempt.prompt
        return prompt.is_committed and 0 < len(self._chunks) == len(prompt.commitments)

    async def _receive_chunks(
        self, body: AsyncIterator[bytes], add_bytes: Callable[[int], None]
    ) -> None:
        while (data := await self._receive_data(body)) is not None:
            add_bytes(len(data))
            await self._add_data(data)
        self._is_receiving = False
        if not self._attempt.prompt.is_committed:
            await self._reload_attempt()
        if not self._is_complete:
            raise ApiError(ErrorCode.NOT_COMMITTED, _NOT_COMMITTED_MESSAGE)

    async def _receive_data(self, body: AsyncIterator[bytes]) -> bytes | None:
        remaining_s = self._attempt.prompt.lapses_at - utc_now().timestamp()
        async with enforce_upload_timeout(min(remaining_s, self._settings.upload_idle_timeout_s)):
            return await anext(body, None)

    async def _add_data(self, data: bytes) -> None:
        self._partial_chunk += data
        while self._partial_chunk:
            if (index := len(self._chunks)) == len(self._attempt.prompt.commitments):
                await self._reload_attempt()
            if index == len(self._attempt.prompt.commitments):
                raise ApiError(ErrorCode.NOT_COMMITTED, _NOT_COMMITTED_MESSAGE)
            sha256, size, _ = self._attempt.prompt.commitments[index]
            if len(self._partial_chunk) < size:
                return
            chunk = bytes(self._partial_chunk[:size])
            if hashlib.sha256(chunk).hexdigest() != sha256:
                message = f"Chunk {index} of the recording differs from its commitment."
                raise AcquisitionError(Reason.COMMITMENT_MISMATCH, message)
            del self._partial_chunk[:size]
            self._chunks.append(chunk)
            self._has_new_chunks.set()

    async def _reload_attempt(self) -> None:
        """Commitments may have reached another replica."""
        self._attempt = await run_in_threadpool(self._sessions.reload_attempt, self._attempt)

    async def _preprocess_chunks(self) -> None:
        while await self._has_new_chunks.wait() and self._is_receiving and not self._is_complete:
            self._has_new_chunks.clear()
            capture = self._sessions.create_capture(self._attempt, self._chunks)
            if not await self._queue.preprocess_early(capture, self._attempt.affinity):
                return
