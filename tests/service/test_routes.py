import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock
from urllib.parse import quote

import pytest

from tests.service.cues import BuggyScorer, CrashingScorer, FailingScorer
from tests.service.server import get_token, run_server


def test_check_accepts_bytes_or_form(server, sample):
    client, content = server.client, sample.read_bytes()
    assert client.post("/v1/check", content=content).json()["verdict"] == "live"
    assert client.post("/v1/check", files={"clip": content}).json()["verdict"] == "live"
    assert client.post("/v1/check", content=b"text").json()["reason"] == "unreadable"
    metrics = client.get("/metrics").text
    assert 'talkproof_verdicts_total{reason="",verdict="live"}' in metrics
    assert 'talkproof_request_seconds_count{route="check",status="200"}' in metrics


def test_check_applies_registered_cue(server, sample, register_cue):
    with register_cue(FailingScorer()):
        result = server.client.post("/v1/check", content=sample.read_bytes()).json()
        assert server.client.get("/console/cues").json()["blink"] == FailingScorer.description
    assert (result["verdict"], result["reason"]) == ("not_live", "no_blink")
    assert result["cues"]["blink"]["passed"] is False


def test_check_returns_500_on_worker_exception(server, sample, register_cue, caplog):
    with register_cue(BuggyScorer()):
        response = server.client.post("/v1/check", content=sample.read_bytes())
    assert (response.status_code, response.json()["code"]) == (500, "internal_error")
    assert "ZeroDivisionError: bug in a cue" in caplog.text


def test_check_is_inconclusive_on_worker_crash(server, sample, register_cue):
    with register_cue(CrashingScorer()):
        result = server.client.post("/v1/check?plots=true", content=sample.read_bytes()).json()
    assert (result["verdict"], result["reason"], result["plots"]) == ("inconclusive", "aborted", [])


def test_return_url_must_be_http(server):
    body = {"person": "x", "purpose": "enroll", "return_url": "javascript:alert(1)"}
    assert server.client.post("/v1/challenges", json=body).status_code == 422


@pytest.mark.parametrize("name", ["Kim ", "\u212aim"])
def test_unnormalized_name_is_rejected(server, name):
    body = {"person": name, "purpose": "enroll", "replace": True}
    assert server.client.post("/v1/challenges", json=body).status_code == 422
    assert server.client.delete(f"/v1/people/{quote(name)}").status_code == 422


@pytest.mark.slow
def test_people_are_paginated_and_any_name_is_addressable(server, templates):
    names = ["~a/b?c#d", "~<b>", "~李 %41"]
    for name in names:
        server.store.people.add_person(name, templates)
    first = server.client.get("/v1/people", params={"after": "~", "limit": 2}).json()
    last = server.client.get("/v1/people", params={"after": first["next"], "limit": 2}).json()
    assert [person["name"] for person in first["people"] + last["people"]] == sorted(names)
    assert last["next"] is None
    for name in names:
        assert server.client.get(f"/v1/people/{quote(name, safe='')}").json()["name"] == name


def test_opentelemetry_receives_nothing(tmp_path, monkeypatch):
    provider = MagicMock()
    monkeypatch.setattr("opentelemetry.trace._TRACER_PROVIDER", provider)
    monkeypatch.setattr("opentelemetry.metrics._internal._METER_PROVIDER", provider)
    monkeypatch.setattr("opentelemetry.logs._internal._LOGGER_PROVIDER", provider)
    with socket.create_server(("127.0.0.1", 0)) as collector:
        endpoint = f"http://127.0.0.1:{collector.getsockname()[1]}"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
        with run_server(tmp_path) as server:
            assert server.client.get("/v1/people/ada").status_code == 404
            assert server.client.get("/v1/audit?person=ada&limit=0").status_code == 422
        collector.setblocking(False)
        with pytest.raises(BlockingIOError):
            collector.accept()
    assert provider.mock_calls == []


@pytest.mark.slow
def test_responses_conform_to_openapi_schema(tmp_path):
    with run_server(tmp_path) as server:
        link_token = get_token(server.create_link("ada", "enroll"))
        (tmp_path / "api.json").write_bytes(server.client.get("/openapi.json").content)
        for token, path_filter in ((server.key, "exclude"), (link_token, "include")):
            command = [Path(sys.executable).with_name("schemathesis"), "run", "api.json"]
            command += ["--url", server.url, "-H", f"Authorization: Bearer {token}"]
            command += [f"--{path_filter}-path-regex", "^/v1/capture", "--seed", "0"]
            command += ["--max-examples", "15", "--phases", "coverage,fuzzing", "--checks"]
            command += ["not_a_server_error,status_code_conformance,response_schema_conformance"]
            process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert process.returncode == 0, process.stdout
