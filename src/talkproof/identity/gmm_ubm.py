"""The GMM-UBM voice matcher of Abboud et al., section 2.1.

It adds nuisance attribute projection and cohort score normalization.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from talkproof.audio.features import compute_fbank
from talkproof.identity.matcher import Sample, l2_normalize
from talkproof.identity.score_normalization import append_cohort_statistics, compute_s_norm
from talkproof.types import FloatArray

_CEPSTRUM_COUNT, _DELTA_COUNT = 24, 20
_SPECTRAL_FLOOR = 11  # nats below loud speech; lower energy is background noise
_MAX_ENERGY_DROP = 7
_CMN_FRACTION = 0.6  # the cepstral mean holds the channel, but also some of the speaker
_RELEVANCE_FACTOR = 4
_BLOCK_SIZE = 6000  # frames at a time, which bounds the memory for a long clip


def compute_mfcc(audio: FloatArray) -> FloatArray:
    """Return (frames, 44) MFCCs and deltas of the frames with enough energy."""
    fbank = compute_fbank(audio)
    energy = np.logaddexp.reduce(fbank, axis=1)
    peak, bands = np.percentile(energy, 95), fbank.shape[1]
    dct = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(_CEPSTRUM_COUNT + 1)))
    static = np.logaddexp(fbank, peak - _SPECTRAL_FLOOR) @ dct * np.sqrt(2 / bands)
    static -= _CMN_FRACTION * static.mean(axis=0)
    padded = np.pad(static[:, :_DELTA_COUNT], ((2, 2), (0, 0)), "edge")
    deltas = (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10
    features = np.hstack([static[:, 1:], deltas])
    return np.asarray(features[energy > peak - _MAX_ENERGY_DROP], np.float32)


@dataclass(frozen=True)
class DiagonalGmm:
    weights: FloatArray
    means: FloatArray
    variances: FloatArray

    def compute_log_densities(self, frames: FloatArray) -> FloatArray:
        """Return the (frames, components) logarithms of the terms of equation 1."""
        precision = 1 / self.variances
        constant = (np.log(2 * np.pi * self.variances) + self.means**2 * precision).sum(axis=1)
        quadratic = frames**2 @ precision.T - 2 * frames @ (self.means * precision).T
        return np.asarray(np.log(self.weights) - (constant + quadratic) / 2)

    def compute_posteriors(self, frames: FloatArray) -> FloatArray:
        log_densities = self.compute_log_densities(frames)
        densities = np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
        return np.asarray(densities / densities.sum(axis=1, keepdims=True))

    def compute_statistics(self, frames: FloatArray) -> FloatArray:
        """Return (components, 1 + size) zeroth and whitened first-order Baum-Welch statistics."""
        counts, sums = np.zeros_like(self.means[:, :1]), np.zeros_like(self.means)
        for block in np.array_split(frames, len(frames) // _BLOCK_SIZE + 1):
            posteriors = self.compute_posteriors(block)
            counts, sums = counts + posteriors.sum(axis=0)[:, None], sums + posteriors.T @ block
        return np.hstack([counts, (sums - counts * self.means) / self.variances**0.5])


@dataclass(frozen=True)
class GmmUbmMatcher(DiagonalGmm):
    name: str
    threshold: float
    spread: float
    nuisance: FloatArray
    """Directions to remove or attenuate: channels, and attributes that many speakers share."""
    cohort: FloatArray
    """The statistics of impostor utterances."""

    def compute_supervector(self, statistics: FloatArray) -> FloatArray:
        """Return the MAP-adapted mean offsets, with the nuisance directions projected out."""
        offsets = statistics[:, 1:] / (statistics[:, :1] + _RELEVANCE_FACTOR)
        supervector = (offsets * self.weights[:, None] ** 0.5).ravel()
        return np.asarray(supervector - self.nuisance.T @ (self.nuisance @ supervector))

    def compute_gradient(self, statistics: FloatArray) -> FloatArray:
        """Return the vector whose product with a supervector is the linearized per-frame LLR."""
        offsets = statistics[:, 1:] / self.weights[:, None] ** 0.5
        return np.asarray(offsets.ravel() / statistics[:, 0].sum())

    @cached_property
    def _cohort_vectors(self) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """The cohort's supervectors, gradients, mean supervector and centered supervectors."""
        vectors = np.array([self.compute_supervector(statistics) for statistics in self.cohort])
        gradients, mean = np.array(list(map(self.compute_gradient, self.cohort))), vectors.mean(0)
        return l2_normalize(vectors), gradients, mean, l2_normalize(vectors - mean)

    def describe(self, sample: Sample) -> FloatArray:
        return compute_mfcc(sample.sound)

    def enroll(self, descriptions: Sequence[FloatArray]) -> FloatArray:
        _, gradients, mean, centered_vectors = self._cohort_vectors
        vector = self.compute_supervector(self.compute_statistics(np.concatenate(descriptions)))
        llr_template = append_cohort_statistics(l2_normalize(vector), gradients)
        cosine_template = append_cohort_statistics(l2_normalize(vector - mean), centered_vectors)
        return np.concatenate([llr_template, cosine_template])

    def compare(self, templates: FloatArray, description: FloatArray) -> FloatArray:
        """Return the mean of the normalized LLR and the normalized supervector cosine."""
        vectors, _, mean, centered_vectors = self._cohort_vectors
        statistics = self.compute_statistics(description)
        llr_templates, cosine_templates = np.hsplit(templates, 2)
        llr = compute_s_norm(llr_templates, self.compute_gradient(statistics), vectors)
        probe = l2_normalize(self.compute_supervector(statistics) - mean)
        return (llr + compute_s_norm(cosine_templates, probe, centered_vectors)) / 2
