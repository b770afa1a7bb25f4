"""Decodes a recording in chunks, while it is still being uploaded.

Decoding is causal: what a chunk returns cannot depend on a later chunk. The timing of commitments
relies on that, so the input is never seekable.
"""

import math
import queue
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from talkproof.media import container as containers
from talkproof.media import decoder, limits
from talkproof.media.audio import AudioAssembler, check_monotonic
from talkproof.media.frame import VideoFrame
from talkproof.media.timeline import FPS
from talkproof.types import FloatArray

# What browsers record. FFmpeg would otherwise read seconds ahead to measure the frame rate.
_CONTAINER_OPTIONS = {"format_whitelist": "matroska,mov", "fpsprobesize": "0", "probesize": "32"}
END_OF_STREAM = b""


class _Demuxer:
    """Inverts FFmpeg's blocking reads: a thread demuxes each chunk, and then waits for the next."""

    def __init__(self) -> None:
        self._chunks = queue.SimpleQueue[bytes]()
        self._events = queue.SimpleQueue[av.Packet[Any] | BaseException | None]()
        self._unread, self._is_started, self._has_ended = memoryview(b""), False, False
        self._released = threading.Event()
        threading.Thread(target=self._demux_stream, daemon=True).start()

    def demux_chunk(self, chunk: bytes) -> list[av.Packet[Any]]:
        """Return the packets that `chunk` completes."""
        self._chunks.put(chunk)
        packets = []
        while (event := self._events.get()) is not None:
            if isinstance(event, BaseException):
                raise event
            packets.append(event)
        return packets

    def close(self) -> None:
        self._released.set()
        self._chunks.put(END_OF_STREAM)

    def read(self, size: int) -> bytes:
        """FFmpeg's callback."""
        if not self._unread and not self._has_ended:
            if self._is_started:
                self._events.put(None)
            self._is_started, self._unread = True, memoryview(self._chunks.get())
            self._has_ended = not self._unread
        data, self._unread = self._unread[:size], self._unread[size:]
        return bytes(data)

    def _demux_stream(self) -> None:
        try:
            with containers.open_container(self, **_CONTAINER_OPTIONS) as container:
                video = containers.get_video_stream(container)
                video.cctx.thread_count = 1  # frame threads would delay each frame
                audio = containers.get_audio_stream(container)
                for count, packet in enumerate(decoder.demux_packets(container, video, audio)):
                    limits.STREAM_PACKETS.check_value(count)
                    self._events.put(packet)
                if not self._has_ended:  # FFmpeg gave up before the last chunk
                    raise containers.create_unreadable_error()
                self._events.put(None)
                self._released.wait()  # the packets need their container's decoders
        except BaseException as error:
            self._events.put(error)


class StreamDecoder:
    """Decodes the chunks of a WebM or fragmented MP4 stream to the same frames as a whole file."""

    def __init__(self) -> None:
        self._demuxer, self._assembler = _Demuxer(), AudioAssembler()
        self._video_packets = deque[Any]()
        self._selector: decoder.FrameSelector | None = None
        self._origin_s, self._last_pts_s = math.nan, -math.inf
        self._chunk_times_s: list[list[float]] = []
        weakref.finalize(self, self._demuxer.close)

    def decode_chunk(self, chunk: bytes) -> Iterator[VideoFrame]:
        """Yield the new video frames, and keep the audio. END_OF_STREAM must come last.

        After an exception, the decoder must be discarded.

        Raises:
            AcquisitionError: The stream is unreadable, lacks a track, or exceeds a limit.
        """
        self._chunk_times_s.append([])
        for packet in self._demuxer.demux_chunk(chunk):
            if isinstance(packet.stream, av.AudioStream):
                self._decode_audio(packet)
            elif packet.pts is not None or not packet.size:  # an empty one flushes the decoder
                self._video_packets.append(packet)
        # The timeline starts with the earlier track, so the video waits for the first audio.
        if self._video_packets and self._assembler.boundaries_s:
            with containers.convert_errors():
                yield from self._decode_video()
        if chunk == END_OF_STREAM and self._last_pts_s == -math.inf:
            raise containers.create_unreadable_error()

    def get_chunk_spans_s(self) -> FloatArray:
        """Return the earliest and latest time that each chunk produced, or (inf, -inf) for none."""
        spans_s = [(min(t, default=np.inf), max(t, default=-np.inf)) for t in self._chunk_times_s]
        return np.asarray(np.array(spans_s) - self._origin_s)

    @containers.convert_errors()
    def get_audio(self, *, is_final: bool) -> FloatArray:
        """Return the mono 16 kHz audio so far. Unless `is_final`, its last samples are zeros."""
        if self._selector is None:
            return np.zeros(0, np.float32)
        if is_final:
            self._assembler.flush()
        duration_s = float(self.get_chunk_spans_s()[:, 1].max())
        return self._assembler.mix_to_mono(self._origin_s, duration_s)

    @containers.convert_errors()
    def _decode_audio(self, packet: av.Packet[Any]) -> None:
        for frame in decoder.decode_packet(packet):
            self._assembler.add_frame(frame)
            self._add_time(self._assembler.end_s - frame.samples / frame.sample_rate)
            self._add_time(self._assembler.end_s)

    def _decode_video(self) -> Iterator[VideoFrame]:
        if self._selector is None:
            first = self._video_packets[0]
            first_pts_s = float((first.pts or 0) * first.stream.time_base)
            self._origin_s = min(first_pts_s, *self._assembler.boundaries_s)
            self._selector = decoder.FrameSelector(self._origin_s)
            self._add_time(self._assembler.end_s)  # the limit could not be applied before
        while self._video_packets:
            packet = self._video_packets.popleft()
            for frame in decoder.decode_packet(packet):
                limits.STREAM_PIXELS.check_value(frame.width * frame.height)
                pts_s = float((frame.pts or 0) * packet.stream.time_base)
                check_monotonic(self._last_pts_s, pts_s)
                self._last_pts_s = pts_s
                self._add_time(pts_s)
                if selected := self._selector.select_frame(packet.stream, frame, pts_s):
                    yield selected

    def _add_time(self, pts_s: float) -> None:
        self._chunk_times_s[-1].append(pts_s)
        if self._selector:
            limits.STREAM_DURATION_S.check_value(pts_s - self._origin_s)
            if pts_s < self._origin_s - 1 / FPS:
                raise containers.create_unreadable_error("Its timestamps go backwards.")
