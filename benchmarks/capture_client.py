"""A client of the capture routes, which does what the page does with a stored clip."""

import hashlib
import io
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import av
import httpx
from websockets.sync.client import ClientConnection, connect

CHUNK_DURATION_S = 0.25
_PART_INTERVAL_S = 1.4


def split_recording(content: bytes) -> list[bytes]:
    """Remux a file as a live Matroska stream, and cut it as MediaRecorder would."""
    stream = io.BytesIO()
    with (
        av.open(io.BytesIO(content)) as source,
        av.open(stream, "w", "matroska", container_options={"live": "1"}) as target,
    ):
        outputs = {s.index: target.add_stream_from_template(s) for s in source.streams}
        packets = [packet for packet in source.demux() if packet.size]
        for packet in sorted(packets, key=lambda packet: packet.dts * packet.time_base):
            packet.stream = outputs[packet.stream.index]
            target.mux(packet)
    offsets, content = [0], stream.getvalue()
    with av.open(io.BytesIO(content)) as container:
        for packet in container.demux(audio=0):
            if packet.size and packet.pts * packet.time_base >= len(offsets) * CHUNK_DURATION_S:
                offsets.append(packet.pos)
    return [content[start:stop] for start, stop in pairwise([*offsets, len(content)])]


class CaptureClient:
    """One link's browser. Successive requests go to successive `replicas`."""

    def __init__(self, replicas: Sequence[httpx.Client], link: dict[str, str]) -> None:
        self._replicas, self._token = list(replicas), link["capture_url"].partition("#")[2]
        self.prompt: dict[str, Any] = {}
        self._committed_count = 0

    def send_request(self, method: str, path: str, **options: Any) -> httpx.Response:
        headers = {"Authorization": f"Bearer {self._token}"} | options.pop("headers", {})
        return self._select_replica().request(
            method, f"/v1/capture{path}", headers=headers, **options
        )

    def request_prompt(self) -> httpx.Response:
        if (response := self.send_request("POST", "/prompts")).is_success:
            self.prompt, self._committed_count = response.json(), 0
        return response

    def reveal_words(self) -> None:
        response = self.post_to_prompt("words", json={"start_index": len(self.prompt["words"])})
        self.prompt = response.raise_for_status().json()

    def commit_chunks(self, chunks: Sequence[bytes], *, is_final: bool) -> httpx.Response:
        digests = [{"sha256": hashlib.sha256(c).hexdigest(), "size": len(c)} for c in chunks]
        body = {"start_index": self._committed_count, "chunks": digests, "is_final": is_final}
        if (response := self.post_to_prompt("commitments", json=body)).is_success:
            self._committed_count += len(chunks)
        return response

    def post_to_prompt(self, name: str, **options: Any) -> httpx.Response:
        return self.send_request("POST", f"/prompts/{self.prompt['id']}/{name}", **options)

    def post_recording(self, chunks: Sequence[bytes], **options: Any) -> httpx.Response:
        """Commit all of `chunks` at once, and upload them in one request."""
        self.commit_chunks(chunks, is_final=True).raise_for_status()
        return self.post_to_prompt("recording", content=b"".join(chunks), **options)

    @contextmanager
    def open_socket(self, **options: Any) -> Iterator[ClientConnection]:
        url = self._select_replica().base_url.copy_with(scheme="ws")
        url = url.join(f"/v1/capture/prompts/{self.prompt['id']}/recording")
        options = {"subprotocols": ["bearer", self._token], "max_queue": None} | options
        with connect(str(url), proxy=None, **options) as socket:
            yield socket

    def stream_recording(self, chunks: Sequence[bytes]) -> tuple[dict[str, Any], float]:
        """Answer the prompt in real time. Return the reply and its delay after the last chunk."""
        start_s = part_time_s = time.perf_counter()
        with self.open_socket() as socket:
            for count, chunk in enumerate(chunks, start=1):
                time.sleep(max(0, start_s + count * CHUNK_DURATION_S - time.perf_counter()))
                chunk_time_s = time.perf_counter()
                self.commit_chunks([chunk], is_final=count == len(chunks)).raise_for_status()
                socket.send(chunk)
                has_more_words = len(self.prompt["words"]) < self.prompt["word_count"]
                if has_more_words and chunk_time_s - part_time_s >= _PART_INTERVAL_S:
                    part_time_s += _PART_INTERVAL_S
                    self.reveal_words()
            return finish_stream(socket), time.perf_counter() - chunk_time_s

    def _select_replica(self) -> httpx.Client:
        self._replicas.append(self._replicas.pop(0))
        return self._replicas[-1]


def finish_stream(socket: ClientConnection) -> dict[str, Any]:
    """Send the end marker, and return the reply."""
    socket.send(b"")
    return receive_reply(socket)


def receive_reply(socket: ClientConnection) -> dict[str, Any]:
    """Return the message that holds `state` or `error`."""
    return next(reply for reply in map(json.loads, socket) if "received" not in reply)
