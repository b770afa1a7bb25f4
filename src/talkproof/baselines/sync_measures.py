"""The synchrony statistics of Abboud et al., 4.2, that need no training."""

import numpy as np
from scipy import special

from talkproof.pad.sync.eveno import ACCEPTED_SHIFTS
from talkproof.pad.sync.subspaces import Subspace, project_features
from talkproof.types import FloatArray, IntArray


def compute_pearson(x: FloatArray, y: FloatArray) -> FloatArray:
    """Equation 12, for each column. It is 0 where either input is constant."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    norms = np.linalg.norm(x, axis=0) * np.linalg.norm(y, axis=0)
    return np.asarray((x * y).sum(axis=0) / np.where(norms > 1e-12, norms, np.inf))


def compute_mutual_information(x: IntArray, y: IntArray) -> FloatArray:
    """Equation 13 in nats, for each column of zero-based bin indices."""
    bin_count = int(max(x.max(), y.max())) + 1
    row_count, size = (cells := x * bin_count + y).shape
    counts = np.bincount((cells * size + np.arange(size)).ravel(), minlength=bin_count**2 * size)
    joint = counts.reshape(bin_count, bin_count, size) / row_count
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0, keepdims=True)
    return np.asarray(special.rel_entr(joint, independent).sum(axis=(0, 1)))


def quantize_features(centered: FloatArray) -> IntArray:
    """Bin each column at a normal distribution's tertiles. A 3 s clip cannot fill more bins."""
    edge = 0.43 * np.sqrt(np.mean(centered**2, axis=0))
    return np.asarray(np.add(centered > -edge, centered > edge, dtype=int))


def compute_mean_correlation(audio: FloatArray, visual: FloatArray) -> float:
    return float(compute_pearson(audio, visual).mean())


def compute_explained_variance(audio: FloatArray, visual: FloatArray) -> float:
    """Return the mean square of equation 12, since a pixel can correlate with either sign."""
    return float(np.mean(compute_pearson(audio, visual) ** 2))


def compute_mean_information(audio: FloatArray, visual: FloatArray) -> float:
    return float(compute_mutual_information(*map(quantize_features, (audio, visual))).mean())


def compute_subspace_information(fit: Subspace, audio: FloatArray, visual: FloatArray) -> float:
    """Return equation 13 for the projections onto the subspace's first axes."""
    return compute_mean_information(*(x[:, None] for x in project_features(fit, audio, visual)))


def fit_joint_pca(audio: FloatArray, visual: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the audio and visual parts of the first principal axis of the joint rows."""
    joint = np.hstack([audio, visual])
    axis = np.linalg.eigh(joint.T @ joint).eigenvectors[:, -1]
    return axis[: audio.shape[1]], axis[audio.shape[1] :]


def compute_peak_margin(curve: FloatArray) -> float:
    """Return the maximum over the accepted shifts, minus the mean over all shifts.

    The paper defines no score. A statistic's chance level depends on the face and the clip's
    duration, and the mean over shifts estimates it.
    """
    return float(curve[ACCEPTED_SHIFTS].max() - curve.mean())
