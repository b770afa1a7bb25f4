"""Opens a container, and no file or URL that it references, and selects its streams."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import av
from av.container import InputContainer
from av.stream import Disposition

from talkproof.exceptions import AcquisitionError, Reason
from talkproof.media import limits

_Stream = TypeVar("_Stream", av.VideoStream, av.AudioStream)

# Self-contained formats only. Playlists and scripts are excluded, and with no protocol allowed,
# a container cannot open another file or a URL.
_CONTAINER_OPTIONS = {
    "format_whitelist": "aac,aiff,amr,asf,avi,caf,dv,flac,flv,gif,h264,hevc,image2,ivf,jpeg_pipe,"
    "matroska,mov,mp3,mpeg,mpegts,mpegvideo,mxf,nut,ogg,png_pipe,rm,wav,webp_pipe,wtv,yuv4mpegpipe",
    "protocol_whitelist": "none",
}
_DECODER_OPTIONS: dict[str, Any] = {"max_pixels": str(2 * limits.PIXELS.max_value)}
_CORRUPT_MESSAGE = "It is empty, cut off or not a video. Record or upload it again."


def create_unreadable_error(detail: str = _CORRUPT_MESSAGE) -> AcquisitionError:
    return AcquisitionError(Reason.UNREADABLE, f"The file cannot be read. {detail}")


@contextmanager
def convert_errors() -> Iterator[None]:
    """Convert FFmpeg's errors to AcquisitionError, or to MemoryError."""
    try:
        yield
    except (MemoryError, av.BlockingIOError) as error:  # EAGAIN: no memory for a thread
        raise MemoryError from error
    except (av.FFmpegError, OSError, ValueError) as error:
        raise create_unreadable_error() from error


@contextmanager
def open_container(file: Any, **options: str) -> Iterator[InputContainer]:
    """Open `file` with FFmpeg's demuxer `options`, and convert the errors of the block."""
    options = _CONTAINER_OPTIONS | options
    with (
        convert_errors(),
        av.open(file, "r", options=_DECODER_OPTIONS, container_options=options) as container,
    ):
        yield container


def select_default_stream(streams: tuple[_Stream, ...]) -> _Stream | None:
    """Return the stream that a media player would choose, among those that have a decoder."""
    usable = [s for s in streams if s.cctx and Disposition.attached_pic not in s.disposition]
    return max(usable, key=lambda s: Disposition.default in s.disposition, default=None)


def get_video_stream(container: InputContainer) -> av.VideoStream:
    video = select_default_stream(container.streams.video)
    if video is None:
        raise AcquisitionError(
            Reason.NO_VIDEO,
            "The recording has no video that can be played. Record again with the camera on.",
        )
    limits.PIXELS.check_value(video.cctx.width * video.cctx.height)
    return video


def get_audio_stream(container: InputContainer) -> av.AudioStream:
    audio = select_default_stream(container.streams.audio)
    if audio is None:
        raise AcquisitionError(
            Reason.NO_AUDIO,
            "The file has no audio track that can be played. "
            "Use a video that was recorded with the microphone on.",
        )
    return audio
