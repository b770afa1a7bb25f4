"""An active appearance model (AAM) of the lips, and its fitting (Abboud et al., 3.4).

A point is a complex number x + iy, so that one product scales and rotates a shape.
Every array has one row per crop. The dataclass fields are the keys of the model file.
"""

import io
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from talkproof.media.buffer import RowArray
from talkproof.types import FloatArray, ImageArray

ComplexArray = NDArray[np.complexfloating[Any, Any]]

OUTER_POINT_COUNT = 10  # a shape starts with the outer contour
LEFT, TOP, RIGHT, BOTTOM = 0, 3, 6, 8
_BATCH_SIZE = 256  # bounds the memory, and cv2.remap takes fewer than 32,767 rows
_ITERATION_COUNT = 6
_MAX_PARAMETER = 3  # in standard deviations


@dataclass(frozen=True)
class AppearanceModel:
    """A parameter row is the appearance c, then the pose p: a complex scale and a translation.

    All parameters are in standard deviations from the mean of the training set.
    """

    mean_shape: ComplexArray
    shape_modes: ComplexArray
    """Q_s, transposed."""
    mean_texture: FloatArray
    texture_modes: FloatArray
    """Q_t, transposed."""
    mean_pose: FloatArray
    pose_spread: FloatArray
    warp: ComplexArray
    """(points, pixels) weights that map a shape to the coordinates of its texture's pixels."""

    def synthesize_shapes(self, parameters: FloatArray) -> ComplexArray:
        """Equation 4, in crop coordinates."""
        c, p = parameters[:, :-4], self.mean_pose + parameters[:, -4:] * self.pose_spread
        scale, center = p[:, :1] + 1j * p[:, 1:2], p[:, 2:3] + 1j * p[:, 3:]
        return np.asarray(scale * (self.mean_shape + c @ self.shape_modes) + center)

    def synthesize_textures(self, parameters: FloatArray) -> FloatArray:
        """Equation 5."""
        return np.asarray(self.mean_texture + parameters[:, :-4] @ self.texture_modes)

    def compute_residuals(self, images: FloatArray, parameters: FloatArray) -> FloatArray:
        """Return r(c, p): the sampled texture minus the synthesized texture."""
        sampled = sample_textures(images, self.synthesize_shapes(parameters), self.warp)
        return sampled - self.synthesize_textures(parameters)


@dataclass(frozen=True)
class AamFitter:
    model: AppearanceModel
    regression: FloatArray
    """R_a stacked above R_t."""

    def fit_shapes(self, crops: RowArray) -> tuple[ComplexArray, FloatArray]:
        """Return each crop's lip points and mean squared residual."""
        fits = [self._fit_parameters(apply_band_pass(crops[b])) for b in get_batches(len(crops))]
        parameters, errors = map(np.concatenate, zip(*fits, strict=True))
        return self.model.synthesize_shapes(parameters), errors

    def initialize_parameters(self, count: int) -> FloatArray:
        """Return the mean appearance and pose. Every crop starts there, so a fit cannot drift."""
        return np.zeros((count, len(self.regression)), np.float32)

    def compute_update(self, residuals: FloatArray) -> FloatArray:
        """Equations 8 and 9."""
        return -(residuals @ self.regression.T)

    def _fit_parameters(self, images: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Equations 6 and 7. A step that increases the error is retried at half the size."""
        parameters = self.initialize_parameters(len(images))
        residuals = self.model.compute_residuals(images, parameters)
        errors, step_sizes = np.square(residuals).mean(1), np.ones((len(images), 1), np.float32)
        for _ in range(_ITERATION_COUNT):
            step = step_sizes * self.compute_update(residuals)
            candidates = (parameters + step).clip(-_MAX_PARAMETER, _MAX_PARAMETER)
            new_residuals = self.model.compute_residuals(images, candidates)
            new_errors = np.square(new_residuals).mean(1)
            improved = new_errors < errors
            parameters[improved], errors[improved] = candidates[improved], new_errors[improved]
            residuals[improved] = new_residuals[improved]
            step_sizes[~improved] /= 2
        return parameters, errors

    def to_bytes(self) -> bytes:
        np.savez_compressed(file := io.BytesIO(), regression=self.regression, **vars(self.model))
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "AamFitter":
        arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
        return cls(regression=arrays.pop("regression"), model=AppearanceModel(**arrays))


def get_batches(count: int) -> list[slice]:
    return [slice(start, start + _BATCH_SIZE) for start in range(0, count, _BATCH_SIZE)]


def apply_band_pass(crops: ImageArray) -> FloatArray:
    """Remove sensor noise and low-frequency shading with a difference of Gaussians."""
    images = np.array(crops, np.float32)
    for image in images:
        image[:] = cv2.GaussianBlur(image, (0, 0), 0.7) - cv2.GaussianBlur(image, (0, 0), 5)
    return images


def sample_textures(images: FloatArray, shapes: ComplexArray, warp: ComplexArray) -> FloatArray:
    """Return the shape-free texture under each shape, with zero mean and unit variance."""
    count, height, width = images.shape
    coordinates = (shapes @ warp).astype(np.complex64, copy=False)
    # The images are stacked vertically, so that one remap samples them all.
    tops = height * np.arange(count, dtype=np.float32)[:, None]
    x, y = coordinates.real.clip(0, width - 1), coordinates.imag.clip(0, height - 1) + tops
    textures = cv2.remap(images.reshape(-1, width), x, y, cv2.INTER_LINEAR)
    textures -= textures.mean(axis=1, keepdims=True)
    return np.asarray(textures / (textures.std(axis=1, keepdims=True) + 1e-3))
