"""One face over time, resampled onto the common timeline."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from talkproof.face import landmarks
from talkproof.face.alignment import PORTRAIT_PX, AlignedFaceSelector
from talkproof.face.bursts import BURST_SHAPE, BurstRecorder
from talkproof.face.mesh import FaceDetection
from talkproof.face.statistics import StatisticsRecorder
from talkproof.media.buffer import RowArray, SpooledArray, SpooledBuffer
from talkproof.media.frame import VideoFrame, transform_points
from talkproof.media.timeline import FPS
from talkproof.types import BoolArray, FloatArray, ImageArray, IntArray

_MAX_INTERPOLATION_GAP_S = 0.26
_FACE_CROP_INTERVAL_S = 0.115
_MAX_BOX_FRAMES = 500


@dataclass(frozen=True)
class FaceCrops:
    """Crops of the whole face, each from a single frame and never interpolated."""

    frame_indices: IntArray
    images: RowArray
    points: RowArray
    """(crops, points, 2) landmarks in each crop's pixels."""


@dataclass(frozen=True)
class FaceTrack:
    """`visible`, `points` and `mouths` have one row per timeline frame, from index `start`."""

    start: int
    visible: BoolArray
    points: RowArray
    """Interpolated between keyframes, unless tracked with `dense_landmarks`."""
    mouths: RowArray
    faces: FaceCrops
    """Grayscale, about eight per second."""
    portraits: FaceCrops
    """Empty unless tracked with `for_identity`."""
    bursts: FaceCrops
    """Each image has BURST_SHAPE. The frame index and the points are those of its first frame."""
    statistics: NDArray[np.void]
    """A row of STATISTICS_DTYPE for each decoded frame that shows the face."""

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.visible))

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The median left, top, width and height, in pixels of the upright frame."""
        rows = np.flatnonzero(self.visible)
        points = self.points[rows[:: len(rows) // _MAX_BOX_FRAMES + 1]][..., :2]
        low, high = np.median(points.min(axis=1), axis=0), np.median(points.max(axis=1), axis=0)
        return round(low[0]), round(low[1]), round(high[0] - low[0]), round(high[1] - low[1])


class _CropsBuilder:
    def __init__(self, buffer: SpooledBuffer, like: ImageArray) -> None:
        self.times_s: list[float] = []
        self.images = SpooledArray(buffer, like)
        self._points = SpooledArray(buffer, np.empty((len(landmarks.VERTICES), 2), np.float32))

    def add_crop(self, detection: FaceDetection, image: ImageArray, transform: FloatArray) -> None:
        self.times_s.append(detection.time_s)
        self.images.append(image)
        points = transform_points(np.linalg.inv(transform), detection.points[:, :2])
        self._points.append(points.astype(np.float32))

    def extend(self, other: "_CropsBuilder") -> None:
        self.times_s += other.times_s
        self.images.extend(other.images)
        self._points.extend(other._points)

    def build_crops(self) -> FaceCrops:
        frame_indices = np.rint(np.array(self.times_s) * FPS).astype(int)
        return FaceCrops(frame_indices, self.images, self._points)


class Tracklet:
    """Accumulates the detections of one face, and stores only what a FaceTrack needs."""

    def __init__(self, first: FaceDetection, buffer: SpooledBuffer, for_identity: bool) -> None:
        self.first = self.last = first
        self._buffer, self._for_identity = buffer, for_identity
        self._times_s: list[float] = []
        self._points = SpooledArray(buffer, first.points)
        self._mouths = SpooledArray(buffer, first.mouth)
        self.faces = _CropsBuilder(buffer, first.face)
        self._portraits = _CropsBuilder(buffer, np.empty((PORTRAIT_PX, PORTRAIT_PX, 3), np.uint8))
        self.portrait_selector = AlignedFaceSelector(self._portraits.add_crop)
        self._bursts = _CropsBuilder(buffer, np.empty(BURST_SHAPE, np.uint8))
        self._burst_recorder = BurstRecorder(self._bursts.add_crop)
        self._statistics = StatisticsRecorder(for_identity)

    def extend(self, other: "Tracklet") -> None:
        self._statistics.extend(other._statistics, other.first)
        self.last = other.last
        self._times_s += other._times_s
        self._points.extend(other._points)
        self._mouths.extend(other._mouths)
        self.faces.extend(other.faces)
        self._portraits.extend(other._portraits)
        self._bursts.extend(other._bursts)

    def add_detection(self, frame: VideoFrame, detection: FaceDetection) -> None:
        if self._for_identity and detection.presence_logit is not None:
            self.portrait_selector.add_detection(frame, detection)
        self._burst_recorder.add_detection(frame, detection)
        self._statistics.add_detection(frame, detection)
        self.last = detection
        self._times_s.append(detection.time_s)
        self._points.append(detection.points)
        self._mouths.append(detection.mouth)
        crop_times_s = self.faces.times_s
        if not crop_times_s or detection.time_s - crop_times_s[-1] >= _FACE_CROP_INTERVAL_S:
            self.faces.add_crop(detection, detection.face, detection.face_transform)

    def build_track(self, frame_count: int) -> FaceTrack | None:
        """Return the track within the first `frame_count` frames, or None if it is too short."""
        times = np.array(self._times_s) * FPS
        indices = np.arange(max(0, round(times[0])), min(frame_count, round(times[-1]) + 1))
        if len(indices) < FPS // 4:
            return None
        next_rows = np.searchsorted(times, indices).clip(1, len(times) - 1)
        gaps = times[next_rows] - times[next_rows - 1]
        weights = ((indices - times[next_rows - 1]) / gaps).clip(0, 1)
        visible = gaps <= _MAX_INTERPOLATION_GAP_S * FPS
        if not visible.any():
            return None
        return FaceTrack(
            int(indices[0]),
            visible,
            self._interpolate_rows(self._points, next_rows, weights),
            self._interpolate_rows(self._mouths, next_rows, weights),
            self.faces.build_crops(),
            self._portraits.build_crops(),
            self._bursts.build_crops(),
            self._statistics.to_array(),
        )

    def _interpolate_rows(
        self, rows: SpooledArray, next_rows: IntArray, weights: FloatArray
    ) -> SpooledArray:
        output = SpooledArray(self._buffer, rows[0])
        for index, weight in zip(next_rows.tolist(), weights.tolist(), strict=True):
            before, after = rows[index - 1 : index + 1]
            output.append(cv2.addWeighted(before, 1 - weight, after, weight, 0))
        return output
