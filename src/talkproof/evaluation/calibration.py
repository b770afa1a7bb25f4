"""Calibrates the face and voice thresholds for a false match rate (FMR)."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from talkproof.evaluation import matching, protocol
from talkproof.evaluation.jobs import ProgressTracker, create_job_runner
from talkproof.evaluation.manifest import Clip, group_by_speaker
from talkproof.evaluation.protocol import MAX_ENROLLMENT_CLIPS
from talkproof.evaluation.scores import Scores
from talkproof.exceptions import SetupError
from talkproof.identity.matcher import Threshold
from talkproof.pipeline.verifier import Verifier
from talkproof.types import FloatArray

_logger = logging.getLogger(__name__)


class InsufficientTrialsError(Exception):
    """There are too few non-target trials to support the requested FMR."""


@dataclass(frozen=True)
class Calibration:
    modality: str
    previous_threshold: float
    threshold: float
    scores: Scores

    @property
    def false_match_count(self) -> int:
        return int((self.scores.negatives >= self.threshold).sum())

    @property
    def false_non_match_count(self) -> int:
        return int((self.scores.positives < self.threshold).sum())


def compute_fmr_threshold(impostor_scores: FloatArray, fmr: float) -> float:
    """Return the lowest threshold with four decimals whose false match rate is at most `fmr`."""
    highest_rejected = np.sort(impostor_scores)[::-1][int(fmr * len(impostor_scores))]
    return round(round(float(highest_rejected), 4) + 1e-4, 4)


def calibrate_thresholds(
    clips: Sequence[Clip],
    fmr: float,
    matchers: str,
    track_progress: ProgressTracker,
    *,
    jobs: int | None = None,
    dry_run: bool = False,
) -> list[Calibration]:
    """Compute each modality's threshold from `clips`, and store it unless `dry_run` is set.

    Raises:
        InsufficientTrialsError: `clips` give too few non-target trials. Nothing is stored.
        SetupError: `fmr` is out of range, or a matcher or the store is not available.
    """
    if not 0 < fmr <= 0.1:
        raise SetupError(f"fmr must be in (0, 0.1], such as 0.001 for 0.1%, not {fmr}.")
    groups = group_by_speaker(protocol.remove_duplicates(clips)).values()
    clips = [clip for group in groups for clip in group[:MAX_ENROLLMENT_CLIPS]]
    trials = protocol.create_all_trials(clips)
    _check_trial_count(int((~trials.is_target).sum()), fmr)
    with Verifier(matchers=matchers) as verifier:
        systems = matching.create_matcher_systems(config := verifier.create_matcher_config())
        with create_job_runner(len(clips), jobs, None, None, track_progress) as runner:
            results = matching.score_trials(runner, systems, trials, "calibration")
        # A failure to acquire would count as a true rejection, and so lower the threshold.
        results = [scores.select_trials(scores.values > -math.inf) for scores in results]
        if skipped_count := len(clips) - len(set(results[0].probes)):
            _logger.warning("Skipped %d of %d clips: no speaking face.", skipped_count, len(clips))
        _check_trial_count(trial_count := len(results[0].negatives), fmr)
        source = f"calibrated for {100 * fmr:g}% false matches, on {trial_count} trials"
        calibrations = []
        for system, scores in zip(systems, results, strict=True):
            value = compute_fmr_threshold(scores.negatives, fmr)
            previous = config.get_threshold(system.matcher).value
            calibrations.append(Calibration(system.modality, previous, value, scores))
            if not dry_run:
                verifier.store.thresholds.set_threshold(system.name, Threshold(value, source))
    return calibrations


def _check_trial_count(trial_count: int, fmr: float) -> None:
    if trial_count < (min_count := math.ceil(3 / fmr)):  # the rule of three
        raise InsufficientTrialsError(
            f"Too few trials: a rate of {100 * fmr:g}% needs {min_count} non-target trials, and "
            f"these clips give {trial_count}. Add speakers (up to {MAX_ENROLLMENT_CLIPS} clips of "
            "each are used), or raise the rate. Nothing was changed."
        )
