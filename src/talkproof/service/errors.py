"""The API's error responses: an HTTP status, a stable code and a message."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import StrEnum
from typing import Any, Self

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection

from talkproof import exceptions
from talkproof.storage.repositories.links import UnknownLinkError

_logger = logging.getLogger(__name__)


class ErrorCode(StrEnum):
    status_code: int

    def __new__(cls, value: str, status_code: int) -> Self:
        member = str.__new__(cls, value)
        member._value_, member.status_code = value, status_code
        return member

    BAD_REQUEST = "bad_request", 400
    BAD_HOST = "bad_host", 400
    UNAUTHORIZED = "unauthorized", 401
    BAD_ORIGIN = "bad_origin", 403
    NOT_FOUND = "not_found", 404
    UNKNOWN_PERSON = "unknown_person", 404
    WRONG_METHOD = "wrong_method", 405
    TOO_SLOW = "too_slow", 408
    PERSON_EXISTS = "person_exists", 409
    PROMPT_SPENT = "prompt_spent", 409
    NOT_COMMITTED = "not_committed", 409
    LINK_CLOSED = "link_closed", 410
    TOO_LARGE = "too_large", 413
    INVALID = "invalid", 422
    LOCKED_OUT = "locked_out", 429
    INTERNAL_ERROR = "internal_error", 500
    BUSY = "busy", 503
    UNAVAILABLE = "unavailable", 503


_COMMON_CODES = [c for c in ErrorCode if c.status_code in (400, 401, 403, 413, 422, 500)]
_COMMON_CODES += [ErrorCode.NOT_FOUND, ErrorCode.UNAVAILABLE]


class ErrorResponse(BaseModel):
    code: ErrorCode
    message: str


class ApiError(HTTPException):
    def __init__(self, code: ErrorCode, message: str, retry_after_s: int | None = None) -> None:
        headers = {"Retry-After": str(retry_after_s)} if retry_after_s else {}
        if code is ErrorCode.UNAUTHORIZED:
            headers["WWW-Authenticate"] = "Bearer"
        super().__init__(code.status_code, message, headers)
        self.code = code

    def to_dict(self) -> dict[str, str]:
        message = self.detail.encode(errors="replace").decode()
        return ErrorResponse(code=self.code, message=message).model_dump()


@asynccontextmanager
async def enforce_upload_timeout(timeout_s: float) -> AsyncIterator[None]:
    """Raise `too_slow` if the block exceeds `timeout_s`, or its client disconnects."""
    try:
        async with asyncio.timeout(timeout_s):
            yield
    except (TimeoutError, ClientDisconnect):
        raise ApiError(ErrorCode.TOO_SLOW, "The recording did not arrive in time.") from None


async def handle_error(_: HTTPConnection, error: Exception) -> JSONResponse:
    error = convert_error(error)
    return JSONResponse(error.to_dict(), error.status_code, error.headers)


def convert_error(error: Exception) -> ApiError:
    """Convert any exception. The cause of a 5xx goes only to the log."""
    match error:
        case ApiError():
            return error
        case HTTPException():
            code = {404: ErrorCode.NOT_FOUND, 405: ErrorCode.WRONG_METHOD}.get(error.status_code)
            api_error = ApiError(code or ErrorCode.BAD_REQUEST, error.detail)
            api_error.headers = error.headers
            return api_error
        case RequestValidationError():
            details = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return ApiError(ErrorCode.INVALID, "; ".join(details))
        case exceptions.InvalidNameError() | exceptions.UnsupportedLanguageError():
            return ApiError(ErrorCode.INVALID, str(error))
        case exceptions.UnknownPersonError():
            return ApiError(ErrorCode.UNKNOWN_PERSON, str(error))
        case exceptions.PersonExistsError():
            return ApiError(ErrorCode.PERSON_EXISTS, str(error))
        case exceptions.LockedOut():
            return ApiError(ErrorCode.LOCKED_OUT, str(error), error.retry_after_s)
        case UnknownLinkError():
            return ApiError(ErrorCode.NOT_FOUND, "There is no such challenge.")
        case exceptions.SetupError():
            _logger.error("%s", error)
            return ApiError(ErrorCode.UNAVAILABLE, "The service is unavailable. See its log.", 30)
    _logger.error("Unhandled exception in a request", exc_info=error)
    return ApiError(ErrorCode.INTERNAL_ERROR, "The service had an internal error. See its log.")


def describe_errors(*codes: ErrorCode) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI responses for `codes` and for the errors that any route can return."""
    by_status: dict[int, list[ErrorCode]] = {}
    for code in (*_COMMON_CODES, *codes):
        by_status.setdefault(code.status_code, []).append(code)
    return {s: {"model": ErrorResponse, "description": ", ".join(c)} for s, c in by_status.items()}
