"""The synchrony statistics of Abboud et al., 4.2, that are trained on bona fide speech."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from hmmlearn.hmm import GaussianHMM
from scipy import linalg
from sklearn.decomposition import FastICA
from sklearn.mixture import GaussianMixture

from talkproof.baselines.sync_measures import compute_mean_correlation, compute_pearson
from talkproof.types import FloatArray, IntArray

_AXIS_COUNT, _ICA_COMPONENT_COUNT, _GMM_COMPONENT_COUNT, _STATE_COUNT = 3, 8, 8, 12
_RIDGE = 1.0  # adjacent pixels are highly correlated, so full whitening would fit noise
_VARIANCE_FLOOR = 0.5  # narrower Gaussians overfit the training speakers


@dataclass(frozen=True)
class TrainedStatistic(ABC):
    """A statistic whose fields are all arrays, which the model file stores under their names."""

    @classmethod
    @abstractmethod
    def fit(cls, audio: FloatArray, visual: FloatArray, lengths: list[int]) -> Self:
        """Fit on the concatenated, centered rows of clips whose row counts are `lengths`."""

    @abstractmethod
    def __call__(self, audio: FloatArray, visual: FloatArray) -> float: ...


@dataclass(frozen=True)
class _ProjectedCorrelation(TrainedStatistic):
    """Equation 12, averaged over pairs of fixed axes."""

    audio_axes: FloatArray
    visual_axes: FloatArray

    def __call__(self, audio: FloatArray, visual: FloatArray) -> float:
        return compute_mean_correlation(audio @ self.audio_axes, visual @ self.visual_axes)


class FaceSync(_ProjectedCorrelation):
    """Slaney and Covell: CANCOR, solved once for all speakers."""

    @classmethod
    def fit(cls, audio: FloatArray, visual: FloatArray, lengths: list[int]) -> Self:
        covariances = (_compute_covariance(rows, _RIDGE) for rows in (audio, visual))
        audio_whitening, visual_whitening = (linalg.inv(linalg.cholesky(c)) for c in covariances)
        u, _, vt = linalg.svd((audio @ audio_whitening).T @ (visual @ visual_whitening))
        return cls(audio_whitening @ u[:, :_AXIS_COUNT], visual_whitening @ vt[:_AXIS_COUNT].T)


def _compute_covariance(rows: FloatArray, floor: float) -> FloatArray:
    return np.asarray(np.cov(rows, rowvar=False) + floor * np.eye(rows.shape[1]))


class JointIca(_ProjectedCorrelation):
    """Smaragdis and Casey: the independent components with the most audio-visual correlation."""

    @classmethod
    def fit(cls, audio: FloatArray, visual: FloatArray, lengths: list[int]) -> Self:
        ica = FastICA(_ICA_COMPONENT_COUNT, max_iter=2000, random_state=0)
        audio_axes, visual_axes = np.split(ica.fit(np.c_[audio, visual]).mixing_, [audio.shape[1]])
        best = np.argsort(-compute_pearson(audio @ audio_axes, visual @ visual_axes))[:_AXIS_COUNT]
        return cls(audio_axes[:, best], visual_axes[:, best])


@dataclass(frozen=True)
class FullGmm:
    """A Gaussian mixture with full covariances."""

    weights: FloatArray
    means: FloatArray
    covariances: FloatArray

    @cached_property
    def _whitening(self) -> FloatArray:
        return np.linalg.inv(np.linalg.cholesky(self.covariances)).mT

    def compute_log_normals(self, z: FloatArray) -> FloatArray:
        """Return (components, frames) log densities, batched because every shift needs several."""
        whitened = (z - self.means[:, None]) @ self._whitening
        log_scales = np.log(np.linalg.diagonal(self._whitening) / np.sqrt(2 * np.pi)).sum(axis=1)
        return np.asarray(log_scales[:, None] - np.vecdot(whitened, whitened) / 2)

    def compute_log_density(self, z: FloatArray) -> FloatArray:
        """Equation 16, for each frame."""
        log_joint = np.log(self.weights)[:, None] + self.compute_log_normals(z)
        return np.asarray(np.logaddexp.reduce(log_joint))


@dataclass(frozen=True)
class _JointModel(TrainedStatistic, FullGmm):
    """Scores the log ratio of the joint likelihood to the product of the marginal likelihoods.

    Equations 17 and 18 as published mostly measure how typical each stream is, so a still face in
    silence would score highest.
    """

    audio_size: IntArray

    @cached_property
    def _marginals(self) -> list[FullGmm]:
        slices = slice(int(self.audio_size)), slice(int(self.audio_size), None)
        return [FullGmm(self.weights, self.means[:, s], self.covariances[:, s, s]) for s in slices]


class JointGmm(_JointModel):
    @classmethod
    def fit(cls, audio: FloatArray, visual: FloatArray, lengths: list[int]) -> Self:
        gmm = GaussianMixture(_GMM_COMPONENT_COUNT, reg_covar=_VARIANCE_FLOOR, random_state=0)
        gmm.fit(np.hstack([audio, visual]))
        return cls(gmm.weights_, gmm.means_, gmm.covariances_, np.array(audio.shape[1]))

    def __call__(self, audio: FloatArray, visual: FloatArray) -> float:
        """Equation 17."""
        audio_gmm, visual_gmm = self._marginals
        independent = audio_gmm.compute_log_density(audio) + visual_gmm.compute_log_density(visual)
        return float(np.mean(self.compute_log_density(np.hstack([audio, visual])) - independent))


@dataclass(frozen=True)
class Hmm(_JointModel):
    """Nock et al. The audio-visual model has a Gaussian for each state of the audio-only one."""

    transitions: FloatArray
    audio_means: FloatArray
    audio_variances: FloatArray

    @classmethod
    def fit(cls, audio: FloatArray, visual: FloatArray, lengths: list[int]) -> Self:
        hmm = GaussianHMM(_STATE_COUNT, n_iter=15, random_state=0, implementation="scaling")
        path = hmm.fit(audio, lengths).predict(audio, lengths)
        by_state = [np.hstack([audio, visual])[path == state] for state in range(_STATE_COUNT)]
        means = np.array([rows.mean(axis=0) for rows in by_state])
        covariances = np.array([_compute_covariance(rows, _VARIANCE_FLOOR) for rows in by_state])
        joint_model = np.bincount(path) / len(path), means, covariances, np.array(audio.shape[1])
        return cls(*joint_model, hmm.transmat_, hmm.means_, np.linalg.diagonal(hmm.covars_))

    @cached_property
    def _audio_hmm(self) -> GaussianHMM:
        hmm = GaussianHMM(len(self.weights))
        hmm.startprob_, hmm.transmat_ = self.weights, self.transitions
        hmm.means_, hmm.covars_ = self.audio_means, self.audio_variances
        return hmm

    def __call__(self, audio: FloatArray, visual: FloatArray) -> float:
        """Equation 18, where the hypothesis W is the Viterbi path of the audio."""
        audio_gmm, visual_gmm = self._marginals
        joint = self.compute_log_normals(np.hstack([audio, visual]))
        independent = audio_gmm.compute_log_normals(audio) + visual_gmm.compute_log_density(visual)
        path = self._audio_hmm.predict(audio)
        return float((joint - independent)[path, np.arange(len(path))].mean())
