"""Piecewise affine warps over Delaunay triangles."""

import cv2
import numpy as np

from talkproof.types import FloatArray, ImageArray, IntArray


def triangulate_points(points: FloatArray) -> IntArray:
    """Return the Delaunay triangulation of (points, 2) `points`, as (triangles, 3) indices."""
    left, top, width, height = cv2.boundingRect(points.astype(np.float32))
    subdivision = cv2.Subdiv2D((left - width, top - height, 3 * width, 3 * height))
    subdivision.insert(points.tolist())
    vertices = np.reshape(subdivision.getTriangleList(), (-1, 3, 1, 2))
    return np.asarray(np.linalg.norm(vertices - points, axis=-1).argmin(axis=-1))


def warp_triangles(
    image: ImageArray, source: FloatArray, target: FloatArray, triangles: IntArray
) -> ImageArray:
    """Return `image` with each triangle mapped from its `source` to its `target` vertices."""
    left, top = np.maximum(0, target.min(axis=0)).astype(int)
    right, bottom = np.minimum(image.shape[1::-1], target.max(axis=0) + 1).astype(int)
    labels = np.zeros((bottom - top, right - left), np.uint8)
    for label, vertices in enumerate(np.rint(16 * (target[triangles] - [left, top])), start=1):
        cv2.fillConvexPoly(labels, vertices.astype(np.int32), label, shift=4)
    homogeneous = np.column_stack([target, np.ones(len(target))])
    # The pseudo-inverse handles the degenerate triangles between closed lips.
    affines = np.linalg.pinv(homogeneous[triangles], rcond=1e-7) @ (source - target)[triangles]
    affine = np.concatenate([np.zeros((1, 3, 2)), affines]).astype(np.float32)[labels]
    y, x = np.mgrid[top:bottom, left:right].astype(np.float32)[..., None]
    max_shift = np.abs(source - target).max()
    flow = (x * affine[:, :, 0] + y * affine[:, :, 1] + affine[:, :, 2]).clip(-max_shift, max_shift)
    grid, warped = (np.concatenate([x, y], axis=-1) + flow).astype(np.float32), image.copy()
    warped[top:bottom, left:right] = cv2.remap(
        image, grid[..., 0], grid[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return warped
