"""Sharpness, flicker and optical flow in each region of a face, over one burst.

Every feature is the logarithm of a ratio or of a flow, so that contrast and skin texture cancel.
"""

from typing import Any

import cv2
import numpy as np

from talkproof.types import FloatArray, ImageArray

_GRID_SHAPE = (12, 8)
_REGIONS: dict[str, Any] = {
    "eyes": np.s_[1:4, :],
    "nose": np.s_[4:6, 2:6],
    "cheeks": np.s_[4:7, (0, 1, 6, 7)],
    "lips": np.s_[7:10, 1:7],
    "teeth": np.s_[7:10, 3:5],
    "chin": np.s_[10:, 1:7],
}
_UPPER_ROW_COUNT = 7
_LEVEL_COUNT, _FLOW_LEVEL = 3, 1
_LONG_LAG_FRAMES = 4
_FLOW_WINDOW, _FLOW_DAMPING = (7, 7), 2e-5


def _create_region_weights() -> FloatArray:
    masks = np.zeros((len(_REGIONS), *_GRID_SHAPE), np.float32)
    for mask, cells in zip(masks, _REGIONS.values(), strict=True):
        mask[cells] = 1
    return np.asarray(masks / masks.sum(axis=(1, 2), keepdims=True))


_REGION_WEIGHTS = _create_region_weights()


def compute_burst_features(burst: ImageArray) -> FloatArray:
    """Return the feature vector of a (frames, height, width) burst."""
    images = burst.astype(np.float32)
    images /= images.std() + 2
    features: list[FloatArray] = []
    log_gradients = []
    for level in range(_LEVEL_COUNT):
        smooth = np.array([cv2.GaussianBlur(image, (5, 5), 1.1) for image in images])
        band = images - smooth
        pairs, change = band[1:] + band[:-1], band[1:] - band[:-1]
        dx, dy = (
            np.array([cv2.Sobel(pair, -1, x, 1 - x, scale=1 / 16) for pair in pairs])
            for x in (1, 0)
        )
        log_gradients.append((_compute_log_magnitudes(dx) + _compute_log_magnitudes(dy)) / 2)
        long_change = band[_LONG_LAG_FRAMES:] - band[:-_LONG_LAG_FRAMES]
        for values in (change, change[1:] - change[:-1], long_change):
            features.append(_compute_log_magnitudes(values) - log_gradients[-1])
        if level == _FLOW_LEVEL:
            for flow in _estimate_flow(dx, dy, change):
                features += _compute_flow_features(flow)
        images = np.ascontiguousarray(smooth[:, ::2, ::2])
    return np.concatenate([*features, *np.diff(log_gradients, axis=0)])


def _estimate_flow(dx: FloatArray, dy: FloatArray, change: FloatArray) -> list[FloatArray]:
    """Return the horizontal and vertical Lucas-Kanade flow between consecutive frames."""
    xx, yy, xy, xt, yt = (
        np.array([cv2.blur(image, _FLOW_WINDOW) for image in product])
        for product in (dx * dx, dy * dy, dx * dy, dx * change, dy * change)
    )
    xx, yy = xx + _FLOW_DAMPING, yy + _FLOW_DAMPING
    determinant = xx * yy - xy * xy
    return [(yy * xt - xy * yt) / determinant, (xx * yt - xy * xt) / determinant]


def _compute_flow_features(flow: FloatArray) -> list[FloatArray]:
    """Return the speed and acceleration, both absolute and relative to the upper face."""
    cells = _pool_cells(flow.reshape(-1, flow.shape[2]), len(flow)).reshape(-1, *_GRID_SHAPE)
    relative = cells - np.median(cells[:, :_UPPER_ROW_COUNT], axis=(1, 2), keepdims=True)
    signals = flow, flow[1:] - flow[:-1], relative, relative[1:] - relative[:-1]
    return [_compute_log_magnitudes(signal) for signal in signals]


def _compute_log_magnitudes(values: FloatArray) -> FloatArray:
    """Return the log of each region's mean absolute value, over (frames, height, width)."""
    cells = _pool_cells(np.abs(values).mean(axis=0), 1)
    return np.asarray(np.log((_REGION_WEIGHTS * cells).sum(axis=(1, 2)) + 1e-4))


def _pool_cells(image: FloatArray, frame_count: int) -> FloatArray:
    """Average `frame_count` vertically stacked frames over the cells of the grid."""
    size = _GRID_SHAPE[1], frame_count * _GRID_SHAPE[0]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
