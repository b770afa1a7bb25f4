"""The built-in face matcher: gradient histograms around landmarks, in a learned subspace."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from talkproof.face.alignment import PORTRAIT_PX
from talkproof.face.landmarks import get_indices
from talkproof.identity.matcher import Sample, l2_normalize
from talkproof.identity.score_normalization import append_cohort_statistics, compute_s_norm
from talkproof.types import FloatArray, ImageArray

_MIDLINE = get_indices(10, 168, 195, 1, 2, 0, 17, 200, 152)
_LEFT = get_indices(33, 133, 105, 98, 61, 205, 54, 234, 132, 172)
_RIGHT = get_indices(263, 362, 334, 327, 291, 425, 284, 454, 361, 397)
_BIN_COUNT, _CELL_PX = 8, 6
_CELL_OFFSETS = _CELL_PX * (np.dstack(np.meshgrid(range(4), range(4))) - 1.5)


def compute_descriptors(portrait: ImageArray, points: FloatArray) -> FloatArray:
    """Return (19, 128) histograms of oriented gradients around facial landmarks.

    Each is averaged with its mirror image, which cancels much of a head turn or a side light.
    """
    # Gradients of log intensity are invariant to local gain.
    gray = np.log(cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY) + np.float32(12))
    gray = cv2.GaussianBlur(gray, (0, 0), 0.8)
    gradients = (cv2.Sobel(gray, cv2.CV_32F, x, 1 - x, ksize=1) for x in (1, 0))
    magnitude, angle = cv2.cartToPolar(*gradients)
    orientation = angle * np.float32(_BIN_COUNT / 2 / np.pi)
    lower_bin, magnitude = orientation.astype(int), np.sqrt(magnitude)
    histograms = np.zeros((PORTRAIT_PX, PORTRAIT_PX, _BIN_COUNT), np.float32)
    for step, weight in enumerate((1 - orientation % 1, orientation % 1)):
        bins = (lower_bin[..., None] + step) % _BIN_COUNT
        np.put_along_axis(histograms, bins, (magnitude * weight)[..., None], axis=2)
    pooled = cv2.GaussianBlur(histograms, (13, 13), 0.45 * _CELL_PX)

    def sample_cells(indices: list[int]) -> FloatArray:
        xy = np.rint(points[indices, None, None] + _CELL_OFFSETS).astype(int)
        cells = pooled[xy[..., 1].clip(0, PORTRAIT_PX - 1), xy[..., 0].clip(0, PORTRAIT_PX - 1)]
        return np.asarray(np.sqrt(cells / (cells.sum(axis=(1, 2, 3), keepdims=True) + 1e-6)))

    mirrored = sample_cells(_MIDLINE + _RIGHT)[:, :, ::-1, _BIN_COUNT // 2 - np.arange(_BIN_COUNT)]
    return (sample_cells(_MIDLINE + _LEFT) + mirrored).reshape(len(mirrored), -1) / 2


@dataclass(frozen=True)
class TextureMatcher:
    name: str
    threshold: float
    spread: float
    mean: FloatArray
    axes: FloatArray
    """(19, 128, size) each landmark's principal axes, whitened by within-person variance."""
    nuisance: FloatArray
    """Directions to remove or attenuate: illumination, pose and widely shared attributes."""
    cohort: FloatArray

    def describe(self, sample: Sample) -> FloatArray:
        descriptors = list(map(compute_descriptors, sample.portraits, sample.points))
        return self.project_descriptors(np.array(descriptors))

    def project_descriptors(self, descriptors: FloatArray) -> FloatArray:
        rows = ((descriptors - self.mean)[:, :, None] @ self.axes).reshape(len(descriptors), -1)
        return np.asarray(rows - rows @ self.nuisance.T @ self.nuisance)

    def enroll(self, descriptions: Sequence[FloatArray]) -> FloatArray:
        pooled = np.mean([rows.mean(axis=0) for rows in descriptions], axis=0)
        return append_cohort_statistics(l2_normalize(pooled), self.cohort)

    def compare(self, templates: FloatArray, description: FloatArray) -> FloatArray:
        return compute_s_norm(templates, l2_normalize(description.mean(axis=0)), self.cohort)
