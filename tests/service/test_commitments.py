"""The real-time protocol, with the default window: honest, late and altering clients."""

import io
from contextlib import ExitStack
from datetime import UTC, datetime

import av
import pytest
from websockets.exceptions import InvalidStatus

from benchmarks.capture_client import finish_stream, receive_reply, split_recording
from talkproof.service import capture_session
from talkproof.storage.database import utc_now
from tests.helpers import OWNER, decode_clip, encode_clip, get_sentence, wait_until
from tests.service.server import run_server, wait_for_gauge

pytestmark = pytest.mark.slow
CLIP = OWNER[-1]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("home"), queue_per_worker=1) as server:
        yield server


@pytest.fixture(scope="module")
def chunks(grid):
    return split_recording((grid / CLIP).read_bytes())


@pytest.fixture
def advance_clock(monkeypatch):
    """Freeze the clock that times reveals and commitments. Return a function that advances it."""
    times = [utc_now().timestamp()]
    monkeypatch.setattr(capture_session, "utc_now", lambda: datetime.fromtimestamp(sum(times), UTC))
    return times.append


@pytest.fixture
def link(server, ada):
    return server.create_link(ada, attempts=1)


def get_outcome(server, link):
    result = server.redeem_link(link)
    return result["verdict"], result["reason"]


def commit_in_real_time(browser, chunks, advance_clock):
    for chunk in chunks:
        advance_clock(0.25)
        browser.commit_chunks([chunk], is_final=False).raise_for_status()


def upload_chunks(browser, chunks):
    browser.commit_chunks([], is_final=True).raise_for_status()
    return browser.post_to_prompt("recording", content=b"".join(chunks))


def test_streamed_recording_is_accepted(server, link, chunks):
    reply, _ = server.begin_attempt(link, CLIP).stream_recording(chunks)
    assert reply["state"]["status"] == "passed"
    assert get_outcome(server, link) == ("accept", None)


def test_words_are_revealed_in_parts_and_a_repeated_request_reveals_no_more(server, link):
    browser, words = server.begin_attempt(link, CLIP), get_sentence(CLIP).split()
    assert (browser.prompt["words"], browser.prompt["word_count"]) == (words[:2], 6)
    for start_index, expected_count in [(2, 4), (2, 4), (0, 4), (99, 6), (6, 6)]:
        response = browser.post_to_prompt("words", json={"start_index": start_index})
        assert response.json()["words"] == words[:expected_count]


def test_bytes_may_follow_their_commitments_much_later(server, link, chunks, advance_clock):
    commit_in_real_time(browser := server.begin_attempt(link, CLIP), chunks, advance_clock)
    advance_clock(100)
    assert upload_chunks(browser, chunks).json()["status"] == "passed"


@pytest.mark.parametrize("late_parts", [{0}, {1}, {2}, {0, 1, 2}])
def test_client_that_waits_after_a_part_is_inconclusive(
    server, link, chunks, advance_clock, late_parts
):
    browser = server.begin_attempt(link, CLIP)
    for index, part in enumerate([chunks[:4], chunks[4:6], chunks[6:]]):
        if index:
            browser.reveal_words()
        advance_clock(5 * (index in late_parts))
        commit_in_real_time(browser, part, advance_clock)
    assert "too late" in upload_chunks(browser, chunks).json()["hint"]
    assert get_outcome(server, link) == ("inconclusive", "late_commitment")


def test_padding_committed_in_time_does_not_cover_late_media(server, link, chunks, advance_clock):
    content, void_element = b"".join(chunks), b"\xec\x90" + bytes(16)
    header_size = content.index(b"\x1f\x43\xb6\x75")  # the first cluster
    padding = [content[:header_size], *[void_element] * 20]
    media = [chunks[0][header_size:], *chunks[1:]]
    with av.open(io.BytesIO(b"".join(padding + media))) as container:
        assert len(list(container.decode(video=0))) > 70
    commit_in_real_time(browser := server.begin_attempt(link, CLIP), padding + media, advance_clock)
    upload_chunks(browser, padding + media)
    result = server.redeem_link(link)
    assert (result["verdict"], result["reason"]) == ("inconclusive", "late_commitment")
    assert all(cue["passed"] for cue in result["cues"].values())


def test_read_first_link_shows_all_words_and_allows_time_to_read(
    server, ada, chunks, advance_clock
):
    for delay_s, expected in [(25, "accept"), (35, "inconclusive")]:
        link = server.create_link(ada, attempts=1, read_first=True)
        browser = server.begin_attempt(link, CLIP)
        assert browser.prompt["words"] == get_sentence(CLIP).split()
        advance_clock(delay_s)
        commit_in_real_time(browser, chunks, advance_clock)
        upload_chunks(browser, chunks)
        assert server.redeem_link(link)["verdict"] == expected


def test_swapped_bytes_spend_the_attempt(server, link, chunks):
    browser = server.begin_attempt(link, CLIP)
    browser.commit_chunks([*chunks[:5], bytes(len(chunks[5])), *chunks[6:]], is_final=False)
    assert upload_chunks(browser, chunks).json()["status"] == "failed"
    assert get_outcome(server, link) == ("inconclusive", "commitment_mismatch")


