import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest

from benchmarks.capture_client import CaptureClient, split_recording
from talkproof.storage.database import utc_now
from tests.helpers import IMPOSTOR, OWNER, REPOSITORY, decode_clip, encode_clip
from tests.service.cues import BlockingScorer, BuggyScorer, CrashingScorer, FailingScorer
from tests.service.server import EMBED_ORIGIN, run_server, wait_for_gauge

pytestmark = pytest.mark.slow


def test_enrollment_needs_four_passed_clips_and_never_returns_accept(server, grid):
    link = server.create_link("new", "enrol", reference="order 7")
    state = server.submit_attempt(link, OWNER[1], (grid / OWNER[0]).read_bytes()).json()
    assert (state["recordings_kept"], state["status"]) == (0, "open")
    assert "words" in state["hint"]
    for count, clip in enumerate(OWNER[:4], start=1):
        assert server.redeem_link(link)["verdict"] is None
        state = server.submit_attempt(link, grid / clip).json()
        assert (state["recordings_kept"], state["hint"]) == (count, None)
    result = server.redeem_link(link)
    assert (result["verdict"], result["purpose"]) == ("enrolled", "enroll")
    assert result["reference"] == "order 7"
    response = server.client.post("/v1/challenges", json={"person": "new", "purpose": "enroll"})
    assert (response.status_code, response.json()["code"]) == (409, "person_exists")


def test_enrollment_of_two_people_is_refused(server, grid):
    link = server.create_link("two", "enroll")
    for clip in [*OWNER[:3], IMPOSTOR]:
        server.submit_attempt(link, grid / clip)
    assert server.redeem_link(link)["reason"] == "different_people"
    assert server.client.get("/v1/people/two").status_code == 404


def test_verdict_is_redeemed_once_and_link_closes(server, ada, grid):
    link = server.create_link(ada)
    assert server.submit_attempt(link, grid / OWNER[-1]).json()["status"] == "passed"
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(server.redeem_link, [link] * 4))
    assert sorted(str(result["verdict"]) for result in results) == ["None"] * 3 + ["accept"]
    assert server.request_prompt(link, OWNER[0]).status_code == 410


def test_capture_state_does_not_reveal_failed_cue(server, ada, grid, shared):
    link = server.create_link(ada, attempts=2)
    impostor = server.submit_attempt(link, grid / IMPOSTOR)
    assert not re.search("score|cues|wrong_|ada", impostor.text.replace(link["id"], ""))
    dubbed = server.submit_attempt(link, IMPOSTOR, (shared / "media/dubbed.mp4").read_bytes())
    assert impostor.json()["hint"] == dubbed.json()["hint"]
    assert (impostor.json()["status"], dubbed.json()["status"]) == ("open", "failed")
    assert server.redeem_link(link)["verdict"] == "reject"


def test_fault_gives_the_same_hint_to_owner_and_impostor(server, ada, grid):
    hints, verdicts = set(), []
    for name in (OWNER[-1], IMPOSTOR):
        (images, audio), link = decode_clip(grid / name), server.create_link(ada, attempts=1)
        frozen = encode_clip(images[:25] + [images[25]] * 15 + images[40:], audio)
        response = server.submit_attempt(link, name, frozen)
        hints.add(response.json()["hint"])
        verdicts.append(server.redeem_link(link)["verdict"])
    assert verdicts == ["inconclusive", "reject"]
    assert len(hints) == 1 and "froze" in hints.pop()


def test_prompts_links_and_verdicts_expire(server, ada, grid, monkeypatch):
    def advance_clock(**delay):
        for module in ("service.capture_session", "storage.repositories.links"):
            target = f"talkproof.{module}.utc_now"
            monkeypatch.setattr(target, lambda: utc_now() + timedelta(**delay))

    completed, pending = server.create_link(ada), server.create_link(ada)
    server.submit_attempt(completed, grid / OWNER[-1])
    superseded, current = (server.begin_attempt(pending, OWNER[0]) for _ in range(2))
    assert superseded.post_to_prompt("recording").json()["code"] == "prompt_spent"
    advance_clock(seconds=121)
    assert current.post_to_prompt("recording").json()["code"] == "prompt_spent"
    advance_clock(minutes=11)
    assert server.request_prompt(pending, OWNER[0]).status_code == 410
    result = server.redeem_link(completed)
    assert (result["status"], result["verdict"]) == ("expired", None)


def test_deleting_person_deletes_their_verdicts(server, ada, grid):
    link = server.create_link(ada)
    server.submit_attempt(link, grid / OWNER[-1])
    assert server.client.delete("/v1/people/ada").status_code == 204
    assert server.redeem_link(link)["code"] == "not_found"


def test_deleting_person_cancels_their_enrollment(server, grid):
    server.submit_attempt(link := server.create_link("undecided", "enroll"), grid / OWNER[0])
    assert [server.client.delete("/v1/people/undecided").status_code for _ in range(2)] == [
        204,
        404,
    ]
    assert server.request_prompt(link, OWNER[1]).status_code == 401


