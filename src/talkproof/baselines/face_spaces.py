"""Intensity features of a face, and the eigenface and fisherface projections of them."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg import eigh
from sklearn.utils.extmath import randomized_svd

from talkproof.identity.matcher import l2_normalize
from talkproof.types import FloatArray, ImageArray

FaceDataset = list[list[FloatArray]]
"""By speaker and then by clip, one row per portrait."""

_INNER_FACE = np.s_[16:108, 18:94]  # excludes the background, which would identify a speaker
_FEATURE_SIZE = (32, 38)
_ILLUMINATION_SIGMA_PX = 2
_MAX_EIGENFACES = 100
_SHRINKAGE, _EPSILON = 0.1, 1e-6


def extract_intensities(portrait: ImageArray) -> FloatArray:
    """Return the inner face's downscaled, high-pass filtered log intensities, as a unit vector."""
    gray = cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY)[_INNER_FACE]
    log_gray = np.log(cv2.resize(gray, _FEATURE_SIZE, interpolation=cv2.INTER_AREA) + 12.0)
    detail = log_gray - cv2.GaussianBlur(log_gray, (0, 0), _ILLUMINATION_SIGMA_PX)
    detail = detail + detail[:, ::-1]  # the mirror image cancels much of a head turn or side light
    return l2_normalize(np.tanh(detail / (detail.std() + _EPSILON)).ravel())


@dataclass(frozen=True)
class FaceSpace:
    mean: FloatArray
    axes: FloatArray
    """(intensities, size), of unit length unless whitened."""
    variances: FloatArray
    """Along each axis, for the Mahalanobis distance."""

    def project_rows(self, rows: FloatArray) -> FloatArray:
        return np.asarray((rows - self.mean) @ self.axes)

    def project_dataset(self, dataset: FaceDataset) -> FaceDataset:
        return [list(map(self.project_rows, clips)) for clips in dataset]

    def whiten_axes(self) -> "FaceSpace":
        """Return the space in which the Euclidean distance is this one's Mahalanobis distance."""
        # Few speakers underestimate the smallest variances, and dividing by those amplifies noise.
        variances = self.variances + _compute_variance_floor(self.variances)
        return FaceSpace(self.mean, self.axes / np.sqrt(variances), self.variances / variances)


def _compute_variance_floor(variances: FloatArray) -> float:
    return float(_SHRINKAGE * variances.mean() + _EPSILON)


def fit_eigenspace(dataset: FaceDataset) -> FaceSpace:
    """Fit a PCA in which every speaker has equal weight."""
    speakers = [np.concatenate(clips) for clips in dataset]
    mean = np.mean([rows.mean(axis=0) for rows in speakers], axis=0)
    weighted = np.vstack([(rows - mean) / np.sqrt(len(rows) * len(dataset)) for rows in speakers])
    size = min(_MAX_EIGENFACES, len(weighted) - 1)
    _, singular_values, axes = randomized_svd(weighted, size, n_iter=2, random_state=0)
    return FaceSpace(mean, axes.T, singular_values**2)


def fit_fisherspace(dataset: FaceDataset) -> FaceSpace:
    """Fit an LDA in the eigenspace, maximizing between-speaker over within-speaker variance."""
    pca = fit_eigenspace(dataset)
    speakers = [pca.project_rows(np.concatenate(clips)) for clips in dataset]
    means = np.array([rows.mean(axis=0) for rows in speakers])
    residuals = np.concatenate([rows - rows.mean(axis=0) for rows in speakers])
    within = residuals.T @ residuals / len(residuals)
    # The variance within a clip is much smaller than the variance between sessions.
    within += np.eye(len(within)) * _compute_variance_floor(pca.variances)
    axes = l2_normalize(eigh(means.T @ means, within)[1].T[::-1][: len(dataset) - 1])
    return FaceSpace(pca.mean, pca.axes @ axes.T, np.sum(axes @ within * axes, axis=1))
