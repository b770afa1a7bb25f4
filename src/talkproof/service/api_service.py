"""The operations behind the routes."""

from collections.abc import AsyncIterator, Callable

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.types import Message

from talkproof.pipeline.liveness import evaluate_liveness
from talkproof.pipeline.scoring import PipelineConfig, PipelineInput
from talkproof.reporting.page import create_plots
from talkproof.service import schemas
from talkproof.service.capture_session import CaptureSessionService
from talkproof.service.capture_upload import CaptureUpload
from talkproof.service.errors import enforce_upload_timeout
from talkproof.storage.repositories.people import Person, normalize_name


class ApiService(CaptureSessionService):
    """The routes' one dependency: capture sessions, plus uploads, people and the audit log."""

    async def check_upload(self, request: Request, with_plots: bool) -> schemas.CheckResponse:
        queue, timeout_s = self._queue, self._settings.check_timeout_s
        config = PipelineConfig.for_check(self._verifier.settings)
        queue.check_capacity()
        with queue.reserve_memory() as add_bytes:
            recording = await _read_upload(request, timeout_s, add_bytes)
            queue.check_capacity()
            args = _check_recording, recording, config, with_plots
            result = await queue.run_in_thread(
                lambda: queue.run_in_worker(*args, timeout_s=timeout_s)
            )
        self.metrics.count_verdict(result)
        return result

    async def score_upload(
        self, token: str, prompt_id: str, body: AsyncIterator[bytes]
    ) -> schemas.CaptureState:
        """Receive a capture and score it. Only a complete upload consumes the prompt."""
        attempt = await run_in_threadpool(self.begin_upload, token, prompt_id)
        upload = CaptureUpload(self, self._queue, self._settings, attempt)
        with self._queue.reserve_memory(attempt.link.id) as add_bytes:
            attempt, recording = await upload.receive_recording(body, add_bytes)
            return await self._queue.run_in_thread(lambda: self.score_attempt(attempt, recording))

    def list_people(self, after: str, limit: int) -> schemas.PeoplePage:
        after = after and normalize_name(after)
        rows = self._store.people.list_people(after=after, limit=limit + 1)
        return schemas.PeoplePage(people=rows[:limit], next=rows[-2].name if rows[limit:] else None)

    def get_person(self, name: str) -> Person:
        return self._store.people.get_person(schemas.validate_name(name))

    def delete_person(self, name: str) -> None:
        self._verifier.delete(schemas.validate_name(name))

    def list_audit_entries(
        self, person: str | None, before: int | None, limit: int
    ) -> schemas.AuditPage:
        person = person and normalize_name(person)
        rows = self._store.audit.list_entries(person, before=before, limit=limit + 1)
        return schemas.AuditPage(entries=rows[:limit], next=rows[-2].id if rows[limit:] else None)


def _check_recording(
    source: PipelineInput, config: PipelineConfig, with_plots: bool
) -> schemas.CheckResponse:
    detailed_result = evaluate_liveness(source, config)
    plots = create_plots(detailed_result) if with_plots else []
    return schemas.CheckResponse(**vars(detailed_result.result), plots=plots)


async def _read_upload(
    request: Request, timeout_s: float, add_bytes: Callable[[int], None]
) -> bytes:
    """Return the body, or the one file of a multipart form."""
    receive = request.receive

    async def receive_message() -> Message:
        add_bytes(len((message := await receive()).get("body", b"")))
        return message

    request = Request(request.scope, receive_message)
    async with enforce_upload_timeout(timeout_s):
        if not request.headers.get("content-type", "").startswith("multipart/form-data"):
            return await request.body()
        async with request.form(max_files=1) as form:
            files = [value for value in form.values() if isinstance(value, UploadFile)]
            return await files[0].read() if files else b""
