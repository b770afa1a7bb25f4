"""Bursts: crops of a face in consecutive frames, detailed enough to show synthesis artifacts."""

from collections.abc import Callable

import numpy as np

from talkproof.face import landmarks
from talkproof.face.mesh import FaceDetection
from talkproof.media.frame import VideoFrame, create_crop_transform
from talkproof.types import FloatArray, ImageArray

BURST_SHAPE = (7, 96, 64)
"""Frames, height and width."""
BURST_PX = BURST_SHAPE[1]
BURST_COLUMNS = slice(16, 80)  # of a square crop of BURST_PX
_SIDE = 1.5  # in head sizes: from the brows to the chin
_BURST_INTERVAL_S = 0.47
_MIN_FRAME_INTERVAL_S, _MAX_FRAME_INTERVAL_S = 0.025, 0.26
_RIGID_POINTS = landmarks.EYES[::2] + landmarks.NOSE[:2]


def create_burst_transform(first_points: FloatArray, points: FloatArray) -> FloatArray:
    """Return the transform of a square crop that follows the head's translation only.

    Scale and rotation stay those of `first_points`, so that landmark noise adds little motion.
    """
    eyes, lips = first_points[landmarks.EYES], first_points[landmarks.OUTER_LIPS]
    shift = (points[_RIGID_POINTS] - first_points[_RIGID_POINTS]).mean(axis=0)
    center = 0.42 * eyes.mean(axis=0) + 0.58 * lips.mean(axis=0) + shift
    side = _SIDE * float(landmarks.compute_head_size(first_points))
    return create_crop_transform(center, side, landmarks.compute_roll(first_points), BURST_PX)


class BurstRecorder:
    """Passes each complete burst, with its first detection and transform, to `callback`."""

    def __init__(self, callback: Callable[[FaceDetection, ImageArray, FloatArray], None]) -> None:
        self._callback, self._next_start_s = callback, -np.inf
        self._pending: list[tuple[FaceDetection, ImageArray]] = []

    def add_detection(self, frame: VideoFrame, detection: FaceDetection) -> None:
        if detection.time_s < self._next_start_s:
            return
        if self._pending:
            interval_s = detection.time_s - self._pending[-1][0].time_s
            if interval_s < _MIN_FRAME_INTERVAL_S:
                return
            if interval_s > _MAX_FRAME_INTERVAL_S:
                self._pending.clear()
        first = self._pending[0][0] if self._pending else detection
        transform = create_burst_transform(first.points, detection.points)
        self._pending.append((detection, frame.crop_gray(transform, BURST_PX)[:, BURST_COLUMNS]))
        if len(self._pending) == BURST_SHAPE[0]:
            transform = create_burst_transform(first.points, first.points)
            transform[:, 2] += BURST_COLUMNS.start * transform[:, 0]
            self._callback(first, np.stack([image for _, image in self._pending]), transform)
            self._next_start_s = first.time_s + _BURST_INTERVAL_S
            self._pending.clear()
