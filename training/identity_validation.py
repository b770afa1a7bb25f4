"""Scores held-out speakers, and sets a matcher's threshold from their scores."""

import io
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from talkproof.evaluation.metrics import compute_eer
from talkproof.identity.matcher import Matcher
from talkproof.types import FloatArray

Utterance = list[FloatArray]
"""The features of one recording, and then those of each of its augmented copies."""
SpeakerFeatures = Mapping[str, list[Utterance]]
Scores = dict[tuple[bool, bool], list[float]]
"""Keyed by (is_target, is_augmented)."""
_Matcher = TypeVar("_Matcher", bound=Matcher)


def score_trials(matcher: Matcher, features: SpeakerFeatures, enrollment_size: int) -> Scores:
    """Enroll each run of `enrollment_size` utterances, and score all the others against it."""
    runs, templates = [], []
    for speaker, utterances in features.items():
        for start in range(0, len(utterances), enrollment_size):
            runs.append((speaker, start // enrollment_size))
            templates.append(
                matcher.enroll([u[0] for u in utterances[start : start + enrollment_size]])
            )
    scores = defaultdict(list)
    for speaker, utterances in features.items():
        for index, utterance in enumerate(utterances):
            for copy_index, rows in enumerate(utterance):
                for run, score in zip(
                    runs, matcher.compare(np.array(templates), rows), strict=True
                ):
                    if run != (speaker, index // enrollment_size):
                        scores[run[0] == speaker, copy_index > 0].append(score)
    return scores


def calibrate_matcher(
    matcher: _Matcher, scores: Scores, target_fmr: float, margin: float = 0
) -> _Matcher:
    """Set the threshold `margin` spreads above that for `target_fmr`, and print the error rates."""
    spread = round(float(np.std(scores[False, False])), 2)
    threshold = round(float(np.quantile(scores[False, False], 1 - target_fmr)) + margin * spread, 2)
    print(f"{type(matcher).__name__}: threshold {threshold}, spread {spread}")
    for is_augmented, label in ((False, "as recorded"), (True, "augmented")):
        negatives, positives = (np.array(scores[target, is_augmented]) for target in (False, True))
        print(
            f"  {label}: EER {compute_eer(negatives, positives):.1%}, "
            f"false non-matches {(positives < threshold).sum()}/{len(positives)}, "
            f"false matches {(negatives >= threshold).sum()}/{len(negatives)}"
        )
    return replace(matcher, threshold=threshold, spread=spread)


def serialize_matcher(matcher: Matcher) -> bytes:
    """Return an .npz file of the matcher's arrays and scalars."""
    arrays = {
        field: np.asarray(value, "f2" if np.ndim(value) else "f8")
        for field, value in vars(matcher).items()
        if field not in ("name", "network")
    }
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()
