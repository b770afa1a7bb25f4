"""Axes along which audio and visual features covary (Eveno and Besacier, 3.1 and 3.2).

A Subspace takes two centered (frames, features) arrays, and returns the first axis of each.
"""

from collections.abc import Callable

import numpy as np

from talkproof.types import FloatArray

Subspace = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]


def fit_coia(audio: FloatArray, visual: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Equation 2: the unit axes whose projections have the largest covariance."""
    audio_axes, _, visual_axes = np.linalg.svd(audio.T @ visual, full_matrices=False)
    return audio_axes[:, 0], visual_axes[0]


def fit_cancor(audio: FloatArray, visual: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Equation 1: the axes whose projections have the largest correlation."""
    audio_whitening, visual_whitening = _fit_whitening(audio), _fit_whitening(visual)
    audio_axis, visual_axis = fit_coia(audio @ audio_whitening, visual @ visual_whitening)
    return audio_whitening @ audio_axis, visual_whitening @ visual_axis


def _fit_whitening(features: FloatArray) -> FloatArray:
    _, singular_values, axes = np.linalg.svd(features, full_matrices=False)
    is_nonzero = singular_values > 1e-9 * singular_values[0]
    return np.asarray(axes.T * is_nonzero / np.where(is_nonzero, singular_values, 1))


def project_features(
    subspace: Subspace, audio: FloatArray, visual: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Center both streams, and project each onto its first axis."""
    audio, visual = (rows - rows.mean(axis=0, dtype=np.float64) for rows in (audio, visual))
    audio_axis, visual_axis = subspace(audio, visual)
    return audio @ audio_axis, visual @ visual_axis


def compute_correlation(subspace: Subspace, audio: FloatArray, visual: FloatArray) -> float:
    """Return the Pearson correlation of the projections, or 0 if either is constant."""
    x, y = project_features(subspace, audio, visual)
    norms = np.linalg.norm(x) * np.linalg.norm(y)
    return float(x @ y / norms) if norms > 1e-12 else 0.0
