"""The API's routes. SecurityMiddleware has already authorized each request.

A route's name is public: it is the OpenAPI operation id and the `route` label of the metrics.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import (
    APIRouter,
    Depends,
    Path,
    Query,
    Request,
    Response,
    WebSocket,
    WebSocketDisconnect,
)
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect, HTTPConnection

from talkproof.pad.registry import get_cue_scorers
from talkproof.service import schemas
from talkproof.service.api_service import ApiService
from talkproof.service.errors import ErrorCode, convert_error, describe_errors
from talkproof.service.middleware import get_bearer_token
from talkproof.storage.repositories.people import Person


async def _get_service(connection: HTTPConnection) -> ApiService:
    service: ApiService = connection.state.service
    return service


def _create_router(scheme: str, description: str, prefix: str = "") -> APIRouter:
    security = HTTPBearer(scheme_name=scheme, description=description, auto_error=False)
    return APIRouter(prefix=prefix, dependencies=[Depends(security)], responses=describe_errors())


def _describe_binary_body(description: str) -> dict[str, Any]:
    content = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    return {"requestBody": {"description": description, "required": True, "content": content}}


Service = Annotated[ApiService, Depends(_get_service)]
Id = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]
EntryId = Annotated[int | None, Query(ge=0, le=2**53)]
PageSize = Annotated[int, Query(ge=1, le=500)]
_PERSON_ERRORS = describe_errors(ErrorCode.UNKNOWN_PERSON)
_CHALLENGE_ERRORS = describe_errors(ErrorCode.UNKNOWN_PERSON, ErrorCode.PERSON_EXISTS)
_PROMPT_ERRORS = describe_errors(ErrorCode.LINK_CLOSED, ErrorCode.LOCKED_OUT, ErrorCode.BUSY)
_CHECK_ERRORS = describe_errors(ErrorCode.BUSY, ErrorCode.TOO_SLOW)
_ATTEMPT_CODES = ErrorCode.LINK_CLOSED, ErrorCode.PROMPT_SPENT
_ATTEMPT_ERRORS = describe_errors(*_ATTEMPT_CODES)
_UPLOAD_ERRORS = describe_errors(
    *_ATTEMPT_CODES, ErrorCode.NOT_COMMITTED, ErrorCode.BUSY, ErrorCode.TOO_SLOW
)
_TEXT_RESPONSE: dict[int | str, dict[str, Any]] = {200: {"content": {"text/plain": {}}}}
_FILE_BODY = _describe_binary_body("The video file's bytes, or a form with that one file.")
_CHUNKS_BODY = _describe_binary_body("The chunks, concatenated.")
_PROBE_BODY = _describe_binary_body("Any bytes.")
backend = _create_router("ApiKey", "The key from `talkproof serve` or `talkproof keys api`.")
browser = _create_router("LinkToken", "The part of a capture link after the `#`.", "/v1/capture")
sockets = APIRouter(prefix=browser.prefix)


@backend.post("/v1/challenges", status_code=201, responses=_CHALLENGE_ERRORS)
def create_challenge(
    body: schemas.ChallengeRequest, service: Service, request: Request
) -> schemas.CreatedChallengeResponse:
    """Create a capture link for a person's browser."""
    return service.create_challenge(body, request.headers["host"])


@backend.get("/v1/challenges/{id}")
def redeem_challenge(id: Id, service: Service) -> schemas.ChallengeResponse:
    """Return the status. Only the first call after completion also returns the verdict."""
    return service.redeem_challenge(id)


@backend.post("/v1/check", name="check", responses=_CHECK_ERRORS, openapi_extra=_FILE_BODY)
async def check_recording(
    request: Request, service: Service, plots: bool = False
) -> schemas.CheckResponse:
    """Test whether a recording shows a live face speaking. Nothing is stored."""
    return await service.check_upload(request, plots)


