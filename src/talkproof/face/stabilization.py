"""Removes from a face all the motion that a planar image could have.

The frames of a moving print or screen differ by a homography and by illumination. What remains
after both are compensated is non-rigid or three-dimensional facial motion.
"""

import cv2
import numpy as np

from talkproof.face import landmarks
from talkproof.face.mesh import FACE_PX
from talkproof.types import FloatArray, ImageArray

_OUTPUT_REGION = np.s_[12:92, 16:80]
_ITERATION_COUNT = 5
_ILLUMINATION_KERNEL = (21, 21)
_UPPER_FACE = landmarks.BROW + landmarks.JAW[:2] + landmarks.JAW[-2:]
_RIGID_POINTS = landmarks.EYES[::2] + landmarks.NOSE[:2]
_TO_UNIT = np.array([[2 / FACE_PX, 0, -1], [0, 2 / FACE_PX, -1], [0, 0, 1]])
_FROM_UNIT = np.linalg.inv(_TO_UNIT)
_X, _Y = np.meshgrid(*[np.arange(FACE_PX, dtype=np.float32) * 2 / FACE_PX - 1] * 2)


def stabilize_faces(images: ImageArray, points: FloatArray) -> FloatArray:
    """Return (crops, 80, 64) face crops registered to the middle one, zero outside the face."""
    middle = len(images) // 2
    images = images.astype(np.float32)
    aligner = _HomographyAligner(images[middle], _create_hull_mask(points[middle, _UPPER_FACE], -1))
    shifts = (points[:, _RIGID_POINTS] - points[middle, _RIGID_POINTS]).mean(axis=1)
    aligned = np.array([aligner.align_image(*crop) for crop in zip(images, shifts, strict=True)])
    mask = _create_hull_mask(points[middle], 2) > 0
    coverage = cv2.blur(mask.astype(np.float32), _ILLUMINATION_KERNEL) + 1e-3
    for crop in aligned:  # low spatial frequencies are illumination, not motion
        crop -= cv2.blur((crop - images[middle]) * mask, _ILLUMINATION_KERNEL) / coverage * mask
    reference = aligned[middle][mask]
    normalized = (aligned - reference.mean()) / (reference.std() + 2) * mask
    return np.asarray(normalized, np.float32)[:, *_OUTPUT_REGION]


def _create_hull_mask(points: FloatArray, margin_px: int) -> ImageArray:
    mask = np.zeros((FACE_PX, FACE_PX), np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(points).astype(np.int32)), 1)
    kernel = np.ones((2 * abs(margin_px) + 1,) * 2, np.uint8)
    return (cv2.dilate if margin_px > 0 else cv2.erode)(mask, kernel)


class _HomographyAligner:
    """Inverse compositional Lucas-Kanade, for a homography and a spatially linear gain."""

    def __init__(self, reference: FloatArray, mask: ImageArray) -> None:
        self._indices = np.flatnonzero(mask)[::2]
        smooth = _blur_image(reference)
        dy, dx = (gradient.take(self._indices) * FACE_PX / 2 for gradient in np.gradient(smooth))
        self._template, x, y = (image.take(self._indices) for image in (smooth, _X, _Y))
        radial = -(dx * x + dy * y)
        motion = [dx * x, dx * y, dx, dy * x, dy * y, dy, radial * x, radial * y]
        basis = np.array([*motion, self._template, self._template * x, self._template * y], float)
        self._pseudoinverse = np.linalg.solve(basis @ basis.T + np.eye(len(basis)), basis)

    def align_image(self, image: FloatArray, shift: FloatArray) -> FloatArray:
        smooth = _blur_image(image)
        homography = np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]])
        for _ in range(_ITERATION_COUNT):
            residual = _warp_image(smooth, homography).take(self._indices) - self._template
            step = self._pseudoinverse @ residual
            inverse_update = np.eye(3) - np.append(step[:8], 0).reshape(3, 3).clip(-0.1, 0.1)
            homography = homography @ _FROM_UNIT @ inverse_update @ _TO_UNIT
        gain = 1 + step[8] + step[9] * _X + step[10] * _Y
        return np.asarray(_warp_image(image, homography) / gain.clip(0.5, 2))


def _blur_image(image: FloatArray) -> FloatArray:
    return np.asarray(cv2.GaussianBlur(image, (5, 5), 1))


def _warp_image(image: FloatArray, matrix: FloatArray) -> FloatArray:
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (FACE_PX, FACE_PX)
    return np.asarray(cv2.warpPerspective(image, matrix, size, None, flags, cv2.BORDER_REPLICATE))
