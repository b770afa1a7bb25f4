"""Face detection with MediaPipe's two BlazeFace models."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from talkproof.media.frame import VideoFrame, create_crop_transform, transform_points
from talkproof.models.catalog import FULL_RANGE_DETECTOR, SHORT_RANGE_DETECTOR, Asset
from talkproof.models.runtime import load_image_model
from talkproof.types import FloatArray, ImageArray

_ANCHOR_GRIDS = {SHORT_RANGE_DETECTOR: ((16, 2), (8, 6)), FULL_RANGE_DETECTOR: ((48, 1),)}
"""The grid size and the anchors per cell of each output layer."""
_MIN_PEAK_LEVEL = 160
_MAX_GAIN = 5


@dataclass(frozen=True)
class FaceBox:
    """A square bounding box, rotated clockwise by `angle` radians."""

    center: FloatArray
    side: float
    angle: float

    def overlaps(self, other: "FaceBox") -> bool:
        return bool(np.hypot(*(self.center - other.center)) < 0.45 * max(self.side, other.side))


def detect_faces(frame: VideoFrame, *, exhaustive: bool) -> list[FaceBox]:
    """Return the faces in `frame`, largest first.

    If there are none and `exhaustive` is set, also search for very large, inverted and small faces.
    """
    size = np.array([frame.width, frame.height], float)
    boxes = list(_run_detector(FULL_RANGE_DETECTOR, frame, size / 2, size.max()))
    if exhaustive and not boxes:
        boxes += _run_detector(SHORT_RANGE_DETECTOR, frame, size / 2, size.max())
    if exhaustive and not boxes:
        boxes += _run_detector(FULL_RANGE_DETECTOR, frame, size / 2, size.max(), np.pi)
        side = 0.4 * size.max()
        columns, rows = (
            np.linspace(side / 2, length - side / 2, int(np.ceil(length / side / 0.85)))
            for length in np.maximum(size, side)
        )
        for center in np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2):
            boxes += _run_detector(FULL_RANGE_DETECTOR, frame, center, side)
    kept_boxes: list[FaceBox] = []
    for box in boxes:  # non-maximum suppression
        if not any(box.overlaps(other) for other in kept_boxes):
            kept_boxes.append(box)
    return sorted(kept_boxes, key=lambda box: -box.side)


def normalize_exposure(image: ImageArray) -> ImageArray:
    """Apply gain to an underexposed crop, on which the face models would fail."""
    peak_level = int(image[::12, ::12].max())
    if peak_level >= _MIN_PEAK_LEVEL:
        return image
    return cv2.convertScaleAbs(image, alpha=min(_MAX_GAIN, _MIN_PEAK_LEVEL / max(peak_level, 1)))


def _run_detector(
    asset: Asset, frame: VideoFrame, center: FloatArray, side: float, angle: float = 0
) -> Iterator[FaceBox]:
    """Yield the detections within one square of `frame`, in descending order of confidence."""
    model = load_image_model(asset)
    transform = create_crop_transform(center, side, angle, model.input_size)
    image = normalize_exposure(frame.crop_rgb(transform, model.input_size, model.input_size))
    boxes, logits = model(image, low=-1, high=1)
    anchors = _generate_anchors(asset) * model.input_size
    candidates = np.flatnonzero(logits > 0)
    for index in candidates[np.argsort(-logits[candidates, 0])]:
        offset, box_size, left_eye, right_eye = boxes[index, :8].reshape(4, 2)
        x, y = right_eye - left_eye
        box_center = transform_points(transform, anchors[index] + offset)
        box_side = float(box_size.max()) * side / model.input_size
        yield FaceBox(box_center, box_side, angle + float(np.arctan2(y, x)))


@cache
def _generate_anchors(asset: Asset) -> FloatArray:
    layers = []
    for grid_size, anchors_per_cell in _ANCHOR_GRIDS[asset]:
        centers = (np.arange(grid_size) + 0.5) / grid_size
        grid = np.stack(np.meshgrid(centers, centers), axis=-1).reshape(-1, 2)
        layers.append(grid.repeat(anchors_per_cell, axis=0))
    return np.concatenate(layers)
