from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkproof.attacks.lips import LIP_POINTS
from talkproof.baselines import appearance_training as training
from talkproof.baselines.appearance import AamFitter, apply_band_pass, sample_textures
from talkproof.baselines.lip_tracker import (
    extract_aam_geometry,
    fit_lips,
    get_mesh_lips,
    load_fitter,
    retrack_lips,
)
from talkproof.pad.sync.eveno import extract_lip_geometry
from talkproof.pipeline.preprocessing import preprocess_recording


@pytest.fixture(scope="module")
def track(grid):
    return preprocess_recording(grid / "s4/bgbu2a.mp4", dense_landmarks=True).tracks[0]


def compute_error_px(actual, expected):
    return np.abs(actual - expected).mean()


def replace_mouths(track, crops):
    rows = np.zeros(len(crops), int)
    return replace(track, mouths=crops, points=track.points[:][rows], visible=track.visible[rows])


def test_fit_is_closer_to_mesh_than_initial_shape(track):
    fitter, mesh = load_fitter(), get_mesh_lips(track)
    initial_shape = fitter.model.synthesize_shapes(fitter.initialize_parameters(1))
    assert compute_error_px(fit_lips(track), mesh) < 0.8 * compute_error_px(initial_shape, mesh)


def test_geometry_matches_mesh_geometry(track):
    aam, mesh = extract_aam_geometry(track), extract_lip_geometry(track)
    assert aam[:, 0].mean() == pytest.approx(mesh[:, 0].mean(), rel=0.05)
    # Only the mesh is frontalized, which changes heights.
    assert aam.mean(axis=0) == pytest.approx(mesh.mean(axis=0), rel=0.25)
    assert np.corrcoef(aam[:, 1], mesh[:, 1])[0, 1] > 0.9


def test_geometry_depends_only_on_crops(track):
    forward = extract_aam_geometry(track)
    backward = extract_aam_geometry(replace(track, mouths=track.mouths[:][::-1]))
    np.testing.assert_allclose(backward[::-1], forward, atol=2e-3)


def test_fit_is_cached_and_returned_as_copy(track, monkeypatch):
    expected = extract_aam_geometry(track)
    fit_lips(track)[:] = 0
    monkeypatch.delattr(AamFitter, "fit_shapes")
    np.testing.assert_array_equal(extract_aam_geometry(track), expected)


def test_batching_does_not_change_fit(track):
    actual = extract_aam_geometry(replace_mouths(track, np.tile(track.mouths[:], (4, 1, 1))))
    assert np.abs(actual - np.tile(extract_aam_geometry(track), (4, 1))).mean() < 1e-3


def test_retrack_lips_displaces_only_lip_points(track):
    displacements = retrack_lips(track).points - track.points[:]
    assert not np.delete(displacements, LIP_POINTS, axis=1).any()
    width = np.ptp(track.points[:][:, LIP_POINTS, 0], axis=1).mean()
    assert 0.005 < np.linalg.norm(displacements[:, LIP_POINTS], axis=-1).mean() / width < 0.05


@given(st.tuples(st.integers(0, 255), st.integers(0, 255)), st.integers(1, 5))
def test_blank_and_noisy_crops_give_finite_geometry(track, levels, count):
    low, high = sorted(levels)
    crops = np.random.default_rng(0).integers(low, high, (count, 64, 64), np.uint8, endpoint=True)
    crops[0] = low
    geometry = extract_aam_geometry(replace_mouths(track, crops))
    assert geometry.shape == (count, 3)
    assert np.isfinite(geometry).all()


@pytest.mark.parametrize("shift_px", [2, -2])
def test_fit_follows_off_center_mouth(track, shift_px):
    shapes, _ = load_fitter().fit_shapes(np.roll(track.mouths[:], shift_px, axis=1))
    assert 0.3 < (shapes - fit_lips(track)).mean().imag / shift_px < 1.2


@given(st.floats(0.5, 2), st.floats(-50, 50))
def test_texture_is_invariant_to_gain_and_offset(track, gain, offset):
    images, shapes = apply_band_pass(track.mouths[:2]), get_mesh_lips(track)[:2]
    warp = load_fitter().model.warp
    actual = sample_textures(gain * images + offset, shapes, warp)
    np.testing.assert_allclose(actual, sample_textures(images, shapes, warp), atol=0.01)


@given(st.floats(0.2, 5), st.floats(-1, 1), st.complex_numbers(max_magnitude=100))
def test_align_shapes_removes_similarity_transform(scale, angle, translation):
    shape = load_fitter().model.mean_shape.astype(complex)
    shapes = np.array([shape, scale * np.exp(1j * angle) * shape + translation])
    aligned, poses = training.align_shapes(shapes)
    np.testing.assert_allclose(aligned[0], aligned[1], atol=1e-6)
    scales, centers = (poses[:, ::2] + 1j * poses[:, 1::2]).T[..., None]
    np.testing.assert_allclose(scales * aligned + centers, shapes, atol=1e-6)


def test_model_reconstructs_training_set(track):
    images, shapes = apply_band_pass(track.mouths[:20]), get_mesh_lips(track)[:20]
    model, parameters = training.fit_model(images, shapes)
    assert compute_error_px(model.synthesize_shapes(parameters), shapes) < 0.05
    assert np.abs(model.compute_residuals(images, parameters)).mean() < 0.05


def test_serialization_round_trip():
    original = load_fitter()
    restored = AamFitter.from_bytes(original.to_bytes())
    np.testing.assert_array_equal(restored.regression, original.regression)
    np.testing.assert_equal(vars(restored.model), vars(original.model))


def test_bootstrap_keeps_good_fits_and_discards_noise(track, monkeypatch):
    crops, shapes, calls, train = track.mouths[:], get_mesh_lips(track), [], training.train_fitter
    monkeypatch.setattr(training, "train_fitter", lambda *args: calls.append(args) or train(*args))
    noise = np.random.default_rng(0).integers(0, 256, crops[1::5].shape, np.uint8)
    training.bootstrap_fitter(crops[::5], shapes[::5], [np.concatenate([noise, crops[1::5]])])
    last_crops, last_shapes = calls[-1]
    np.testing.assert_array_equal(last_crops, np.concatenate([crops[::5], crops[1::5]]))
    assert compute_error_px(last_shapes[-len(noise) :], shapes[1::5]) < 0.6
