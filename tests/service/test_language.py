"""Capture links in another language."""

from unittest import mock

import pytest

from benchmarks.capture_client import CaptureClient, split_recording
from talkproof.challenge.language import DIGIT_GRAMMAR
from talkproof.challenge.phrase_verification import Prompt
from talkproof.service.upload_queue import UploadQueue
from tests.digits import LANGUAGES_TARGET, PROMPT, encode_digit_clip
from tests.helpers import OWNER


@pytest.fixture
def run_in_worker():
    original = UploadQueue.run_in_worker
    with mock.patch.object(
        UploadQueue, "run_in_worker", autospec=True, side_effect=original
    ) as spy:
        yield spy


@pytest.mark.parametrize("purpose", ["verify", "enroll"])
def test_link_recognizes_digits_in_its_language(
    server, ada, grid, run_in_worker, purpose, monkeypatch
):
    monkeypatch.setattr(LANGUAGES_TARGET, ("ar",))
    link = server.create_link(ada, purpose, language="ar-SY", replace=True, attempts=1)
    assert link["language"] == "ar"
    server.next_prompt[:] = [PROMPT]
    (browser := CaptureClient([server.client], link)).request_prompt()
    assert browser.prompt["words"] == PROMPT.split()[:2]
    state = browser.post_recording(split_recording(encode_digit_clip(grid / OWNER[0]))).json()
    assert state["language"] == "ar"
    assert run_in_worker.call_args.kwargs["prompt"] == Prompt(PROMPT, DIGIT_GRAMMAR, "ar")
    if purpose == "verify":
        assert server.redeem_link(link)["cues"]["prompt"]["passed"]
    else:
        assert Prompt(PROMPT, DIGIT_GRAMMAR, "ar") in run_in_worker.call_args.args


def test_language_that_is_not_offered_is_invalid(server, ada):
    body = {"person": ada, "purpose": "verify", "language": "xx"}
    response = server.client.post("/v1/challenges", json=body)
    assert (response.status_code, response.json()["code"]) == (422, "invalid")
    assert "pl, pt" in response.json()["message"]
    assert server.create_link(ada)["language"] == "en"
