"""Fits the built-in face matcher, and sets its threshold by cross-validation."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from talkproof.identity.matcher import l2_normalize
from talkproof.identity.texture import TextureMatcher
from talkproof.types import FloatArray
from training.corpus import FOLD_COUNT, Corpus
from training.identity_face_data import load_face_features
from training.identity_validation import (
    Scores,
    SpeakerFeatures,
    Utterance,
    calibrate_matcher,
    score_trials,
    serialize_matcher,
)

_AXIS_COUNT = 48
_SESSION_RANK, _TRAIT_RANK, _TRAIT_GAIN = 60, 25, 0.8
_STUDIO_PREFIXES = ("grid", "lombard")
_STUDIO_WEIGHT = 0.7  # full removal would also remove much of the few GRID speakers' identity
_TARGET_FMR = 0.001
_THRESHOLD_MARGIN = 1
"""In impostor deviations. Impostors score higher on a camera that the training set lacks."""


def _compute_scatter(offsets: list[FloatArray]) -> FloatArray:
    """Return each landmark's scatter matrix, averaged over the speakers."""
    return np.mean([o.transpose(1, 2, 0) @ o.transpose(1, 0, 2) / len(o) for o in offsets], 0)


def _fit_whitening(rows: FloatArray, rank: int, gain: float = 1) -> FloatArray:
    """Return nuisance directions that scale the first `rank` principal axes to equal variance."""
    _, deviations, axes = np.linalg.svd(rows, full_matrices=False)
    deviations, axes = deviations[:rank], axes[:rank]
    return axes * np.sqrt(1 - gain * deviations[-1] / deviations)[:, None]


def fit_face_matcher(features: SpeakerFeatures) -> TextureMatcher:
    speakers = list(features.values())
    descriptors = [np.concatenate([rows for u in speaker for rows in u]) for speaker in speakers]
    mean = np.mean([rows.mean(axis=0) for rows in descriptors], axis=0)
    total_scatter = _compute_scatter([rows - mean for rows in descriptors])
    within_scatter = _compute_scatter([rows - rows.mean(axis=0) for rows in descriptors])
    pca_axes = np.linalg.eigh(total_scatter)[1][..., -_AXIS_COUNT:]
    variances, rotation = np.linalg.eigh(pca_axes.mT @ within_scatter @ pca_axes)
    scales = np.sqrt(variances + 0.5 * variances.mean(axis=1, keepdims=True))
    axes = pca_axes @ rotation / scales[:, None]
    no_nuisance = np.empty((0, len(mean) * _AXIS_COUNT))
    matcher = TextureMatcher("", 0, 1, mean, axes, no_nuisance, np.empty(0))

    def pool_embeddings(utterances: list[Utterance]) -> FloatArray:
        """Use the current value of `matcher`, so that each step sees the previous projection."""
        means = np.array([rows.mean(axis=0) for u in utterances for rows in u])
        return l2_normalize(matcher.project_descriptors(means))

    # Speakers of one studio share its camera and light, which must not make them similar.
    studios = [
        np.mean(centers, axis=0)
        for prefix in _STUDIO_PREFIXES
        if (centers := [pool_embeddings(u).mean(0) for s, u in features.items() if prefix in s])
    ]
    if studios:
        directions = np.linalg.qr(np.transpose(studios))[0].T
        matcher = replace(matcher, nuisance=_STUDIO_WEIGHT * directions)
    offsets = [(e - e.mean(axis=0)) / len(e) ** 0.5 for e in map(pool_embeddings, speakers)]
    sessions = _fit_whitening(np.concatenate(offsets), _SESSION_RANK)
    matcher = replace(matcher, nuisance=np.vstack([matcher.nuisance, sessions]))
    # The largest differences between people are sex and age, which many impostors share.
    centers = np.array([pool_embeddings(speaker).mean(axis=0) for speaker in speakers])
    traits = _fit_whitening(centers, _TRAIT_RANK, _TRAIT_GAIN)
    matcher = replace(matcher, nuisance=np.vstack([matcher.nuisance, traits]))
    cohort = np.concatenate([pool_embeddings(speaker[:2])[:4] for speaker in speakers])
    return replace(matcher, cohort=cohort)


def _cross_validate(features: SpeakerFeatures) -> Scores:
    # Two anonymous speakers may be the same person, so they are only used for fitting.
    named = sorted(speaker for speaker in features if "anon" not in speaker)
    scores = defaultdict(list)
    for fold in range(FOLD_COUNT):
        held_out = named[fold::FOLD_COUNT]
        matcher = fit_face_matcher({s: u for s, u in features.items() if s not in held_out})
        projected = {
            speaker: [list(map(matcher.project_descriptors, u)) for u in features[speaker]]
            for speaker in held_out
        }
        for key, values in score_trials(matcher, projected, enrollment_size=2).items():
            scores[key] += values
    return scores


def train_face_matcher(corpus: Corpus, output_directory: Path) -> None:
    features = load_face_features(corpus)
    scores = _cross_validate(features)
    matcher = calibrate_matcher(fit_face_matcher(features), scores, _TARGET_FMR, _THRESHOLD_MARGIN)
    (output_directory / "face.npz").write_bytes(serialize_matcher(matcher))
