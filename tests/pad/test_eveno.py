"""The statistics of Eveno and Besacier, against reference implementations and known values."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, signal
from sklearn.cross_decomposition import CCA, PLSSVD

from talkproof.audio.features import compute_lpc
from talkproof.pad.sync.eveno import (
    SHIFTS,
    compute_liveness_score,
    compute_shifted_statistics,
    get_zero_shift_score,
)
from talkproof.pad.sync.measure import ShiftCurve
from talkproof.pad.sync.methods import load_sync_measure
from talkproof.pad.sync.subspaces import compute_correlation, fit_cancor, fit_coia
from talkproof.pipeline.liveness import evaluate_liveness
from talkproof.pipeline.preprocessing import preprocess_recording
from talkproof.pipeline.scoring import PipelineConfig

SEEDS = st.integers(0, 2**32)


def create_correlated_streams(seed):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(80, 1))
    return [(latent * rng.uniform(1, 2, n) + rng.normal(size=(80, n))) + 3 for n in (5, 3)]


@given(SEEDS)
def test_subspaces_match_scikit_learn(seed):
    audio, visual = create_correlated_streams(seed)
    references = {fit_cancor: CCA(1, tol=1e-12), fit_coia: PLSSVD(1, scale=False)}
    for subspace, reference in references.items():
        x, y = reference.fit_transform(audio, visual)
        expected = np.corrcoef(x.ravel(), y.ravel())[0, 1]
        assert compute_correlation(subspace, audio, visual) == pytest.approx(expected, abs=1e-6)


@given(SEEDS)
def test_cancor_bounds_coia_and_is_scale_invariant(seed):
    audio, visual = create_correlated_streams(seed)
    cancor = compute_correlation(fit_cancor, audio, visual)
    assert 0 <= compute_correlation(fit_coia, audio, visual) <= cancor + 1e-9 <= 1
    scaled = audio * [1, 10, 100, 0.1, 5]
    assert compute_correlation(fit_cancor, scaled, visual) == pytest.approx(cancor)


@pytest.mark.parametrize("subspace", [fit_coia, fit_cancor])
def test_constant_lips_have_zero_correlation(subspace):
    audio, visual = create_correlated_streams(0)[0], np.ones((80, 3))
    assert compute_correlation(subspace, audio, visual) == 0
    curve = compute_shifted_statistics(partial(compute_correlation, subspace), audio, visual)
    assert not curve.any()
    assert compute_liveness_score(curve) == 0


def test_lpc_matches_scipy_on_centered_80_ms_window():
    audio = np.random.default_rng(0).normal(size=16_000)
    window = audio[10 * 640 - 640 : 10 * 640 + 640] * np.hamming(1280)
    autocorrelation = signal.correlate(window, window)[1279:][:6]
    expected = linalg.solve_toeplitz(autocorrelation[:5], autocorrelation[1:])
    assert compute_lpc(audio).shape == (25, 5)
    assert compute_lpc(audio)[10] == pytest.approx(expected, abs=1e-8)


def test_lpc_recovers_known_filter():
    noise = np.random.default_rng(0).normal(size=160_000)
    coefficients = compute_lpc(signal.lfilter([1], [1, -1.2, 0.6], noise)).mean(axis=0)
    assert coefficients == pytest.approx([1.2, -0.6, 0, 0, 0], abs=0.02)


@pytest.mark.parametrize("subspace", [fit_coia, fit_cancor])
@pytest.mark.parametrize(
    ("delay_frames", "is_live"), [(0, True), (2, True), (-1, False), (5, False)]
)
def test_curve_peaks_at_shift_that_cancels_delay(subspace, delay_frames, is_live):
    visual = np.random.default_rng(0).normal(size=(200, 3))
    audio = np.roll(visual, delay_frames, axis=0)
    curve = compute_shifted_statistics(partial(compute_correlation, subspace), audio, visual)
    assert SHIFTS[curve.argmax()] == -delay_frames
    assert (compute_liveness_score(curve) > 5) == is_live
    assert (get_zero_shift_score(curve) == pytest.approx(1)) == (delay_frames == 0)


def test_equation_3_on_known_curves():
    single_peak = np.where(SHIFTS == -1, 0.9, 0.2)
    assert compute_liveness_score(single_peak) == pytest.approx(21 / 21 * (1 / (1 / 21) - 1))
    two_peaks = np.where(SHIFTS == 0, 0.5, np.where(SHIFTS == 7, 1, 0))
    assert compute_liveness_score(two_peaks) == pytest.approx(20 / 21 * (0.5 / (1.5 / 21) - 1))


@given(st.floats(-300, 300))
def test_peak_is_interpolated_between_shifts(expected_ms):
    offsets_ms = SHIFTS * 40.0
    curve = ShiftCurve(offsets_ms, -((offsets_ms - expected_ms) ** 2), (0, 0))
    assert curve.find_peak_ms() == pytest.approx(expected_ms, abs=1e-6)


@pytest.mark.parametrize("method", ["coia", "cancor", "coia-zero", "cancor-zero"])
def test_threshold_source_is_training_speakers(method):
    assert load_sync_measure(method).threshold_source == "training speakers"


@pytest.fixture(scope="module")
def presentations(grid):
    paths = sorted((grid / "s1").iterdir())[:12]
    return [preprocess_recording(path, dense_landmarks=True) for path in paths]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["coia", "cancor"])
def test_bona_fide_audio_scores_above_delayed_audio(presentations, method):
    def compute_score(presentation, delay_samples):
        delayed = presentation.replace_audio(np.roll(presentation.audio, delay_samples))
        return evaluate_liveness(delayed, PipelineConfig(method)).result.score

    assert sum(compute_score(p, 0) > compute_score(p, 4800) for p in presentations) >= 9
