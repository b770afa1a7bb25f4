"""Re-encode corpus clips as a camera would, at any resolution and duration."""

from dataclasses import astuple, dataclass, replace
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer

from talkproof.attacks.audio import fit_length
from talkproof.attacks.photos import add_sensor_noise, decode_images
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import FPS, SAMPLE_RATE
from talkproof.types import ImageArray

_CACHE_DIRECTORY = Path("build/benchmark")
_CAMERA_FPS = 30
_LOOP_DURATION_S = 5


@dataclass(frozen=True)
class ClipFormat:
    height: int
    duration_s: int
    noise_std: int = 3
    """Sensor noise in gray levels. A clean clip has a far lower bit rate, and decodes faster."""
    bit_rate: int | None = None
    """In bits per second. Without it, the quality is constant."""
    is_webm: bool = False
    """4:3 VP8 with Opus, as a browser records. The last frame is held to fill the duration."""

    @property
    def width(self) -> int:
        return self.height * 4 // 3 if self.is_webm else self.height * 16 // 9

    def format_label(self, path: Path) -> str:
        megabits_per_s = 8e-6 * path.stat().st_size / self.duration_s
        return f"{self.height}p, {self.duration_s} s, {megabits_per_s:.1f} Mbit/s"

    def transcode_clip(self, source: Path) -> Path:
        """Return a cached copy of `source` at 30 fps: by default 16:9 H.264, with stereo AAC."""
        container = "webm" if self.is_webm else "mp4"
        name = f"{'-'.join(map(str, [source.stem, *astuple(self)]))}.{container}"
        if not (path := _CACHE_DIRECTORY / name).exists():
            _CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
            with av.open(temporary_path := path.with_suffix(".part"), "w", container) as output:
                if self.duration_s > _LOOP_DURATION_S and not self.is_webm:
                    segment = replace(self, duration_s=_LOOP_DURATION_S).transcode_clip(source)
                    self._loop_segment(segment, output)
                else:
                    self.encode_clip(source, output)
            temporary_path.replace(path)
        return path

    def encode_clip(self, source: Path, output: OutputContainer) -> None:
        images = [image for _, image in islice(decode_images(source), self.duration_s * FPS)]
        options = (
            {"b": str(self.bit_rate)}
            if self.bit_rate
            else {"crf": "20" if self.noise_std else "23"}
        )
        if self.is_webm:
            options |= {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0"}
        video = output.add_stream("libvpx" if self.is_webm else "libx264", _CAMERA_FPS, options)
        video.cctx.width, video.cctx.height = self.width, self.height
        audio = output.add_stream("libopus" if self.is_webm else "aac", 48_000, layout="stereo")
        positions = np.arange(self.duration_s * _CAMERA_FPS) * FPS / _CAMERA_FPS
        padded = (self._resize_and_pad(images[min(round(p), len(images) - 1)]) for p in positions)
        for frame_index, image in add_sensor_noise(enumerate(padded), 0, self.noise_std):
            video_frame = av.VideoFrame.from_ndarray(image, "rgb24")
            video_frame.pts = int(frame_index)
            output.mux(video.encode(video_frame))
        output.mux(video.encode())
        samples = fit_length(decode_audio(source), self.duration_s * SAMPLE_RATE)[None]
        audio_frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
        audio_frame.sample_rate, audio_frame.pts = SAMPLE_RATE, 0
        output.mux(audio.encode(audio_frame) + audio.encode())

    def _resize_and_pad(self, image: ImageArray) -> ImageArray:
        width = self.height * image.shape[1] // image.shape[0] // 2 * 2
        margin = max(0, width - self.width) // 2
        padding = (self.width - width) // 2 + margin
        resized = cv2.resize(image, (width, self.height))[:, margin : width - margin]
        return cv2.copyMakeBorder(resized, 0, 0, padding, padding, cv2.BORDER_REPLICATE)

    def _loop_segment(self, segment: Path, output: OutputContainer) -> None:
        for start_s in range(0, self.duration_s, _LOOP_DURATION_S):
            with av.open(segment) as source:
                for stream in source.streams if start_s == 0 else []:
                    output.add_stream_from_template(stream)
                for packet in source.demux():
                    if packet.size and 0 <= packet.pts * packet.time_base < _LOOP_DURATION_S - 0.01:
                        shift = int(start_s / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = output.streams[packet.stream.index]
                        output.mux(packet)
