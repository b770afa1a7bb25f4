"""Per-frame statistics of a tracked face, for capture quality and splice detection."""

from collections import deque
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from talkproof.face.mesh import FACE_PX, MOUTH_PX, FaceDetection
from talkproof.media.frame import VideoFrame, crop_image
from talkproof.types import FloatArray

DISSOLVE_FRAMES = 4
STATISTICS_DTYPE = np.dtype(
    [
        ("time_s", "f8"),
        ("frame_size", "f4", 2),
        # The mean absolute change of the mouth's luma since the previous frame.
        ("mouth_change", "f4"),
        # The rest are of the upper face, in units of its contrast, and 0 unless `for_identity`.
        ("step", "f4"),  # the change since the previous frame
        ("nonrigid_change", "f4"),  # the change over DISSOLVE_FRAMES, less any affine motion
        ("blend_error", "f4"),  # how far the middle of those frames is from the ends' average
    ]
)
_UPPER_FACE = np.s_[8:56, 8:88]
_Y, _X = np.mgrid[-1:1:24j, -1:1:40j].astype(np.float32)


class StatisticsRecorder:
    """Computes one row of STATISTICS_DTYPE for each detection of a face."""

    def __init__(self, for_identity: bool) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self._for_identity, self._history = (
            for_identity,
            deque[FaceDetection](maxlen=DISSOLVE_FRAMES),
        )
        self._mouth_luma = np.zeros(0, np.uint8)

    def add_detection(self, frame: VideoFrame, detection: FaceDetection) -> None:
        mouth_change, changes = np.inf, (0.0, 0.0, 0.0)
        if self._history:
            luma = frame.sample_luma(self._history[-1].mouth_transform, MOUTH_PX)
            mouth_change = cv2.norm(luma, self._mouth_luma, cv2.NORM_L1) / luma.size
            if self._for_identity:
                changes = _compare_faces(self._history, detection)
        self._mouth_luma = frame.sample_luma(detection.mouth_transform, MOUTH_PX)
        self._history.append(detection)
        self.rows.append((frame.time_s, (frame.width, frame.height), mouth_change, *changes))

    def extend(self, other: "StatisticsRecorder", first: FaceDetection) -> None:
        """Append a later tracklet's rows. `first` is its first detection."""
        changes = _compare_faces(self._history, first)
        self.rows += [(*other.rows[0][:3], *changes), *other.rows[1:]]
        self._history = other._history

    def to_array(self) -> NDArray[np.void]:
        return np.array(self.rows, STATISTICS_DTYPE)


def _compare_faces(
    history: deque[FaceDetection], detection: FaceDetection
) -> tuple[float, float, float]:
    previous, middle, oldest, current = (
        _resample_upper_face(other, detection)
        for other in (history[-1], history[len(history) // 2], history[0], detection)
    )
    dx, dy = (cv2.Sobel(oldest + current, -1, x, 1 - x) for x in (1, 0))
    basis = np.reshape([dx, dy, dx * _X, dx * _Y, dy * _X, dy * _Y], (6, -1))
    change = (current - oldest).ravel()
    motion = np.linalg.solve(basis @ basis.T + 1e-3 * np.eye(6), basis @ change) @ basis
    residuals = current - previous, change - motion, middle - (oldest + current) / 2
    step, nonrigid_change, blend_error = (float(np.abs(r).mean()) for r in residuals)
    return step, nonrigid_change, blend_error


def _resample_upper_face(source: FaceDetection, target: FaceDetection) -> FloatArray:
    """Return `source` at the frame pixels of `target`, normalized so that exposure cancels."""
    transform = np.linalg.inv(source.face_transform) @ target.face_transform
    face = crop_image(source.face, transform, FACE_PX, FACE_PX)[_UPPER_FACE].astype(np.float32)
    downscaled = cv2.resize(face, _X.shape[::-1], interpolation=cv2.INTER_AREA)
    mean, std = (value.item() for value in cv2.meanStdDev(downscaled))
    return np.asarray((downscaled - mean) / (std + 1))
