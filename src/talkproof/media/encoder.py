"""Encodes images and audio as an MP4 file."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import IO

import av
import numpy as np

from talkproof.media.timeline import SAMPLE_RATE
from talkproof.types import FloatArray, ImageArray

_TIME_BASE = Fraction(1, 1000)


def write_mp4(
    file: Path | IO[bytes],
    frames: Iterable[tuple[float, ImageArray]],
    audio: FloatArray,
    *,
    comment: str = "",
    crf: int = 20,
) -> None:
    """Write (time in seconds, RGB image) frames as H.264. A higher `crf` lowers the bit rate."""
    with av.open(f"file:{file}" if isinstance(file, Path) else file, "w", "mp4") as container:
        container.metadata["comment"] = comment
        # With its macroblock tree, x264 can encode the same frames differently each time.
        options = {"crf": str(crf), "preset": "veryfast", "threads": "1", "mbtree": "0"}
        video = container.add_stream("libx264", options=options, time_base=_TIME_BASE)
        # The default AAC coder can loop forever on digital silence.
        audio_stream = container.add_stream(
            "aac", SAMPLE_RATE, {"aac_coder": "fast"}, layout="mono"
        )
        for time_s, image in frames:
            if not video.cctx.is_open:
                video.cctx.height, video.cctx.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = round(time_s / _TIME_BASE), _TIME_BASE
            container.mux(video.encode(frame))
        container.mux(video.encode())
        samples = av.AudioFrame.from_ndarray(audio.astype(np.float32)[None], "fltp", "mono")
        samples.sample_rate, samples.pts = SAMPLE_RATE, 0
        container.mux(audio_stream.encode(samples) + audio_stream.encode())
