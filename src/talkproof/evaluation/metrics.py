"""Error rates, as pure functions of scores.

A higher score is more genuine. A failure to acquire has the score minus infinity.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from talkproof.types import BoolArray, FloatArray, IntArray

_Z_95 = 1.959964
_BOOTSTRAP_COUNT = 1000
_MAX_BOOTSTRAP_SIZE = 1000  # of thresholds and of speaker groups, which bounds the memory
TARGET_PRIOR = 0.01
"""For minDCF, with equal costs for the two errors, as in Kaldi's recipes."""
Labels = NDArray[np.object_]
_Speakers = Sequence[str] | Labels


@dataclass(frozen=True)
class Estimate:
    """A proportion, with its 95% confidence interval over speakers."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if self.low == self.high:  # the bootstrap gives no interval if there are no errors
            return f"{self.value:.1%}"
        return f"{self.value:.1%} [{100 * self.low:.1f}, {100 * self.high:.1f}]"


@dataclass(frozen=True)
class Rate(Estimate):
    count: int
    total: int

    def __str__(self) -> str:
        return super().__str__().replace(" [", f" ({self.count}/{self.total}) [")


def compute_eer(negatives: FloatArray, positives: FloatArray) -> float:
    """Return the mean of the two error rates at the threshold where they are closest."""
    fmr, fnmr = compute_errors(negatives, positives, compute_eer_threshold(negatives, positives))
    return float(fmr + fnmr) / 2


def compute_eer_threshold(negatives: FloatArray, positives: FloatArray) -> float:
    """Return the score at which the two error rates are closest."""
    thresholds = list_thresholds(negatives, positives)
    fmr, fnmr = compute_errors(negatives, positives, thresholds)
    return float(thresholds[np.abs(fmr - fnmr).argmin()])


def compute_development_threshold(negatives: FloatArray, positives: FloatArray) -> float:
    """Return the midpoint between the EER threshold and the next lower score, for unseen data."""
    thresholds = list_thresholds(negatives, positives)
    index = int(np.searchsorted(thresholds, compute_eer_threshold(negatives, positives)))
    return float(thresholds[max(0, index - 1) : index + 1].mean())


def compute_fnmr_threshold(positives: FloatArray, fnmr: float) -> float:
    """Return the highest threshold that rejects at most `fnmr` of `positives`.

    If more than that share are failures to acquire, it rejects no other.
    """
    threshold = np.sort(positives)[int(fnmr * len(positives) + 1e-9)]
    return float(max(threshold, list_thresholds(positives, positives)[0]))


def compute_min_dcf(negatives: FloatArray, positives: FloatArray) -> float:
    """Return the minimum detection cost, normalized so that rejecting every trial costs 1."""
    fmr, fnmr = compute_errors(negatives, positives, list_thresholds(negatives, positives))
    return float((fnmr + fmr * (1 - TARGET_PRIOR) / TARGET_PRIOR).min())


def list_thresholds(negatives: FloatArray, positives: FloatArray) -> FloatArray:
    """Return each distinct score except minus infinity, and one value above them all."""
    scores = np.unique(np.concatenate([negatives, positives]))
    scores = scores[scores > -np.inf]
    return np.append(scores, np.nextafter(scores[-1], np.inf) if len(scores) else 0)


def compute_errors(
    negatives: FloatArray, positives: FloatArray, thresholds: FloatArray | float
) -> tuple[FloatArray, FloatArray]:
    """Return the false match rate and the false non-match rate at each of `thresholds`."""
    return 1 - _compute_cdf(negatives, thresholds), _compute_cdf(positives, thresholds)


def _compute_cdf(scores: FloatArray, thresholds: FloatArray | float) -> FloatArray:
    return np.asarray(np.searchsorted(np.sort(scores), thresholds) / len(scores))


def estimate_eer(scores: FloatArray, is_positive: BoolArray, speakers: _Speakers) -> Estimate:
    """Return the EER, with a bootstrap interval from resampling whole speakers."""
    negatives, positives = scores[~is_positive], scores[is_positive]
    thresholds = list_thresholds(_subsample_scores(negatives), _subsample_scores(positives))
    groups = _encode_labels(speakers) % _MAX_BOOTSTRAP_SIZE
    count, bins = groups.max() + 1, np.searchsorted(thresholds, scores, "right")
    histograms = np.zeros((2, count, len(thresholds) + 1))
    np.add.at(histograms, (is_positive.astype(int), groups, bins), 1)
    rng = np.random.default_rng(0)
    weights = rng.multinomial(count, np.full(count, 1 / count), _BOOTSTRAP_COUNT)
    totals = weights @ histograms.cumsum(axis=2)
    totals = totals[:, totals[:, :, -1].all(axis=0)]  # a resample needs trials of both classes
    true_reject_rate, fnmr = totals[:, :, :-1] / totals[:, :, -1:]
    crossing = np.abs(1 - true_reject_rate - fnmr).argmin(axis=1)[:, None]
    eers = np.take_along_axis(1 - true_reject_rate + fnmr, crossing, axis=1) / 2
    low, high = np.percentile(eers, [2.5, 97.5])
    return Estimate(compute_eer(negatives, positives), float(low), float(high))


def _subsample_scores(scores: FloatArray) -> FloatArray:
    return np.sort(scores)[:: len(scores) // _MAX_BOOTSTRAP_SIZE + 1]


def _encode_labels(labels: _Speakers) -> IntArray:
    indices: dict[str, int] = {}
    return np.array([indices.setdefault(label, len(indices)) for label in labels])


def estimate_rate(is_error: BoolArray, speakers: _Speakers) -> Rate:
    """Return the error rate, with Wilson's interval for the effective sample size.

    Trials of one speaker are correlated. If the variance between speakers is zero, the effective
    sample size is the number of speakers.
    """
    groups = _encode_labels(speakers)
    rate, total, group_count = float(is_error.mean()), len(is_error), int(groups.max()) + 1
    squared_residuals = float(np.square(np.bincount(groups, is_error - rate)).sum())
    effective_size = float(group_count)
    if squared_residuals > 1e-12:
        variance = group_count / (group_count - 1) * squared_residuals / total**2
        effective_size = min(total, rate * (1 - rate) / variance)
    shrinkage = _Z_95**2 / effective_size
    center = (rate + shrinkage / 2) / (1 + shrinkage)
    margin = math.sqrt(shrinkage * rate * (1 - rate) + shrinkage**2 / 4) / (1 + shrinkage)
    return Rate(rate, max(0, center - margin), min(1, center + margin), int(is_error.sum()), total)
