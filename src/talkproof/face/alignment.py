"""Portraits: sharp color crops of a face, aligned on five points for face recognition."""

from collections.abc import Callable

import cv2
import numpy as np

from talkproof.face import landmarks
from talkproof.face.mesh import FaceDetection
from talkproof.media.frame import VideoFrame
from talkproof.types import FloatArray, ImageArray

PORTRAIT_PX = 112
_INTERVAL_S = 0.32
_REFERENCE_X = np.array([38.2946, 73.5318, 56.0252, 41.5493, 70.7299])
_REFERENCE_POINTS = _REFERENCE_X + 1j * np.array([51.6963, 51.5014, 71.7366, 92.3655, 92.2041])
"""Where OpenCV's FaceRecognizerSF puts the eyes, the nose tip and the mouth corners, as x + iy."""


def get_five_points(points: FloatArray) -> FloatArray:
    """Return the (5, 2) eye centers, nose tip and mouth corners."""
    eyes = points[landmarks.EYES, :2].reshape(2, 4, 2)[:, ::2].mean(axis=1)
    corners = [landmarks.OUTER_LIPS[i] for i in (landmarks.CONTOUR_LEFT, landmarks.CONTOUR_RIGHT)]
    return np.vstack([eyes, points[[landmarks.NOSE[2], *corners], :2]])


def estimate_alignment(points: FloatArray) -> FloatArray:
    """Return the least-squares similarity transform from portrait pixels to frame pixels."""
    actual = get_five_points(points).astype(float) @ [1, 1j]
    centered, reference_mean = actual - actual.mean(), _REFERENCE_POINTS.mean()
    scale = np.vdot(centered, centered) / np.vdot(centered, _REFERENCE_POINTS - reference_mean)
    shift = actual.mean() - scale * reference_mean
    return np.array(
        [[scale.real, -scale.imag, shift.real], [scale.imag, scale.real, shift.imag], [0, 0, 1]]
    )


class AlignedFaceSelector:
    """Passes the sharpest portrait of each interval, with its transform, to `callback`."""

    def __init__(self, callback: Callable[[FaceDetection, ImageArray, FloatArray], None]) -> None:
        self._callback, self._best_sharpness = callback, 0.0
        self._best: tuple[FaceDetection, ImageArray, FloatArray] | None = None

    def add_detection(self, frame: VideoFrame, detection: FaceDetection) -> None:
        if self._best and self._best[0].time_s // _INTERVAL_S != detection.time_s // _INTERVAL_S:
            self.flush()
        sharpness = cv2.norm(cv2.Laplacian(detection.face[16:56, 20:76], cv2.CV_16S))
        if self._best is None or sharpness > self._best_sharpness:
            transform = estimate_alignment(detection.points)
            self._best = detection, frame.crop_rgb(transform, PORTRAIT_PX, PORTRAIT_PX), transform
            self._best_sharpness = sharpness

    def flush(self) -> None:
        if self._best:
            self._callback(*self._best)
        self._best = None
