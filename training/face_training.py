"""Fit the synthetic face cue on forgeries of our own, and validate it on published ones."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from talkproof.face.track import FaceCrops
from talkproof.pad.synthetic_face import MODEL_FILE, SyntheticFaceModel, standardize_features
from talkproof.types import FloatArray
from training.corpus import FOLD_COUNT, Corpus, map_in_parallel
from training.face_data import Examples, extract_background_bursts, generate_examples, load_clips
from training.sync_data import STUDIO, SYNTHETIC, WILD, TrackedClip

MAX_DEV_BPCER = 0.015
_L2_PENALTY = 2
"""Relative to the mean loss. A weaker penalty learns the cameras of the few training clips."""
_STUDIO_WEIGHT = 2.5  # studio speakers keep still, and have few examples each


def train_synthetic_face(corpus: Corpus, output_directory: Path) -> None:
    """Fit on the bona fide train clips, set the threshold on dev, and print the validation."""
    clips, dev_clips = load_clips(corpus, "train"), load_clips(corpus, "dev")
    bona_fide = [tracked for tracked in clips if tracked.source != SYNTHETIC]
    examples = map_in_parallel(partial(_load_cached, corpus, generate_examples), bona_fide)
    model = _calibrate_model(_fit_model(examples), dev_clips)
    np.savez(output_directory / MODEL_FILE, **asdict(model))
    flagged_count = (_score_clips(model, dev_clips) < model.threshold).sum()
    print(f"threshold {model.threshold:.3f}, which flags {flagged_count}/{len(dev_clips)} of dev")

    scores, dev_ranks = np.zeros(len(clips)), np.zeros(len(clips))
    folds = _assign_folds(clips)
    bona_fide_folds = folds[[tracked.source != SYNTHETIC for tracked in clips]]
    for fold in range(FOLD_COUNT):
        fold_model = _fit_model([examples[i] for i in np.flatnonzero(bona_fide_folds != fold)])
        dev_scores = _score_clips(fold_model, dev_clips)
        held_out = _score_clips(fold_model, [clips[i] for i in np.flatnonzero(folds == fold)])
        scores[folds == fold] = held_out - _compute_threshold(dev_scores)
        dev_ranks[folds == fold] = (held_out[:, None] < dev_scores).mean(axis=1)
    print(_format_report(clips, scores < 0, dev_ranks))
    print(_run_background_control(corpus, examples, clips, dev_clips))


def _load_cached(
    corpus: Corpus, compute_value: Callable[[TrackedClip], object], tracked: TrackedClip
) -> object:
    key = f"synthetic-face/{compute_value.__name__}/{tracked.clip.name}"
    return corpus.get_or_compute(key, partial(compute_value, tracked))


def _fit_model(examples: list[Examples], background: bool = False) -> SyntheticFaceModel:
    features = np.concatenate(
        [e.background_features if background else e.face_features for e in examples]
    )
    labels = np.concatenate([e.is_bona_fide for e in examples])
    mean, std = features.mean(axis=(0, 1)), features.mean(axis=1).std(axis=0)
    weights = np.concatenate(
        [np.full(len(e.is_bona_fide), _STUDIO_WEIGHT if e.is_studio else 1.0) for e in examples]
    )
    classifier = LogisticRegression(C=1 / (_L2_PENALTY * weights.sum()), max_iter=500)
    classifier.fit(standardize_features(features, mean, std).mean(axis=1), labels, weights)
    return SyntheticFaceModel(mean, std, classifier.coef_[0], classifier.intercept_[0], 0)


def _score_clip(model: SyntheticFaceModel, tracked: TrackedClip, bursts: FaceCrops) -> float:
    track = replace(tracked.track, bursts=bursts)
    indices = track.start + np.flatnonzero(track.visible & tracked.speech.active[track.span])
    return model.compute_scores(track, indices, int(tracked.speech.active.sum())).score


def _score_clips(model: SyntheticFaceModel, clips: list[TrackedClip]) -> FloatArray:
    return np.array([_score_clip(model, tracked, tracked.track.bursts) for tracked in clips])


def _compute_threshold(dev_scores: FloatArray) -> float:
    """Return the highest threshold, to three decimals, that flags at most MAX_DEV_BPCER."""
    return math.floor(1000 * np.sort(dev_scores)[int(MAX_DEV_BPCER * len(dev_scores))]) / 1000


def _calibrate_model(model: SyntheticFaceModel, dev_clips: list[TrackedClip]) -> SyntheticFaceModel:
    return replace(model, threshold=_compute_threshold(_score_clips(model, dev_clips)))


def _assign_folds(clips: list[TrackedClip]) -> np.ndarray:
    """Keep each speaker in one fold, and each source's forged clips with its bona fide ones."""
    groups = [tracked.clip.columns.get("source", tracked.clip.speaker) for tracked in clips]
    return np.unique(groups, return_inverse=True)[1] % FOLD_COUNT


def _get_row_names(tracked: TrackedClip) -> list[str]:
    columns = tracked.clip.columns
    if tracked.source == SYNTHETIC:
        return [columns["kind"], f"{columns['kind']}: {columns['source']}"]
    return [f"bona fide: {columns.get('source', STUDIO if tracked.source == STUDIO else WILD)}"]


def _format_report(clips: list[TrackedClip], is_flagged: np.ndarray, dev_ranks: FloatArray) -> str:
    """`dev_ranks` is the fraction of dev clips that score above each clip."""
    lines = ["| Held-out clips | Flagged | AUC against dev |", "| --- | --- | --- |"]
    for name in sorted({name for tracked in clips for name in _get_row_names(tracked)}):
        rows = np.array([name in _get_row_names(tracked) for tracked in clips])
        counts = f"{is_flagged[rows].sum()}/{rows.sum()}"
        lines.append(f"| {name} | {counts} | {dev_ranks[rows].mean():.2f} |")
    return "\n".join(lines)


def _run_background_control(
    corpus: Corpus, examples: list[Examples], clips: list[TrackedClip], dev_clips: list[TrackedClip]
) -> str:
    """Fit and score the same detector on the background. Its AUC must be near 0.5."""
    model = _fit_model(examples, background=True)
    clips = [*dev_clips, *(tracked for tracked in clips if tracked.source == SYNTHETIC)]
    bursts = map_in_parallel(partial(_load_cached, corpus, extract_background_bursts), clips)
    scores = np.array(list(map(partial(_score_clip, model), clips, bursts)))
    kinds = np.array([tracked.clip.columns.get("kind", "") for tracked in clips])
    is_dev, lines = np.arange(len(clips)) < len(dev_clips), []
    for kind in np.unique(kinds[~is_dev]):
        rows = is_dev | (kinds == kind)
        auc = roc_auc_score(is_dev[rows], scores[rows])
        lines.append(f"Background only, {kind}: AUC {auc:.2f}")
    return "\n".join(lines)
