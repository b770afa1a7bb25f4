"""The statistics in sync_measures and sync_models, against references and known values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.cross_decomposition import CCA
from sklearn.decomposition import PCA
from sklearn.metrics import mutual_info_score
from sklearn.mixture import GaussianMixture

from talkproof.baselines import sync_models
from talkproof.baselines.sync_measures import (
    compute_mutual_information,
    compute_pearson,
    fit_joint_pca,
    quantize_features,
)
from talkproof.baselines.sync_models import FaceSync, FullGmm, Hmm, JointGmm, JointIca

SEEDS = st.integers(0, 2**32)


def create_correlated_streams(seed, row_count=80):
    rng = np.random.default_rng(seed)
    latent = rng.laplace(size=(row_count, 3))
    streams = [latent @ rng.normal(size=(3, n)) + rng.laplace(size=(row_count, n)) for n in (5, 4)]
    return [rows - rows.mean(axis=0) for rows in streams]


@given(SEEDS)
def test_equation_12_matches_scipy(seed):
    audio, visual = create_correlated_streams(seed)
    expected = stats.pearsonr(audio[:, :1], visual).statistic
    assert compute_pearson(audio[:, :1] + 3, visual - 2) == pytest.approx(expected)


@given(SEEDS)
def test_equation_13_matches_scikit_learn(seed):
    audio, visual = map(quantize_features, create_correlated_streams(seed))
    expected = [mutual_info_score(audio[:, 0], column) for column in visual.T[:2]]
    assert compute_mutual_information(audio[:, :1], visual)[:2] == pytest.approx(expected)


def test_quantization_is_uniform_for_normal_samples():
    bins = quantize_features(7 * np.random.default_rng(0).normal(size=(30_000, 1)))
    assert np.bincount(bins[:, 0]) == pytest.approx([10_000] * 3, rel=0.03)


@given(SEEDS)
def test_joint_pca_matches_scikit_learn(seed):
    streams = create_correlated_streams(seed)
    (expected,) = PCA(1).fit(np.hstack(streams)).components_
    assert abs(np.concatenate(fit_joint_pca(*streams)) @ expected) == pytest.approx(1)


def test_facesync_without_ridge_equals_cancor(monkeypatch):
    monkeypatch.setattr(sync_models, "_RIDGE", 0)
    audio, visual = create_correlated_streams(0, 500)
    expected = stats.pearsonr(*CCA(3, tol=1e-12).fit_transform(audio, visual)).statistic.mean()
    assert FaceSync.fit(audio, visual, [500])(audio, visual) == pytest.approx(expected, abs=1e-5)


def test_equation_16_matches_scikit_learn():
    z = np.hstack(create_correlated_streams(0, 300))
    reference = GaussianMixture(3, random_state=0).fit(z)
    gmm = FullGmm(reference.weights_, reference.means_, reference.covariances_)
    assert gmm.compute_log_density(z) == pytest.approx(reference.score_samples(z))


def test_single_gaussian_score_equals_mutual_information():
    covariance = np.array([[1, 0.8], [0.8, 1]])
    z = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 50_000)
    gmm = JointGmm(np.ones(1), np.zeros((1, 2)), covariance[None], np.array(1))
    assert gmm(z[:, :1], z[:, 1:]) == pytest.approx(-np.log(1 - 0.8**2) / 2, abs=0.01)


def test_hmm_decodes_states_from_audio_only():
    means, weights = np.array([[-3.0, -3], [3, 3]]), np.full(2, 0.5)
    joint_model = weights, means, np.stack([np.eye(2)] * 2), np.array(1)
    hmm = Hmm(*joint_model, np.full((2, 2), 0.5), means[:, :1], np.ones((2, 1)))
    audio = np.repeat([-3.0, 3], 10)[:, None]
    # The visual row is at the mean of the decoded state, or six standard deviations from it.
    assert hmm(audio, audio) == pytest.approx(np.log(2))
    assert hmm(audio, -audio) == pytest.approx(np.log(2) - 6**2 / 2)


@pytest.mark.parametrize("model_type", [FaceSync, JointIca, JointGmm, Hmm])
def test_held_out_pairs_score_above_reversed_pairs(model_type):
    audio, visual = create_correlated_streams(1, 1500)
    model = model_type.fit(audio[:1000], visual[:1000], [500, 500])
    assert model(audio[1000:], visual[1000:]) > model(audio[1000:], visual[:999:-1]) + 0.3