def test_replicas_share_prompts_and_lockout(tmp_path, postgres_url, templates, grid):
    with run_server(tmp_path, postgres_url) as first, run_server(tmp_path, postgres_url) as second:
        replicas = [first, second] * 3
        first.store.people.add_person("ada", templates)
        link, chunks = first.create_link("ada"), split_recording((grid / OWNER[-1]).read_bytes())
        first.set_prompt(OWNER[-1])
        (browser := CaptureClient([first.client, second.client], link)).request_prompt()
        browser.commit_chunks(chunks, is_final=True)
        upload = partial(browser.post_to_prompt, content=b"".join(chunks))
        with ThreadPoolExecutor(6) as executor:
            uploads = executor.map(upload, ["recording"] * 6)
        assert sum(response.status_code == 200 for response in uploads) == 1
        assert first.redeem_link(link)["verdict"] == "accept"
        assert second.redeem_link(link)["status"] == "redeemed"
        responses = [r.request_prompt(r.create_link("ada"), OWNER[0]) for r in replicas]
        assert [response.status_code for response in responses] == [201] * 5 + [429]
        assert int(responses[-1].headers["Retry-After"]) > 800
        second.request_prompt(locked_link := first.create_link("ada"), OWNER[0])
        assert first.redeem_link(locked_link)["reason"] == "locked_out"
        assert first.store.audit.list_entries()[0].outcome == "locked_out"


def test_full_queue_refuses_new_prompts_and_scores_recorded_ones(
    server, ada, grid, register_cue, tmp_path
):
    content, links = (grid / OWNER[-1]).read_bytes(), [server.create_link(ada) for _ in range(2)]
    recorded, waiting = (
        server.begin_attempt(links[0], OWNER[-1]),
        CaptureClient([server.client], links[1]),
    )
    with ThreadPoolExecutor(3) as executor, register_cue(BlockingScorer(tmp_path / "release")):
        for _ in range(2):
            executor.submit(server.client.post, "/v1/check", content=content)
        wait_for_gauge(server.client, "uploads", 2)
        response = waiting.send_request("POST", "/prompts", headers={"Origin": EMBED_ORIGIN})
        upload = executor.submit(recorded.post_recording, split_recording(content))
        wait_for_gauge(server.client, "uploads", 3)
        assert recorded.send_request("GET", "").json()["is_scoring"]
        (tmp_path / "release").touch()
        assert upload.result().json()["status"] == "passed"
    assert (response.status_code, response.headers["Retry-After"]) == (503, "2")
    assert response.headers["Access-Control-Expose-Headers"] == "Retry-After"
    assert waiting.send_request("GET", "").json()["attempts_left"] == 3


def test_worker_crash_aborts_only_that_attempt(server, ada, grid, register_cue):
    link = server.create_link(ada)
    with register_cue(CrashingScorer()):
        assert server.submit_attempt(link, grid / OWNER[-1]).json()["status"] == "open"
    (entry,) = server.client.get("/v1/audit?limit=1").json()["entries"]
    assert (entry["outcome"], entry["details"]["reason"]) == ("inconclusive", "aborted")
    assert server.submit_attempt(link, grid / OWNER[-1]).json()["status"] == "passed"


def test_worker_exception_returns_500_and_costs_no_attempt(server, ada, grid, register_cue, caplog):
    link, content = server.create_link(ada, attempts=1), (grid / OWNER[-1]).read_bytes()
    browser = server.begin_attempt(link, OWNER[-1])
    with register_cue(BuggyScorer()):
        response = browser.post_recording(
            split_recording(content), headers={"Origin": EMBED_ORIGIN}
        )
    assert (response.status_code, response.json()["code"]) == (500, "internal_error")
    assert response.json().keys() == {"code", "message"} and "bug" not in response.text
    assert response.headers["Access-Control-Allow-Origin"] == EMBED_ORIGIN
    assert "ZeroDivisionError: bug in a cue" in caplog.text
    assert server.redeem_link(link)["status"] == "pending"
    assert server.store.audit.list_entries(limit=1)[0].action != "verify"
    assert browser.post_to_prompt("recording").json()["code"] == "prompt_spent"
    assert server.submit_attempt(link, grid / OWNER[-1]).json()["status"] == "passed"


def test_registered_cue_rejects_attempt(server, ada, grid, register_cue):
    link = server.create_link(ada, attempts=1)
    with register_cue(FailingScorer()):
        state = server.submit_attempt(link, grid / OWNER[-1])
    assert state.json()["status"] == "failed" and "blink" not in state.text
    result = server.redeem_link(link)
    assert (result["verdict"], result["reason"]) == ("reject", "no_blink")
    assert [name for name, cue in result["cues"].items() if not cue["passed"]] == ["blink"]


def test_integration_guide_example(server, ada, grid, monkeypatch):
    guide = (REPOSITORY / "docs" / "integration.md").read_text()
    monkeypatch.setenv("TALKPROOF_URL", server.url)
    monkeypatch.setenv("TALKPROOF_API_KEY", server.key)
    exec(re.search("```python\n(.*?)```", guide, re.DOTALL)[1], example := {})
    cases = (OWNER[-1], ada, True), (OWNER[-1], "eve", False), (IMPOSTOR, ada, False)
    for clip, person, expected in cases:
        session = {}
        server.submit_attempt({"capture_url": example["start_check"](session, ada)}, grid / clip)
        assert example["finish_check"](dict(session), person) is expected
        assert example["finish_check"](session, ada) is False