@backend.get("/v1/people")
def list_people(service: Service, after: str = "", limit: PageSize = 100) -> schemas.PeoplePage:
    return service.list_people(after, limit)


@backend.get("/v1/people/{name:path}", responses=_PERSON_ERRORS)
def show_person(name: str, service: Service) -> Person:
    return service.get_person(name)


@backend.delete("/v1/people/{name:path}", status_code=204, responses=_PERSON_ERRORS)
def delete_person(name: str, service: Service) -> None:
    """Erase the person's templates, challenges and links."""
    service.delete_person(name)


@backend.get("/v1/audit")
def read_audit_log(
    service: Service, person: str | None = None, before: EntryId = None, limit: PageSize = 100
) -> schemas.AuditPage:
    """Return the newest entries first."""
    return service.list_audit_entries(person, before, limit)


@backend.get("/metrics", name="metrics", response_class=Response, responses=_TEXT_RESPONSE)
def export_metrics(service: Service) -> Response:
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@backend.get("/console/cues", include_in_schema=False)
def get_cue_descriptions() -> dict[str, str]:
    return {scorer.name: scorer.description for scorer in get_cue_scorers()}


@browser.get("", name="capture_state")
def get_capture_state(request: Request, service: Service) -> schemas.CaptureState:
    return service.get_state(get_bearer_token(request.headers))


@browser.post("/probe", status_code=204, openapi_extra=_PROBE_BODY)
async def probe_uplink(request: Request) -> None:
    """Discard up to 64 KiB. The page times this to choose its bit rate."""
    with suppress(ClientDisconnect):
        await request.body()


@browser.post("/prompts", name="draw_prompt", status_code=201, responses=_PROMPT_ERRORS)
def issue_prompt(request: Request, service: Service) -> schemas.PromptResponse:
    """Issue a prompt and reveal its first part. Start recording at once."""
    return service.issue_prompt(get_bearer_token(request.headers))


@browser.post("/prompts/{id}/words", responses=_ATTEMPT_ERRORS)
def reveal_words(
    id: Id, body: schemas.RevealRequest, request: Request, service: Service
) -> schemas.PromptResponse:
    """Reveal the next part, whose audio must be committed soon after. It is idempotent."""
    return service.reveal_words(get_bearer_token(request.headers), id, body.start_index)


@browser.post("/prompts/{id}/commitments", status_code=204, responses=_ATTEMPT_ERRORS)
def commit_chunks(id: Id, body: schemas.CommitRequest, request: Request, service: Service) -> None:
    """Commit the recorder's newest chunks, before sending their bytes. It is idempotent."""
    service.commit_chunks(get_bearer_token(request.headers), id, body)


@browser.post("/prompts/{id}/recording", responses=_UPLOAD_ERRORS, openapi_extra=_CHUNKS_BODY)
async def upload_recording(id: Id, request: Request, service: Service) -> schemas.CaptureState:
    """Upload every committed chunk. A WebSocket at this path takes them during the recording."""
    return await service.score_upload(get_bearer_token(request.headers), id, request.stream())


@sockets.websocket("/prompts/{id}/recording")
async def stream_recording(id: Id, socket: WebSocket, service: Service) -> None:
    """Acknowledge each binary message, and after an empty one, send the state or an error."""

    async def receive_messages() -> AsyncIterator[bytes]:
        byte_count = 0
        while data := (message := await socket.receive()).get("bytes"):
            yield data
            await socket.send_json({"received": (byte_count := byte_count + len(data))})
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect

    await socket.accept("bearer" if socket.scope["subprotocols"] else None)
    with suppress(WebSocketDisconnect):
        try:
            token = get_bearer_token(socket.headers)
            state = await service.score_upload(token, id, receive_messages())
            reply = {"state": state.model_dump()}
        except WebSocketDisconnect:
            raise
        except Exception as error:
            reply = {"error": convert_error(error).to_dict()}
        await socket.send_json(reply)
        await socket.close()
