"""Classifiers that model one client in a face space, and score a probe against such templates.

Rows are L2-normalized first. A projection shrinks faces that are unlike the world set, so two
such impostors would otherwise be close only because both are near the origin.
"""

import warnings
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from talkproof.baselines.face_spaces import FaceDataset
from talkproof.identity.gmm_ubm import DiagonalGmm
from talkproof.identity.matcher import l2_normalize
from talkproof.types import FloatArray

_PROTOTYPE_COUNT, _MAX_IMPOSTOR_ROWS = 10, 300
_HIDDEN_SIZE, _WEIGHT_DECAY, _MAX_STEPS = 8, 1, 15
_MAX_COMPONENTS, _RELEVANCE_FACTOR = 4, 4


class Classifier(Protocol):
    def create_template(self, clips: Sequence[FloatArray]) -> FloatArray:
        """Return a one-dimensional template, of the same length for every client."""

    def compute_scores(self, templates: FloatArray, probe: FloatArray) -> FloatArray:
        """Return the similarity of the rows of `probe` to each template."""


def resample_rows(rows: NDArray[Any], count: int) -> NDArray[Any]:
    """Return `count` evenly spaced rows, with repetition if there are fewer."""
    return np.asarray(rows[np.linspace(0, len(rows) - 1, count).round().astype(int)])


def _sample_portraits(clips: Sequence[FloatArray], count: int) -> FloatArray:
    return resample_rows(np.concatenate(clips), count)


def _sample_impostors(world: FaceDataset) -> FloatArray:
    """Return equally many rows of each speaker, with a total that bounds the enrollment time."""
    count = max(1, min(_PROTOTYPE_COUNT, _MAX_IMPOSTOR_ROWS // len(world)))
    return np.concatenate([_sample_portraits(clips, count) for clips in world])


class NearestMean:
    """Template matching, by the distance between mean faces."""

    def create_template(self, clips: Sequence[FloatArray]) -> FloatArray:
        return l2_normalize(np.mean([rows.mean(axis=0) for rows in clips], axis=0))

    def compute_scores(self, templates: FloatArray, probe: FloatArray) -> FloatArray:
        return np.asarray(-np.linalg.norm(templates - self.create_template([probe]), axis=1))


class NearestFeatureLine:
    """Li and Lu: the distance to the nearest line through two of the client's prototypes."""

    def create_template(self, clips: Sequence[FloatArray]) -> FloatArray:
        return l2_normalize(_sample_portraits(clips, _PROTOTYPE_COUNT)).ravel()

    def compute_scores(self, templates: FloatArray, probe: FloatArray) -> FloatArray:
        clients = templates.reshape(len(templates), _PROTOTYPE_COUNT, probe.shape[1])
        return -np.array([compute_line_distances(c, l2_normalize(probe)).mean() for c in clients])


def compute_line_distances(prototypes: FloatArray, points: FloatArray) -> FloatArray:
    """Return each point's distance to the nearest line. Two equal prototypes act as a point."""
    first, second = np.triu_indices(len(prototypes), 1)
    offsets = points[:, None] - prototypes[first]
    parallel = np.sum(offsets * l2_normalize(prototypes[second] - prototypes[first]), axis=2)
    return np.asarray(np.sqrt(np.maximum(0, np.sum(offsets**2, axis=2) - parallel**2)).min(axis=1))


def _fit_binary_classifier(estimator: Any, client: FloatArray, impostors: FloatArray) -> Any:
    labels = np.append(np.ones(len(client)), np.zeros(len(impostors)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator.fit(np.concatenate([client, impostors]), labels)


def _fit_hyperplane(client: FloatArray, impostors: FloatArray) -> FloatArray:
    """Return a linear SVM's unit normal, so that every client's scores are distances."""
    svm = _fit_binary_classifier(SVC(kernel="linear", class_weight="balanced"), client, impostors)
    return l2_normalize(svm.coef_[0])


class Svm:
    """One-versus-rest: the client's portraits against those of the world set."""

    def __init__(self, world: FaceDataset) -> None:
        self._impostors = l2_normalize(_sample_impostors(world))

    def create_template(self, clips: Sequence[FloatArray]) -> FloatArray:
        client = l2_normalize(_sample_portraits(clips, 4 * _PROTOTYPE_COUNT))
        return _fit_hyperplane(client, self._impostors)

    def compute_scores(self, templates: FloatArray, probe: FloatArray) -> FloatArray:
        return np.asarray(templates @ l2_normalize(probe.mean(axis=0)))


class Mlp:
    """A perceptron with one hidden layer for each client. The score is the mean log-odds."""

    def __init__(self, world: FaceDataset) -> None:
        self._impostors = l2_normalize(_sample_impostors(world))

    def create_template(self, clips: Sequence[FloatArray]) -> FloatArray:
        # Balance the classes, so that the odds do not depend on the number of clips.
        client = l2_normalize(_sample_portraits(clips, len(self._impostors)))
        mlp = MLPClassifier([_HIDDEN_SIZE], "tanh", solver="lbfgs", random_state=0)
        mlp.set_params(alpha=_WEIGHT_DECAY, max_iter=_MAX_STEPS)
        _fit_binary_classifier(mlp, client, self._impostors)
        units = np.vstack([mlp.coefs_[0], mlp.intercepts_[0], mlp.coefs_[1].T]).T
        return np.append(units, mlp.intercepts_[1])

    def compute_scores(self, templates: FloatArray, probe: FloatArray) -> FloatArray:
        units = templates[:, :-1].reshape(len(templates), _HIDDEN_SIZE, probe.shape[1] + 2)
        hidden = np.tanh(units[..., :-2] @ l2_normalize(probe).T + units[..., -2:-1]).mean(axis=2)
        return np.asarray(np.sum(hidden * units[..., -1], axis=1) + templates[:, -1])


class GmmSvm:
    """Bredin, Dehak and Chollet: an SVM on the supervectors of a UBM adapted to each clip."""

    def __init__(self, world: FaceDataset) -> None:
        rows, count = _sample_impostors(world), max(1, min(_MAX_COMPONENTS, len(world) // 6))
        # Without a variance floor, each component would fit one world speaker and no client.
        floor = rows.var() + 1e-6
        gmm = GaussianMixture(count, covariance_type="diag", reg_covar=floor, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            gmm.fit(rows)
        self._ubm = DiagonalGmm(gmm.weights_, gmm.means_, gmm.covariances_)
        self._impostors = self._compute_supervectors([clip for clips in world for clip in clips])

    def _compute_supervectors(self, clips: Sequence[FloatArray]) -> FloatArray:
        """Return each clip's MAP mean offsets, scaled as in the Kullback-Leibler kernel."""
        statistics = np.array([self._ubm.compute_statistics(rows) for rows in clips])
        offsets = statistics[..., 1:] / (statistics[..., :1] + _RELEVANCE_FACTOR)
        return l2_normalize((offsets * self._ubm.weights[:, None] ** 0.5).reshape(len(clips), -1))

    def create_template(self, clips: Sequence[FloatArray]) -> FloatArray:
        return _fit_hyperplane(self._compute_supervectors(clips), self._impostors)

    def compute_scores(self, templates: FloatArray, probe: FloatArray) -> FloatArray:
        return np.asarray(templates @ self._compute_supervectors([probe])[0])
