"""The subset of face mesh landmarks that a track stores, and geometry derived from it."""

import numpy as np

from talkproof.types import FloatArray

# Mesh vertices. Lip contours run clockwise on screen from the left corner, ten points a lip.
# fmt: off
_OUTER_LIPS = [61, 185, 40, 39, 37, 0, 267, 269, 270, 409,
               291, 375, 321, 405, 314, 17, 84, 181, 91, 146]
_INNER_LIPS = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415,
               308, 324, 318, 402, 317, 14, 87, 178, 88, 95]
_JAW = [234, 132, 172, 150, 176, 152, 400, 379, 397, 361, 454]
_CHEEKS = [205, 216, 212, 200, 432, 436, 425]
_EYES = [33, 159, 133, 145, 362, 386, 263, 374]
_NOSE = [168, 195, 1, 98, 2, 327]
_BROW = [54, 105, 10, 334, 284]
# fmt: on
VERTICES = np.array(_OUTER_LIPS + _INNER_LIPS + _JAW + _CHEEKS + _EYES + _NOSE + _BROW)


def get_indices(*vertices: int) -> list[int]:
    """Return the indices of the given mesh vertices within VERTICES."""
    return [VERTICES.tolist().index(vertex) for vertex in vertices]


OUTER_LIPS = get_indices(*_OUTER_LIPS)
INNER_LIPS = get_indices(*_INNER_LIPS)
JAW = get_indices(*_JAW)
CHEEKS = get_indices(*_CHEEKS)
EYES = get_indices(*_EYES)
NOSE = get_indices(*_NOSE)
BROW = get_indices(*_BROW)
CONTOUR_LEFT, CONTOUR_TOP, CONTOUR_RIGHT, CONTOUR_BOTTOM = 0, 5, 10, 15

_LEFT, _RIGHT = get_indices(33, 133, 234, 54), get_indices(263, 362, 454, 284)
_TOP, _BOTTOM = get_indices(10, 54, 284), get_indices(2, 98, 327)
_RIGID = get_indices(33, 133, 362, 263, 234, 454, 168, 195, 10, 54, 284)
_EYE_SPAN_PER_RADIUS = 1.55


def compute_head_size(points: FloatArray) -> FloatArray:
    """Return the approximate outer eye-corner distance, invariant to pose and jaw movement."""
    rigid = points[..., _RIGID, :]
    return np.asarray(_EYE_SPAN_PER_RADIUS * np.sqrt(rigid.var(axis=-2).sum(axis=-1)))


def compute_roll(points: FloatArray) -> float:
    """Return the head's clockwise in-plane rotation, in radians."""
    x, y, _ = _compute_lateral_axis(points)
    return float(np.arctan2(y, x))


def compute_head_axes(points: FloatArray) -> FloatArray:
    """Return (..., 3, 3) matrices with the head's right, down and back directions as columns."""
    right = _normalize_vectors(_compute_lateral_axis(points))
    down = (points[..., _BOTTOM, :] - points[..., _TOP, :]).sum(axis=-2)
    back = _normalize_vectors(np.cross(right, down))
    return np.stack([right, np.cross(back, right), back], axis=-1)


def frontalize_landmarks(points: FloatArray) -> FloatArray:
    """Return (frames, points, 3) landmarks rotated to face the camera, in head sizes."""
    centered = points - points[:, _RIGID].mean(axis=1, keepdims=True)
    rotated = centered @ compute_head_axes(points)
    return np.asarray(rotated / compute_head_size(points)[:, None, None])


def compute_lip_geometry(points: FloatArray) -> FloatArray:
    """Return the (frames, 3) width, height and area of the outer lip contour, in head sizes."""
    lips = frontalize_landmarks(points)[:, OUTER_LIPS, :2]
    x, y = lips[..., 0], lips[..., 1]
    width = x[:, CONTOUR_RIGHT] - x[:, CONTOUR_LEFT]
    height = y[:, CONTOUR_BOTTOM] - y[:, CONTOUR_TOP]
    area = (x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(axis=1) / 2
    return np.column_stack([width, height, area])


def compute_lip_opening(points: FloatArray) -> FloatArray:
    """Return the (frames,) distance between the inner lips, in head sizes."""
    y = frontalize_landmarks(points)[:, INNER_LIPS, 1]
    return np.asarray(y[:, CONTOUR_BOTTOM] - y[:, CONTOUR_TOP])


def _compute_lateral_axis(points: FloatArray) -> FloatArray:
    return np.asarray((points[..., _RIGHT, :] - points[..., _LEFT, :]).sum(axis=-2))


def _normalize_vectors(vectors: FloatArray) -> FloatArray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
