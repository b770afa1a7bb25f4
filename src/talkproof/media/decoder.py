"""Decodes a container's packets to frames with presentation timestamps."""

from collections.abc import Container, Iterator
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard

from talkproof.config import get_runtime_settings
from talkproof.media import limits
from talkproof.media.frame import VideoFrame
from talkproof.media.timeline import FPS
from talkproof.types import FloatArray

_FORMATS_WITHOUT_PTS = ("avi", "asf")
_MAX_DECODER_THREADS = 8
_PROGRESSIVE = 1


def demux_packets(container: InputContainer, *streams: Any) -> Iterator[av.Packet[Any]]:
    for stream in container.streams:
        if stream not in streams:
            stream.discard = Discard.all
    return container.demux(*streams)


def decode_packet(packet: av.Packet[Any]) -> list[Any]:
    """Return the packet's frames. A corrupt packet gives none, as in a media player."""
    try:
        return packet.decode()
    except MemoryError:  # PyAV's is an FFmpegError too
        raise
    except av.FFmpegError:
        return []


def decode_video_frames(
    container: InputContainer, video: av.VideoStream, skippable_times_s: Container[float]
) -> Iterator[tuple[av.VideoFrame, float]]:
    """Yield each frame with its presentation time in seconds.

    A frame whose time is in `skippable_times_s` is skipped if it is not a reference frame.
    """
    video.cctx.thread_type = "AUTO"
    # One extra thread keeps the cores busy. Each thread holds frames, so more would cost memory.
    thread_count = min(get_runtime_settings().thread_count, _MAX_DECODER_THREADS)
    video.cctx.thread_count = thread_count + (thread_count > 1)
    uses_dts = container.format.name in _FORMATS_WITHOUT_PTS
    start, time_base_s = video.start_time or 0, float(video.time_base)
    frame_duration_s = 1 / float(video.guessed_rate or FPS)
    time_s, decoder_delay = start * time_base_s - frame_duration_s, None
    can_skip = _can_skip_frames(container, video)
    for packet in demux_packets(container, video):
        skip = can_skip and packet.pts is not None and packet.pts * time_base_s in skippable_times_s
        video.cctx.skip_frame = "NONREF" if skip else "DEFAULT"
        for frame in decode_packet(packet):
            timestamp = frame.pts
            if uses_dts:
                # Frames leave the decoder in presentation order, a fixed number of packets late.
                if decoder_delay is None and frame.dts is not None:
                    decoder_delay = frame.dts - start
                timestamp = None if frame.dts is None else frame.dts - decoder_delay
            time_s = time_s + frame_duration_s if timestamp is None else timestamp * time_base_s
            yield frame, time_s


def _can_skip_frames(container: InputContainer, video: av.VideoStream) -> bool:
    """Elsewhere a packet may lack a PTS, hold one field, or be a higher layer's reference."""
    return (
        container.format.name.startswith(("mov", "matroska"))
        and video.cctx.name == "h264"
        and video.cctx.field_order == _PROGRESSIVE
    )


class FrameSelector:
    """Selects at most one frame for each index of the timeline that starts at `origin_s`."""

    def __init__(self, origin_s: float) -> None:
        self._origin_s, self.last_index = origin_s, -1
        self._monitor = limits.ResourceMonitor()
        self._first_geometry: tuple[FloatArray, int] | None = None

    def to_frame_index(self, pts_s: float) -> int:
        return int((pts_s - self._origin_s) * FPS + 0.5)

    def select_frame(self, video: Any, frame: av.VideoFrame, pts_s: float) -> VideoFrame | None:
        """Return the frame in display coordinates, unless its index has one already."""
        limits.PIXELS.check_value(frame.width * frame.height)
        self._monitor.check_usage(frame.width * frame.height)
        if self._first_geometry is None:
            self._first_geometry = _get_display_matrix(video, frame), frame.height
        if (index := self.to_frame_index(pts_s)) <= self.last_index:
            return None
        self.last_index, (display_matrix, height) = index, self._first_geometry
        # Browsers change resolution in mid-recording, so rescale to the first height.
        return VideoFrame(frame, pts_s - self._origin_s, display_matrix * height / frame.height)


def _get_display_matrix(video: av.VideoStream, frame: av.VideoFrame) -> FloatArray:
    """Return the (2, 2) transform for the sample aspect ratio, rotation and mirroring."""
    scaling = np.diag([np.clip(float(video.sample_aspect_ratio or 1), 0.25, 4), 1])
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return scaling
    rotation = np.sign(np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].T)
    is_right_angle = np.array_equal(rotation @ rotation.T, np.eye(2))
    return np.asarray(rotation @ scaling) if is_right_angle else scaling