@pytest.mark.parametrize(
    ("committed_count", "is_final", "sent_count"),
    [(0, False, 99), (0, True, 0), (5, True, 99), (99, False, 99), (99, True, 5)],
)
def test_upload_must_be_exactly_what_was_committed(
    server, link, chunks, committed_count, is_final, sent_count
):
    browser = server.begin_attempt(link, CLIP)
    browser.commit_chunks(chunks[:committed_count], is_final=is_final)
    response = browser.post_to_prompt("recording", content=b"".join(chunks[:sent_count]))
    assert (response.status_code, response.json()["code"]) == (409, "not_committed")
    assert server.redeem_link(link)["status"] == "pending"


def test_commitments_can_be_repeated_but_not_changed(server, link):
    browser = server.begin_attempt(link, CLIP)
    for start_index, digits, size, is_final, expected in [
        (0, "01", 9, False, 204),
        (1, "12", 9, False, 204),
        (1, "3", 9, False, 422),
        (1, "1", 8, False, 422),
        (4, "4", 9, False, 422),
        (3, "4", 2**24, False, 413),
        (3, "4" * 398, 9, False, 413),
        (3, "4", 9, True, 204),
        (3, "4", 9, True, 204),
        (4, "5", 9, True, 422),
    ]:
        digests = [{"sha256": digit * 64, "size": size} for digit in digits]
        body = {"start_index": start_index, "chunks": digests, "is_final": is_final}
        assert browser.post_to_prompt("commitments", json=body).status_code == expected


def test_whole_file_with_its_index_at_the_end_is_not_accepted(server, link, grid):
    content = encode_clip(*decode_clip(grid / CLIP))
    server.begin_attempt(link, CLIP).post_recording([content[:1000], content[1000:]])
    assert get_outcome(server, link) == ("inconclusive", "unreadable")


def test_lost_socket_and_killed_worker_lose_no_attempt(server, link, chunks, advance_clock):
    commit_in_real_time(browser := server.begin_attempt(link, CLIP), chunks, advance_clock)
    browser.commit_chunks([], is_final=True)
    with browser.open_socket() as socket:
        socket.send(b"".join(chunks[:8]))
        socket.recv()
    with browser.open_socket() as socket:
        socket.send(b"".join(chunks[:4]))
        socket.recv()
        wait_for_gauge(server.client, "upload_bytes", sum(map(len, chunks[:4])))
        server.worker.kill()
        wait_until(lambda: not server.worker.is_alive())
        socket.send(b"".join(chunks[4:]))
        assert finish_stream(socket)["state"]["status"] == "passed"


def test_stalled_uploads_hold_no_worker(server, link, chunks, advance_clock):
    with ExitStack() as stack:
        for index in range(4):
            browser = server.begin_attempt(server.create_link(f"slow {index}", "enroll"), CLIP)
            browser.commit_chunks([b"ab"], is_final=False)
            for _ in range(3):
                stack.enter_context(browser.open_socket()).send(b"a")
            wait_for_gauge(server.client, "upload_bytes", 3 * index + 3)
            with browser.open_socket() as socket:
                assert receive_reply(socket)["error"]["code"] == "prompt_spent"
        head = f"POST /v1/check HTTP/1.1\r\nAuthorization: Bearer {server.key}\r\nContent-Length: 9"
        for _ in range(3):
            stack.enter_context(server.start_request(head)).sendall(b"a")
        wait_for_gauge(server.client, "upload_bytes", 15)
        response = server.begin_attempt(link, CLIP).post_recording(chunks)
        assert response.json()["status"] == "passed"
    wait_for_gauge(server.client, "upload_bytes", 0)


def test_one_link_cannot_fill_the_memory(server):
    link, replies = server.create_link("flood", "enroll"), []
    with ExitStack() as stack:
        for _ in range(3):
            (browser := server.begin_attempt(link, CLIP)).commit_chunks(
                [bytes(2**24)], is_final=False
            )
            (socket := stack.enter_context(browser.open_socket())).send(bytes(11 * 2**20))
            replies.append(socket.recv())
    assert ["busy" in reply for reply in replies] == [False, False, True]


def test_idle_upload_times_out_and_memory_is_bounded(tmp_path):
    settings = {"upload_idle_timeout_s": 1, "most_upload_bytes": 10, "queue_per_worker": 0}
    with run_server(tmp_path, **settings) as server:
        browser = server.begin_attempt(server.create_link("bo", "enroll"), CLIP)
        browser.commit_chunks([bytes(10)], is_final=True)
        with browser.open_socket() as first, browser.open_socket() as second:
            first.send(bytes(6))
            first.recv()
            second.send(bytes(6))
            codes = [receive_reply(socket)["error"]["code"] for socket in (second, first)]
        assert codes == ["busy", "too_slow"]


@pytest.mark.parametrize(
    ("options", "status_code"),
    [
        ({"subprotocols": None}, 401),
        ({"subprotocols": ["bearer", "wrong"]}, 401),
        ({"origin": "https://other.example"}, 403),
    ],
)
def test_socket_needs_the_token_and_an_allowed_origin(server, link, options, status_code):
    with (
        pytest.raises(InvalidStatus) as error,
        server.begin_attempt(link, CLIP).open_socket(**options),
    ):
        pass
    assert error.value.response.status_code == status_code


def test_prompt_issued_whole_by_the_released_version_is_spent(server, link, chunks):
    browser = server.begin_attempt(link, CLIP)
    with server.store.links.edit_link(link_id=link["id"]) as stored:
        stored.progress.prompt.reveal_times_s.clear()
    assert browser.commit_chunks(chunks, is_final=True).json()["code"] == "prompt_spent"
