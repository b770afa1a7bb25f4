"""Cohort score normalization, to standard deviations above the impostor mean.

With `nearest_count`, the statistics are those of the highest cohort scores only (adaptive S-norm),
so a score is relative to the impostors who resemble the template or the probe.
"""

import numpy as np

from talkproof.types import FloatArray

_TRIM_FRACTION = 0.06
"""The highest cohort scores are excluded, as they may belong to the same person or a look-alike."""


def append_cohort_statistics(
    template: FloatArray, cohort_probes: FloatArray, nearest_count: int | None = None
) -> FloatArray:
    """Return `template`, followed by the mean and standard deviation of its cohort scores."""
    statistics = _compute_statistics(cohort_probes @ template, nearest_count)
    return np.append(template, statistics).astype(np.float32)


def compute_s_norm(
    templates: FloatArray, probe: FloatArray, cohort: FloatArray, nearest_count: int | None = None
) -> FloatArray:
    """Return the mean of the Z-normalized and T-normalized dot products with each template."""
    scores = templates[:, :-2] @ probe
    mean, std = _compute_statistics(cohort @ probe, nearest_count)
    return np.asarray(((scores - templates[:, -2]) / templates[:, -1] + (scores - mean) / std) / 2)


def _compute_statistics(scores: FloatArray, nearest_count: int | None) -> tuple[float, float]:
    if nearest_count:
        selected = np.sort(scores)[-nearest_count:]
    else:
        selected = np.sort(scores)[: len(scores) - int(_TRIM_FRACTION * len(scores))]
    return float(selected.mean()), float(selected.std()) + 1e-9
