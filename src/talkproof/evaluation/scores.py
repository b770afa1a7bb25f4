"""One system's scores on identity trials, and their error rates."""

from dataclasses import dataclass

import numpy as np

from talkproof.evaluation import metrics
from talkproof.evaluation.metrics import Estimate, Labels, Rate
from talkproof.types import BoolArray, FloatArray


@dataclass(frozen=True)
class Scores:
    """Each array has one entry per trial."""

    models: Labels
    probes: Labels
    model_speakers: Labels
    probe_speakers: Labels
    is_target: BoolArray
    values: FloatArray
    """Minus infinity after a failure to acquire."""

    @property
    def negatives(self) -> FloatArray:
        return self.values[~self.is_target]

    @property
    def positives(self) -> FloatArray:
        return self.values[self.is_target]

    def select_trials(self, mask: BoolArray) -> "Scores":
        return Scores(*(column[mask] for column in vars(self).values()))


@dataclass(frozen=True)
class SystemScores:
    system: str
    test: Scores
    development: Scores | None

    @property
    def threshold(self) -> float | None:
        """None unless the development set has both target and non-target scores."""
        scores = self.development
        if not scores or len(set(scores.is_target[scores.values > -np.inf])) < 2:
            return None
        return metrics.compute_development_threshold(scores.negatives, scores.positives)


@dataclass(frozen=True)
class IdentityRates:
    """A rate is None if it has no trials, or needs a threshold and there is none."""

    system: str
    threshold: float | None
    development_eer: float | None
    eer: Estimate | None
    min_dcf: float | None
    fmr: Rate | None
    fnmr: Rate | None
    hter: float | None
    targets: int
    non_targets: int
    not_acquired: int
    development_not_acquired: int


def compute_identity_rates(scores: SystemScores) -> IdentityRates:
    test, dev, threshold = scores.test, scores.development, scores.threshold
    has_both = len(test.negatives) > 0 and len(test.positives) > 0

    def estimate_error_rate(is_target: bool) -> Rate | None:
        trials = test.select_trials(test.is_target == is_target)
        if threshold is None or not len(trials.values):
            return None
        is_error = (trials.values >= threshold) != is_target
        return metrics.estimate_rate(is_error, trials.probe_speakers)

    fmr, fnmr = estimate_error_rate(is_target=False), estimate_error_rate(is_target=True)
    return IdentityRates(
        scores.system,
        threshold,
        metrics.compute_eer(dev.negatives, dev.positives) if dev else None,
        metrics.estimate_eer(test.values, test.is_target, test.probe_speakers)
        if has_both
        else None,
        metrics.compute_min_dcf(test.negatives, test.positives) if has_both else None,
        fmr,
        fnmr,
        (fmr.value + fnmr.value) / 2 if fmr and fnmr else None,
        len(test.positives),
        len(test.negatives),
        int(np.isinf(test.values).sum()),
        int(np.isinf(dev.values).sum()) if dev else 0,
    )
