"""A still photo of a face, and the artifacts of a camera that records it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from talkproof.exceptions import AcquisitionError, Reason
from talkproof.face.detection import detect_faces
from talkproof.face.mesh import fit_mesh
from talkproof.media.frame import VideoFrame
from talkproof.media.recording import Source, open_recording
from talkproof.media.timeline import FPS
from talkproof.types import FloatArray, ImageArray

MAX_SIDE_PX = 1280
TimedImages = Iterator[tuple[float, ImageArray]]
"""Pairs of a time in seconds and an RGB image."""


@dataclass(frozen=True)
class Photo:
    """An RGB image of a face. Each constructor raises AcquisitionError if it finds no face."""

    image: ImageArray
    points: FloatArray
    """(points, 3) landmarks of the largest face."""

    @classmethod
    def from_image(cls, image: ImageArray) -> "Photo":
        frame = _to_video_frame(image := _to_video_frame(image).to_rgb(MAX_SIDE_PX))
        for box in detect_faces(frame, exhaustive=True):
            if (initial := fit_mesh(frame, box)) and (refined := fit_mesh(frame, initial.box)):
                return cls(image, refined.points)
        raise AcquisitionError(Reason.NO_FACE, "The photo shows no face. Use a clear portrait.")

    @classmethod
    def read(cls, path: Path) -> "Photo":
        data = np.frombuffer(path.read_bytes(), np.uint8)
        if not len(data) or (image := cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)) is None:
            message = "The photo cannot be read. Save it as JPEG or PNG."
            raise AcquisitionError(Reason.UNREADABLE, message)
        return cls.from_image(image)

    @classmethod
    def from_clip(cls, source: Source, start_s: float = 0) -> "Photo":
        """Return the first frame with a face, trying one every 0.2 s from `start_s`."""
        for time_s, image in decode_images(source):
            if time_s >= start_s:
                try:
                    return cls.from_image(image)
                except AcquisitionError:
                    start_s = time_s + 0.2
        raise AcquisitionError(Reason.NO_FACE, "The clip shows no face. Use one that does.")


def decode_images(source: Source) -> TimedImages:
    """Yield the frames of `source`, downscaled to at most MAX_SIDE_PX."""
    with open_recording(source) as recording:
        for frame in recording.decode_frames():
            yield frame.time_s, frame.to_rgb(MAX_SIDE_PX)


def _to_video_frame(image: ImageArray) -> VideoFrame:
    return VideoFrame(av.VideoFrame.from_ndarray(image, "rgb24"), 0, np.eye(2))


def repeat_photo(photo: Photo, frame_count: int) -> TimedImages:
    return ((index / FPS, photo.image) for index in range(frame_count))


def add_camera_shake(frames: TimedImages, seed: int, shake: float = 1) -> TimedImages:
    """Apply the smoothly varying homography of a hand-held print, with amplitude `shake`."""
    rng = np.random.default_rng(seed)
    rates_hz, phases = rng.uniform(0.15, 1.6, (6, 3)), rng.uniform(0, 2 * np.pi, (6, 3))
    amplitudes = shake * np.array([0.008, 0.008, 0.012, 0.012, 0.025, 0.025])
    for time_s, image in frames:
        waves = np.sin(2 * np.pi * rates_hz * time_s + phases) * np.minimum(1, 0.4 / rates_hz)
        x, y, roll, zoom, yaw, pitch = amplitudes * waves.sum(axis=1)
        width, height = size = image.shape[1::-1]
        intrinsics = np.array([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]])
        pose = np.array([[1 + zoom, -roll, x], [roll, 1 + zoom, y], [yaw, pitch, 1]])
        homography = intrinsics @ pose @ np.linalg.inv(intrinsics)
        yield time_s, cv2.warpPerspective(image, homography, size, borderMode=cv2.BORDER_REPLICATE)


def add_sensor_noise(frames: TimedImages, seed: int, sigma: float) -> TimedImages:
    """Add Gaussian luma noise with standard deviation `sigma`, in 8-bit levels."""
    rng = np.random.default_rng(seed)
    for time_s, image in frames:
        noise = sigma * rng.standard_normal((*image.shape[:2], 1), np.float32)
        yield time_s, (image + noise + 0.5).clip(0, 255).astype(np.uint8)
