"""A decoded video frame, from which crops are taken without converting the whole frame.

A transform is a (3, 3) affine matrix that maps a crop's pixel coordinates into its source image.
"""

import math
from functools import lru_cache

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from talkproof.types import FloatArray, ImageArray

_YCGCO = 8
_BLACK_YUV = (16, 128, 128)
_FULL_RANGE_LUT = np.rint((np.arange(256) - 16) * 255 / 219).clip(0, 255).astype(np.uint8)
_TO_HALF_SIZE = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]])
_FROM_HALF_SIZE = np.linalg.inv(_TO_HALF_SIZE)


class VideoFrame:
    """A frame in display coordinates: upright, with square pixels."""

    def __init__(self, frame: av.VideoFrame, time_s: float, display_matrix: FloatArray) -> None:
        """`display_matrix` (2, 2) maps stored coordinates to display coordinates."""
        if frame.format.name != "yuv420p" or frame.color_range == ColorRange.JPEG:
            if frame.colorspace == _YCGCO:  # FFmpeg cannot convert it, and its luma is the same
                frame.colorspace = Colorspace.ITU601
            frame = frame.reformat(format="yuv420p", dst_color_range=ColorRange.MPEG)
        self.time_s = time_s
        self._planes = [
            np.asarray(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]
            for plane in frame.planes
        ]
        geometry = _compute_display_geometry(frame.width, frame.height, *display_matrix.flat)
        self.width, self.height, self._to_stored = geometry

    def crop_rgb(self, transform: FloatArray, width: int, height: int) -> ImageArray:
        """Return an RGB crop. `width` and `height` must be even."""
        luma_transform = self._to_stored @ transform
        chroma_transform = _TO_HALF_SIZE @ luma_transform @ _FROM_HALF_SIZE
        y, u, v = self._planes
        planes = [
            crop_image(y, luma_transform, width, height, _BLACK_YUV[0]),
            crop_image(u, chroma_transform, width // 2, height // 2, _BLACK_YUV[1]),
            crop_image(v, chroma_transform, width // 2, height // 2, _BLACK_YUV[2]),
        ]
        packed = np.concatenate(planes, axis=None).reshape(-1, width)
        return cv2.cvtColor(packed, cv2.COLOR_YUV2RGB_I420)

    def crop_gray(self, transform: FloatArray, size: int) -> ImageArray:
        """Return a square grayscale crop, which is much cheaper than an RGB one."""
        luma = crop_image(self._planes[0], self._to_stored @ transform, size, size, _BLACK_YUV[0])
        return cv2.LUT(luma, _FULL_RANGE_LUT)

    def sample_luma(self, transform: FloatArray, size: int) -> ImageArray:
        """Return a square crop of unfiltered luma samples, for comparing frames exactly."""
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        matrix = (self._to_stored @ transform)[:2]
        return cv2.warpAffine(self._planes[0], matrix, (size, size), flags=flags)

    def to_rgb(self, max_size: int) -> ImageArray:
        """Return the whole frame in RGB, downscaled so that no side exceeds `max_size`."""
        scale = max(1, max(self.width, self.height) / max_size)
        width, height = (max(2, int(side / scale) // 2 * 2) for side in (self.width, self.height))
        return self.crop_rgb(np.diag([scale, scale, 1.0]), width, height)


@lru_cache(16)
def _compute_display_geometry(
    width: int, height: int, *display_matrix: float
) -> tuple[int, int, FloatArray]:
    """Return the display size, and the transform from display to stored coordinates."""
    forward, stored_size = np.reshape(display_matrix, (2, 2)), np.array([width, height])
    size, inverse = np.abs(forward) @ stored_size, np.linalg.inv(forward)
    to_stored = np.eye(3)
    to_stored[:2] = np.column_stack([inverse, (stored_size - 1 - inverse @ (size - 1)) / 2])
    return round(size[0]), round(size[1]), to_stored


def crop_image(
    image: ImageArray, transform: FloatArray, width: int, height: int, fill_value: int = 0
) -> ImageArray:
    """Return an affine crop of `image`, low-pass filtered first if it would alias."""
    (a, b, x), (c, d, y) = transform[:2].tolist()
    if abs(a * d - b * c) >= 1.6**2:
        left = max(0, int(x + min(0, a * width) + min(0, b * height)) - 2)
        top = max(0, int(y + min(0, c * width) + min(0, d * height)) - 2)
        right = max(0, int(x + max(0, a * width) + max(0, b * height)) + 4)
        bottom = max(0, int(y + max(0, c * width) + max(0, d * height)) + 4)
        region = image[top:bottom, left:right]
        rows, columns = region.shape[0] // 2, region.shape[1] // 2
        if rows and columns:
            half_size = cv2.resize(region[: 2 * rows, : 2 * columns], (columns, rows))
            translated = np.array([[a, b, x - left], [c, d, y - top], [0, 0, 1]])
            return crop_image(half_size, _TO_HALF_SIZE @ translated, width, height, fill_value)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        image, transform[:2], (width, height), flags=flags, borderValue=(fill_value,) * 3
    )


def create_crop_transform(center: FloatArray, side: float, angle: float, size: int) -> FloatArray:
    """Return the transform of a `size`-pixel crop of a square rotated clockwise by `angle` rad."""
    cos, sin = side / size * math.cos(angle), side / size * math.sin(angle)
    middle = (size - 1) / 2
    x, y = center[0] - middle * (cos - sin), center[1] - middle * (sin + cos)
    return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


def transform_points(transform: FloatArray, points: FloatArray) -> FloatArray:
    """Map (..., 2) `points` through an affine `transform`."""
    return np.asarray(points @ transform[:2, :2].T + transform[:2, 2])
