"""Trains the appearance model on annotated crops, and bootstraps it (Abboud et al., 3.4)."""

from collections.abc import Iterable

import numpy as np
from scipy.interpolate import LinearNDInterpolator
from sklearn.decomposition import PCA

from talkproof.baselines import appearance
from talkproof.baselines.appearance import LEFT, RIGHT, AamFitter, AppearanceModel, ComplexArray
from talkproof.types import FloatArray, ImageArray

_SKIN_MARGIN = 0.3  # in mouth widths
_MOUTH_WIDTH_PX = 24
_MAX_SHAPE_MODES, _MAX_TEXTURE_MODES, _MAX_COMBINED_MODES = 8, 60, 48
_MIN_POSE_STD_PX = 0.5  # the crops are centered, so their poses alone have almost no variance
_JACOBIAN_CROP_COUNT = 128
_DAMPING = 30
_KEPT_FRACTION = 0.5  # of each bootstrap batch


def align_shapes(shapes: ComplexArray) -> tuple[ComplexArray, FloatArray]:
    """Return the Procrustes-aligned shapes, and the poses that invert the alignment."""
    centers = shapes.mean(axis=1, keepdims=True)
    centered = shapes - centers
    mean = centered.mean(axis=0)
    for _ in range(5):
        scales = centered @ (mean / np.linalg.norm(mean)).conj()[:, None]
        mean = (centered / scales).mean(axis=0)
    return centered / scales, _to_real(np.hstack([scales, centers]))


def fit_modes(rows: FloatArray, max_count: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Equations 2 and 3: the mean, the modes Φ and each row's b, where row = mean + b Φ."""
    pca = PCA(min(max_count, len(rows) - 1, rows.shape[1]), random_state=0).fit(rows)
    return pca.mean_, pca.components_, pca.transform(rows)


def create_warp(mean: ComplexArray) -> ComplexArray:
    """Return (points, pixels) piecewise affine weights of a grid over the `mean` shape."""
    basis, outer = np.eye(len(mean)), mean[: appearance.OUTER_POINT_COUNT]
    # The lip edge has contrast only against the skin, so add a ring around the outer contour.
    outward = np.exp(1j * np.angle(outer.real + 2j * outer.imag))[:, None]
    ring = basis[: len(outer)] + _SKIN_MARGIN * outward * (basis[RIGHT] - basis[LEFT])
    vertices = np.vstack([basis, ring])
    axis = abs(mean[RIGHT] - mean[LEFT]) * np.arange(-1, 1, 1 / _MOUTH_WIDTH_PX)
    grid = LinearNDInterpolator(_to_real(vertices @ mean[:, None]), vertices)(axis, axis[:, None])
    return np.asarray(grid[np.isfinite(grid[..., 0])].T, np.complex64)


def fit_model(images: FloatArray, shapes: ComplexArray) -> tuple[AppearanceModel, FloatArray]:
    """Return the combined model of equations 4 and 5, and the parameters of each image."""
    aligned, poses = align_shapes(shapes)
    warp, batches = create_warp(aligned.mean(axis=0)), appearance.get_batches(len(images))
    textures = np.vstack([appearance.sample_textures(images[b], shapes[b], warp) for b in batches])
    mean_shape, phi_s, b_s = fit_modes(_to_real(aligned), _MAX_SHAPE_MODES)
    mean_texture, phi_t, b_t = fit_modes(textures, _MAX_TEXTURE_MODES)
    # Lengths and gray levels have no common unit, so they are scaled to equal variance.
    weight = np.linalg.norm(b_t) / np.linalg.norm(b_s)
    _, phi, c = fit_modes(np.hstack([weight * b_s, b_t]), _MAX_COMBINED_MODES)
    to_shape, to_texture = np.hsplit(c.std(axis=0)[:, None] * phi, [len(phi_s)])
    shape_model = _to_complex(mean_shape), _to_complex(to_shape @ phi_s / weight)
    texture_model = mean_texture, (to_texture @ phi_t).astype(np.float32)
    mean_pose, pose_std = poses.mean(axis=0), np.maximum(poses.std(axis=0), _MIN_POSE_STD_PX)
    model = AppearanceModel(*shape_model, *texture_model, mean_pose, pose_std, warp)
    return model, np.hstack([c / c.std(axis=0), (poses - mean_pose) / pose_std])


def estimate_jacobian(model: AppearanceModel, images: FloatArray, params: FloatArray) -> FloatArray:
    """Return (pixels, parameters) ∂r/∂c and ∂r/∂p, by central differences with a unit step."""
    differences = [
        model.compute_residuals(images, params + h) - model.compute_residuals(images, params - h)
        for h in np.eye(params.shape[1], dtype=np.float32)
    ]
    return np.asarray(np.mean(differences, axis=1).T / 2)


def solve_regression(jacobian: FloatArray) -> FloatArray:
    """Equations 10 and 11, damped because displacement explains only part of a new residual."""
    damping = _DAMPING * np.eye(jacobian.shape[1], dtype=np.float32)
    return np.linalg.solve(jacobian.T @ jacobian + damping, jacobian.T)


def train_fitter(crops: ImageArray, shapes: ComplexArray) -> AamFitter:
    images = appearance.apply_band_pass(crops)
    model, parameters = fit_model(images, shapes.astype(np.complex64))
    rows = np.random.default_rng(0).permutation(len(images))[:_JACOBIAN_CROP_COUNT]
    dr_dc, dr_dp = np.hsplit(estimate_jacobian(model, images[rows], parameters[rows]), [-4])
    return AamFitter(model, np.vstack([solve_regression(dr_dc), solve_regression(dr_dp)]))


def bootstrap_fitter(
    crops: ImageArray, shapes: ComplexArray, unannotated: Iterable[ImageArray]
) -> AamFitter:
    """Train on `crops`, then retrain with the best fits of each `unannotated` batch added."""
    for batch in unannotated:
        fits, errors = train_fitter(crops, shapes).fit_shapes(batch)
        keep = errors <= np.quantile(errors, _KEPT_FRACTION)
        crops, shapes = np.concatenate([crops, batch[keep]]), np.concatenate([shapes, fits[keep]])
    return train_fitter(crops, shapes)


def _to_real(points: ComplexArray) -> FloatArray:
    return np.stack([points.real, points.imag], axis=-1).reshape(len(points), -1)


def _to_complex(values: FloatArray) -> ComplexArray:
    return np.asarray(values[..., ::2] + 1j * values[..., 1::2], np.complex64)
