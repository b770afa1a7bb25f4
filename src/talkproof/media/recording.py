"""Opens one whole recording."""

import io
import math
import os
import stat
import tempfile
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import av
from av.container import InputContainer

from talkproof.media import container as containers
from talkproof.media import decoder, limits
from talkproof.media.audio import AudioAssembler, check_monotonic
from talkproof.media.container import create_unreadable_error
from talkproof.media.frame import VideoFrame
from talkproof.types import FloatArray

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
"""A path, a file's contents, or a binary file object."""


class Recording:
    """Decoded audio, and video frames decoded on demand, both on the container's timeline."""

    def __init__(self, file: IO[bytes], require_video: bool) -> None:
        self._file = file
        assembler, timestamps = AudioAssembler(), _VideoTimestamps()
        with self._open_container() as container:
            has_video = require_video or containers.select_default_stream(container.streams.video)
            video = containers.get_video_stream(container) if has_video else None
            audio = containers.get_audio_stream(container)
            declared_s = _get_declared_duration_s(container, video) if video else 0
            for packet in decoder.demux_packets(container, *filter(None, [video, audio])):
                if packet.stream is audio:
                    for frame in decoder.decode_packet(packet):
                        assembler.add_frame(frame)
                elif packet.size and not packet.is_discard:
                    timestamps.add_packet(packet)
        if (video and not timestamps.pts_s) or not assembler.boundaries_s:
            raise create_unreadable_error()
        times_s = timestamps.pts_s + assembler.boundaries_s
        self._origin_s, end_s = min(times_s), max(times_s)
        self.duration_s = end_s - self._origin_s
        if declared_s > 1.05 * max(self.duration_s, end_s) + 1:
            raise create_unreadable_error(
                f"It is cut off after {self.duration_s:.1f} s of {declared_s:.1f}. Copy it again."
            )
        limits.DURATION_S.check_value(self.duration_s - 1)  # encoders add padding
        assembler.flush()
        self.audio: FloatArray = assembler.mix_to_mono(self._origin_s, self.duration_s)
        to_frame_index = decoder.FrameSelector(self._origin_s).to_frame_index
        self._skippable_times_s = {
            current_s
            for previous_s, current_s in pairwise(sorted(set(timestamps.pts_s)))
            if to_frame_index(previous_s) == to_frame_index(current_s)
        }

    def decode_frames(self) -> Generator[VideoFrame, None, None]:
        """Yield the video frames in order, at most one for each frame index of the timeline."""
        selector, max_pts_s = (
            decoder.FrameSelector(self._origin_s),
            self._origin_s + self.duration_s + 1,
        )
        with self._open_container() as container:
            video = containers.get_video_stream(container)
            frames = decoder.decode_video_frames(container, video, self._skippable_times_s)
            for frame, pts_s in frames:
                if pts_s <= max_pts_s and (selected := selector.select_frame(video, frame, pts_s)):
                    yield selected
        if selector.last_index < 0:
            raise create_unreadable_error()

    def _open_container(self) -> AbstractContextManager[InputContainer]:
        self._file.seek(0)
        return containers.open_container(_UnnamedFile(self._file))


class _VideoTimestamps:
    """Presentation times read from packets, so that limits apply before any video is decoded."""

    def __init__(self) -> None:
        self.pts_s: list[float] = []
        self._last_dts_s = -math.inf

    def add_packet(self, packet: av.Packet[Any]) -> None:
        time_base_s = float(packet.time_base)
        if packet.dts is not None:
            check_monotonic(self._last_dts_s, packet.dts * time_base_s)
            self._last_dts_s = packet.dts * time_base_s
        if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None:
            self.pts_s.append(timestamp * time_base_s)
            limits.FRAMES.check_value(len(self.pts_s))
            limits.DURATION_S.check_value(self.pts_s[-1] - self.pts_s[0])


class _UnnamedFile:
    """Hides a file's name, so that FFmpeg probes the format from the contents alone."""

    def __init__(self, file: IO[bytes]) -> None:
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError, OverflowError):  # a corrupt index points outside the file
            return -1


@contextmanager
def open_recording(source: Source, *, require_video: bool = True) -> Iterator[Recording]:
    """Open `source` and decode its audio.

    Raises:
        AcquisitionError: It is unreadable, lacks a required stream, or exceeds a limit.
        TypeError: It is not a path, bytes or a binary file object.
    """
    with ExitStack() as stack:
        try:
            file = _open_seekable(source, stack)
            limits.BYTES.check_value(file.seek(0, os.SEEK_END))
        except (OSError, ValueError) as error:
            message = (
                f"{getattr(error, 'strerror', None) or error}. Check the path and permissions."
            )
            raise create_unreadable_error(message) from error
        yield Recording(file, require_video)


def decode_audio(source: Source) -> FloatArray:
    """Return the mono 16 kHz audio of an audio file, or of a video on that video's timeline."""
    with open_recording(source, require_video=False) as recording:
        return recording.audio


def get_source_path(source: object) -> str | None:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else None


def _open_seekable(source: Source, stack: ExitStack) -> IO[bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, str | os.PathLike):
        if not stat.S_ISREG(Path(source).stat().st_mode):  # a pipe or a device could block forever
            raise OSError("It is not a regular file")
        return stack.enter_context(Path(source).open("rb"))
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise TypeError("A recording must be a path, bytes, or a file opened in binary mode.")
    if hasattr(source, "seekable") and source.seekable():
        return source
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    while chunk := source.read(2**20):
        copy.write(chunk)
        limits.BYTES.check_value(copy.tell())
    return copy


def _get_declared_duration_s(container: InputContainer, video: av.VideoStream) -> float:
    """Return the video's duration according to the header, or 0 if the header has none."""
    if video.duration:
        return float(video.duration * video.time_base)
    return 0 if container.streams.subtitles else (container.duration or 0) / av.time_base
