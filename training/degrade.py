"""Simulate the degradations of cameras, lighting, rooms and microphones."""

import io
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from scipy import signal

from talkproof.face.track import FaceTrack
from talkproof.media.encoder import write_mp4
from talkproof.media.recording import open_recording
from talkproof.media.timeline import SAMPLE_RATE
from talkproof.types import FloatArray, ImageArray

FrameList = list[tuple[float, ImageArray]]
"""Each frame's time in seconds and its RGB image."""
_DOWNSCALED_SIZE_PX = 360


@dataclass(frozen=True)
class Camera:
    max_face_px: float
    blur_px: float
    gain: float
    noise_std: float
    fps: float
    crf: int
    is_mirrored: bool

    @classmethod
    def create_ideal(cls) -> "Camera":
        return cls(1000, blur_px=0.1, gain=1, noise_std=0, fps=25, crf=18, is_mirrored=False)

    @classmethod
    def create_random(cls, rng: np.random.Generator) -> "Camera":
        return cls(
            max_face_px=rng.uniform(55, 150),
            blur_px=rng.choice([0.1, rng.uniform(0.5, 1.5)]),
            gain=rng.choice([1, rng.uniform(0.3, 1.3)]),
            noise_std=rng.choice([0, rng.uniform(1, 6)]),
            fps=rng.choice([25, 25, 15, 12.5]),
            crf=int(rng.integers(20, 33)),
            is_mirrored=bool(rng.integers(2)),
        )

    def record_video(
        self, frames: FrameList, audio: FloatArray, face_px: float, seed: int
    ) -> bytes:
        """Return an MP4 file of `frames`, in which the face is `face_px` wide before scaling."""
        cv2.setRNGSeed(seed)
        scale = min(1, self.max_face_px / face_px)
        size = [round(side * scale / 2) * 2 for side in frames[0][1].shape[1::-1]]
        # In reverse order, so that the first frame of each period overwrites the later ones.
        periods = {int(time_s * self.fps + 0.01): (time_s, image) for time_s, image in frames[::-1]}
        degraded = (
            (time_s, self._degrade_image(image, size))
            for time_s, image in reversed(periods.values())
        )
        write_mp4(file := io.BytesIO(), degraded, audio, crf=self.crf)
        return file.getvalue()

    def _degrade_image(self, image: ImageArray, size: list[int]) -> ImageArray:
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        image = image[:, ::-1] if self.is_mirrored else image
        image = cv2.GaussianBlur(image, (0, 0), self.blur_px)
        noise = cv2.randn(np.empty(image.shape, np.int16), (0,) * 3, (self.noise_std,) * 3)
        return cv2.addWeighted(image, self.gain, noise, 1, 0, dtype=cv2.CV_8U)


class Lighting:
    """A random illumination gradient, color cast, gamma curve and perspective tilt."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._gain = np.exp(rng.normal(0, 0.35, (3, 4, 1)) + rng.normal(0, 0.1, 3)).astype("f4")
        self._curve = (255 * np.linspace(0, 1, 256) ** rng.lognormal(0, 0.3)).astype(np.uint8)
        self._tilt = rng.normal(0, 0.12, 2)

    def transform_image(self, image: ImageArray) -> ImageArray:
        height, width = image.shape[:2]
        gain = cv2.resize(self._gain, (width, height), interpolation=cv2.INTER_CUBIC)
        image = cv2.multiply(cv2.LUT(image, self._curve), 0.85 * gain, dtype=cv2.CV_8U)
        to_pixels = np.array([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]])
        tilt = to_pixels @ np.vstack([np.eye(2, 3), [*self._tilt, 1]]) @ np.linalg.inv(to_pixels)
        return cv2.warpPerspective(image, tilt, (width, height), borderMode=cv2.BORDER_REPLICATE)


def decode_downscaled_frames(
    path: Path, track: FaceTrack, stop: int | None = None, step: int = 1
) -> tuple[FrameList, float]:
    """Return every `step`th frame before index `stop`, and the width of `track`'s face in them."""
    frames = []
    with open_recording(path) as recording:
        for frame in islice(recording.decode_frames(), 0, stop, step):
            frames.append((frame.time_s, frame.to_rgb(_DOWNSCALED_SIZE_PX)))
            if len(frames) == 1:
                face_px = track.box[2] * frames[0][1].shape[1] / frame.width
    return frames, face_px


def add_reverberation(
    audio: FloatArray, rng: np.random.Generator, rt60_s: float, drr_db: float
) -> FloatArray:
    """Add a reverberant tail with decay time `rt60_s` and direct-to-reverberant ratio `drr_db`."""
    time_s = np.arange(int(rt60_s * SAMPLE_RATE)) / SAMPLE_RATE
    tail = rng.standard_normal(len(time_s)) * 10 ** (-3 * time_s / rt60_s)
    tail *= 10 ** (-drr_db / 20) / np.linalg.norm(tail)
    return audio + signal.fftconvolve(audio, tail)[: len(audio)]


def add_noise(audio: FloatArray, rng: np.random.Generator, snr_db: float) -> FloatArray:
    """Add noise with a random spectral tilt."""
    noise = signal.lfilter([1], [1, -rng.uniform(0, 0.98)], rng.standard_normal(len(audio)))
    return audio + noise * audio.std() / noise.std() * 10 ** (-snr_db / 20)


def simulate_room(audio: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Apply random reverberation, colored noise and a band-pass microphone response."""
    audio = add_reverberation(audio, rng, rng.uniform(0.15, 0.7), rng.uniform(0, 12))
    audio = add_noise(audio, rng, rng.uniform(8, 30))
    passband_hz = [rng.uniform(60, 300), rng.uniform(3400, 7900)]
    microphone = signal.butter(4, passband_hz, "bandpass", fs=SAMPLE_RATE, output="sos")
    return signal.sosfilt(microphone, audio).astype(np.float32)
