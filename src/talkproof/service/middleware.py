"""The checks that every request passes before it is routed or any of its body is read."""

import re
import time

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from talkproof.service.errors import ApiError, ErrorCode, handle_error
from talkproof.service.metrics import Metrics
from talkproof.service.settings import Settings
from talkproof.service.static_files import create_page_response
from talkproof.storage.store import Store

_IP_ADDRESS = re.compile(r"[\d.]+|\[[\da-f:]+\]")
_MAX_JSON_BYTES = 2**16


def get_bearer_token(headers: Headers) -> str:
    """A browser's WebSocket cannot set Authorization, so its protocols are `bearer, TOKEN`."""
    credentials = headers.get("authorization") or headers.get("sec-websocket-protocol", "")
    scheme, _, token = credentials.replace(",", " ", 1).partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class SecurityMiddleware:
    """Checks Host, Origin, credentials and body size. Routes require the API key by default."""

    def __init__(self, app: ASGIApp, store: Store, settings: Settings, metrics: Metrics) -> None:
        self._app, self._store, self._settings, self._metrics = app, store, settings, metrics
        self._allowed_hosts = {"localhost", "127.0.0.1", "[::1]"}
        if settings.public_url:
            self._allowed_hosts.add(_strip_port(settings.public_url.partition("://")[2]))
        # Errors become responses inside CORSMiddleware, so that an embedding page can read them.
        handlers = dict.fromkeys((Exception, HTTPException), handle_error)
        self._checked_app = ExceptionMiddleware(self._check_request, handlers)
        self._cors_app = CORSMiddleware(
            self._checked_app,
            allow_origins=settings.embed_origins,
            allow_methods=("GET", "POST"),
            allow_headers=("Authorization",),
            expose_headers=("Retry-After",),
        )
        ancestors = " ".join(settings.embed_origins) or "'none'"
        self._response_headers = {
            "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
            "img-src 'self' data:; media-src blob:; connect-src 'self'; base-uri 'none'; "
            f"form-action 'none'; frame-ancestors {ancestors}",
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] == "websocket":
            return await self._checked_app(scope, receive, send)
        headers, path, start_time = Headers(scope=scope), scope["path"], time.perf_counter()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._response_headers)
                labels = getattr(scope.get("route"), "name", "other"), message["status"]
                duration_s = time.perf_counter() - start_time
                self._metrics.request_duration.labels(*labels).observe(duration_s)
            await send(message)

        # CORSMiddleware answers a preflight itself, which would skip the Host check.
        skip_cors = scope["method"] == "OPTIONS" and not self._is_allowed_host(path, headers)
        use_cors = self._is_embedded(path, headers) and not skip_cors
        app = self._cors_app if use_cors else self._checked_app
        return await app(scope, receive, send_with_headers)

    async def _check_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, path = Headers(scope=scope), scope["path"]
        if not self._is_allowed_host(path, headers):
            raise ApiError(ErrorCode.BAD_HOST, "Host not allowed. See TALKPROOF_PUBLIC_URL.")
        own_origins = None, f"http://{headers['host'].lower()}", self._settings.public_url
        if headers.get("origin") not in own_origins and not self._is_embedded(path, headers):
            raise ApiError(ErrorCode.BAD_ORIGIN, "Origin not allowed. See TALKPROOF_EMBED_ORIGINS.")
        if _is_mistyped_link(scope, headers):
            await create_page_response("capture.html", 404)(scope, receive, send)
            return
        await run_in_threadpool(self._authorize_request, path, get_bearer_token(headers))
        is_upload = path == "/v1/check" or path.endswith("/recording")
        max_bytes = self._settings.most_upload_bytes if is_upload else _MAX_JSON_BYTES
        await self._app(scope, _limit_body_size(receive, headers, max_bytes), send)

    def _is_allowed_host(self, path: str, headers: Headers) -> bool:
        host = _strip_port(headers.get("host", "").lower())
        # Monitors call a replica by IP address, which DNS rebinding cannot imitate.
        is_monitor = path in ("/healthz", "/metrics") and _IP_ADDRESS.fullmatch(host)
        return host in self._allowed_hosts or bool(is_monitor)

    def _is_embedded(self, path: str, headers: Headers) -> bool:
        is_embeddable = _is_capture_path(path) or path.startswith("/static/")
        return is_embeddable and headers.get("origin") in self._settings.embed_origins

    def _authorize_request(self, path: str, token: str) -> None:
        if _is_public_path(path):
            return
        if _is_capture_path(path):
            if not (token and self._store.links.is_valid_token(token)):
                raise ApiError(ErrorCode.UNAUTHORIZED, "This link is not valid.")
        elif not (token and self._store.api_keys.is_valid_key(token)):
            message = "Send a valid API key as `Authorization: Bearer KEY`."
            raise ApiError(ErrorCode.UNAUTHORIZED, message)


def _strip_port(host: str) -> str:
    name, _, port = host.rpartition(":")
    return name if port.isdigit() else host


def _is_capture_path(path: str) -> bool:
    return path == "/v1/capture" or path.startswith("/v1/capture/")


def _is_public_path(path: str) -> bool:
    return path in ("/", "/capture", "/healthz") or path.startswith("/static/")


def _is_mistyped_link(scope: Scope, headers: Headers) -> bool:
    """Return whether a browser navigated to a path that is neither a page nor the API's."""
    path, is_navigation = scope["path"], headers.get("accept", "").startswith("text/html")
    is_api = path.startswith("/v1/") or "authorization" in headers
    return scope.get("method") == "GET" and is_navigation and not (is_api or _is_public_path(path))


def _limit_body_size(receive: Receive, headers: Headers, max_bytes: int) -> Receive:
    """Count the body's bytes as they arrive, because Content-Length may be missing."""
    error = ApiError(ErrorCode.TOO_LARGE, f"The body is larger than {max_bytes:,} bytes.")
    if int(headers.get("content-length", 0)) > max_bytes:
        raise error
    byte_count = 0

    async def receive_message() -> Message:
        nonlocal byte_count
        message = await receive()
        byte_count += len(message.get("body", b""))
        if byte_count > max_bytes:
            raise error
        return message

    return receive_message
