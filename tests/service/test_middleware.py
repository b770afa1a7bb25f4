import mimetypes
import re

import httpx
import pytest

from tests.service.server import EMBED_ORIGIN, create_auth_header, get_token

PREFLIGHT_HEADERS = {
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization,content-type",
}


def test_only_health_and_static_files_need_no_credentials(server):
    paths = server.client.get("/openapi.json").json()["paths"]
    link_token = get_token(server.create_link("someone", "enroll"))
    routes = [(m, re.sub("{.*}", "0" * 32, p)) for p, methods in paths.items() for m in methods]
    assert len(routes) > 10
    routes += [("get", path) for path in ("/openapi.json", "/console/cues", "/anything")]
    for method, path in routes:
        for token in ("none", server.key if path.startswith("/v1/capture") else link_token):
            response = server.client.request(method, path, headers=create_auth_header(token))
            assert response.status_code == (200 if path == "/healthz" else 401), path
    with server.start_request("POST /v1/check HTTP/1.1\r\nContent-Length: 1000000") as connection:
        assert b" 401 " in connection.recv(99)
    assert "default-src 'none'" in httpx.get(server.url).headers["Content-Security-Policy"]


def test_unknown_host_is_rejected(server):
    headers = {"Host": "other.example"}
    assert server.client.get("/v1/people", headers=headers).json()["code"] == "bad_host"
    headers |= PREFLIGHT_HEADERS | {"Origin": EMBED_ORIGIN}
    assert server.client.options("/v1/capture", headers=headers).json()["code"] == "bad_host"
    for host, status_code in (("10.0.0.5:8000", 200), ("other.example", 400)):
        assert server.client.get("/healthz", headers={"Host": host}).status_code == status_code


@pytest.mark.parametrize("origin", [EMBED_ORIGIN, "https://other.example", "null"])
@pytest.mark.parametrize("path", ["/v1/people", "/v1/capture/prompts", "/static/capture.js"])
def test_cors_allows_only_embed_origins_on_capture_paths(server, origin, path):
    is_allowed = origin == EMBED_ORIGIN and path != "/v1/people"
    preflight = server.client.options(path, headers=PREFLIGHT_HEADERS | {"Origin": origin})
    assert preflight.status_code == (200 if is_allowed else 403)
    for response in (preflight, server.client.get(path, headers={"Origin": origin})):
        assert response.headers.get("Access-Control-Allow-Origin") == (
            origin if is_allowed else None
        )
        assert ('"bad_origin"' in response.text) is not is_allowed


def test_error_response_has_cors_and_security_headers(server):
    response = server.client.get("/v1/capture", headers={"Origin": EMBED_ORIGIN})
    assert (response.status_code, response.headers["Cache-Control"]) == (401, "no-store")
    assert response.headers["Access-Control-Allow-Origin"] == EMBED_ORIGIN


def test_streamed_body_size_is_limited(server):
    response = server.client.post("/v1/check", content=(bytes(2**20) for _ in range(5)))
    assert (response.status_code, response.json()["code"]) == (413, "too_large")


def test_static_files_ignore_the_system_media_types(server, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css", ".html"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type("capture.js")[0] == "text/plain"
    paths = ["/static/capture.js", "/static/capture.css", "/capture"]
    media_types = [server.client.get(path).headers["Content-Type"].split(";")[0] for path in paths]
    assert media_types == ["text/javascript", "text/css", "text/html"]
