"""Fits the GMM-UBM voice matcher of Abboud et al."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from talkproof.identity.gmm_ubm import DiagonalGmm, GmmUbmMatcher, compute_mfcc
from talkproof.media.timeline import SAMPLE_RATE
from talkproof.types import FloatArray
from training.corpus import create_rng
from training.degrade import simulate_room

_COMPONENT_COUNT, _CHANNEL_RANK = 64, 40
_TRAIT_RANK, _TRAIT_DAMPING = 4, 0.6
_UTTERANCE_LENGTH, _MAX_UTTERANCE_COUNT = 3 * SAMPLE_RATE, 4


def fit_ubm(frames: FloatArray, component_count: int) -> DiagonalGmm:
    """Fit a universal background model by LBG: split every Gaussian, refine by EM, and repeat."""
    variance_floor = 0.01 * frames.var(axis=0)
    model = DiagonalGmm(np.ones(1), frames.mean(axis=0)[None], frames.var(axis=0)[None])
    rng = create_rng("splits")
    while len(model.weights) < component_count:
        step = 0.2 * model.variances**0.5 * rng.choice([-1, 1], model.means.shape)
        means = np.vstack([model.means - step, model.means + step])
        model = DiagonalGmm(np.tile(model.weights / 2, 2), means, np.tile(model.variances, (2, 1)))
        for _ in range(8):
            posteriors = model.compute_posteriors(frames)
            counts = posteriors.sum(axis=0)[:, None] + 1e-6
            means = posteriors.T @ frames / counts
            variances = np.maximum(posteriors.T @ frames**2 / counts - means**2, variance_floor)
            model = DiagonalGmm(counts[:, 0] / len(frames), means, variances)
    return model


def _compute_principal_axes(rows: FloatArray, count: int) -> FloatArray:
    return np.linalg.svd(rows, full_matrices=False)[2][:count]


def fit_gmm_ubm_matcher(speakers: Sequence[FloatArray]) -> GmmUbmMatcher:
    """Fit on each speaker's speech, as recorded and in a simulated room."""
    rng, features = create_rng("voices"), []
    for audio in speakers:
        utterances = np.array_split(audio / 30, max(1, len(audio) // _UTTERANCE_LENGTH))
        selected = utterances[:: -(-len(utterances) // _MAX_UTTERANCE_COUNT)]
        features.append([(compute_mfcc(u), compute_mfcc(simulate_room(u, rng))) for u in selected])
    frames = np.concatenate([rows for speaker in features for pair in speaker for rows in pair])
    ubm = fit_ubm(frames[::3].astype(float), _COMPONENT_COUNT)
    no_nuisance = np.empty((0, ubm.means.size))
    matcher = GmmUbmMatcher(
        **vars(ubm), name="", threshold=0, spread=1, nuisance=no_nuisance, cohort=np.empty(0)
    )

    def extract_supervector(frames: FloatArray) -> FloatArray:
        """Use the current value of `matcher`, so that each step sees the previous projection."""
        return matcher.compute_supervector(matcher.compute_statistics(frames))

    channel_offsets = [
        extract_supervector(augmented) - extract_supervector(original)
        for speaker in features
        for original, augmented in speaker
    ]
    channels = _compute_principal_axes(np.array(channel_offsets), _CHANNEL_RANK)
    matcher = replace(matcher, nuisance=channels)
    means = np.array([extract_supervector(np.concatenate([u[0] for u in s])) for s in features])
    # The largest differences between speakers are sex and studio, which many impostors share.
    traits = _TRAIT_DAMPING**0.5 * _compute_principal_axes(means - means.mean(axis=0), _TRAIT_RANK)
    cohort = [matcher.compute_statistics(s[0][index % 2]) for index, s in enumerate(features)]
    return replace(matcher, nuisance=np.vstack([channels, traits]), cohort=np.array(cohort))
