"""Simulate other poses, faces, lighting and cameras on (clips, frames, height, width) crops."""

import torch
from torch import Tensor, rand, randn
from torch.nn import functional

from talkproof.face.mesh import MOUTH_PX
from training.sampling import sample_curves, sample_mask, sample_uniform
from training.sync_network import CROP_SHIFT, CROP_SIZE

_POSE_STRENGTH = 0.9


def augment_mouths(mouths: Tensor, zoom: float) -> Tensor:
    """Return gray levels of CROP_SIZE from tracked crops of MOUTH_PX."""
    return degrade_video(_change_appearance(_change_pose(mouths, zoom)))


def _change_pose(images: Tensor, zoom: float) -> Tensor:
    count, frame_count = images.shape[:2]

    def sample_parameter(std: float, drift: float, jitter: float = 0) -> Tensor:
        motion = drift * sample_curves(count, 8, frame_count)[:, 0] * rand(count, 1)
        motion += jitter * randn(count, frame_count) * rand(count, 1) ** 2
        return _POSE_STRENGTH * (std * randn(count, 1) + motion)[..., None, None]

    y, x = ((torch.arange(size) + 0.5 - size / 2) * 2 * zoom / MOUTH_PX for size in CROP_SIZE)
    y = y[:, None]
    scale, roll = sample_parameter(0.1, 0.03).exp(), sample_parameter(0.07, 0.04)
    width = (sample_parameter(0.09, 0.03) + 0.03).exp() * randn(count, 1, 1, 1).sign()
    source_x = scale * width * x + (sample_parameter(0.06, 0.02) - roll) * y
    source_y = scale * y + roll * x + CROP_SHIFT
    # The mouth lies on a convex surface, so yaw and pitch add quadratic terms.
    source_x += sample_parameter(0.18, 0.08) * x**2 + sample_parameter(0.05, 0.03, jitter=0.02)
    source_y += sample_parameter(0.12, 0.06) * x**2 + sample_parameter(0.04, 0.03, jitter=0.02)
    warp = _POSE_STRENGTH * 0.04 * rand(count, 1, 1, 1)
    grid = torch.stack(
        [axis + warp * _sample_fields(count, 4) for axis in (source_x, source_y)], -1
    )
    images = images.flatten(0, 1)[:, None]
    images = functional.grid_sample(images, grid.flatten(0, 1), "bilinear", "border", False)
    return images.view(count, frame_count, *CROP_SIZE)


def _change_appearance(images: Tensor) -> Tensor:
    count, frame_count = images.shape[:2]
    shape = count, 1, 1, 1
    images = 255 * (images / 255 + 1e-3) ** (0.25 * randn(shape)).exp()
    # A non-monotonic tone curve changes the contrast between lips, skin and teeth.
    mean, std = images.mean((1, 2, 3), keepdim=True), images.std((1, 2, 3), keepdim=True) + 1
    phase = (images - mean) / std * sample_uniform(0.7, 2.2, *shape) + 2 * torch.pi * rand(shape)
    images = images + 0.6 * std * rand(shape) * sample_mask(0.5, *shape) * phase.sin()
    # Another clip's skin, beard and shadows, and a third clip's motion as a distraction.
    static = images.mean(1, keepdim=True)
    images += 0.7 * rand(shape) * sample_mask(0.5, *shape) * (static.roll(1, 0) - static)
    images += 0.3 * rand(shape) * sample_mask(0.4, *shape) * (images - static).roll(2, 0)

    light = 0.25 * _sample_fields(count, 4) + 0.08 * _sample_fields(count, 12)
    fade = sample_curves(count, 4, frame_count).view(count, frame_count, 1, 1)
    images *= (0.7 * rand(shape) * (light + 0.06 * fade * _sample_fields(count, 3))).exp()
    rows, columns = (
        (torch.arange(size) - size * rand(count, 1, 1)).abs() < sample_uniform(3, 9, count, 1, 1)
        for size in CROP_SIZE
    )
    is_occluded = rows[..., None] & columns[..., None, :] & sample_mask(0.21, *shape)
    fill = images.mean((1, 2, 3), keepdim=True) * sample_uniform(0.3, 1.5, *shape)
    return torch.where(is_occluded, fill, images)


def degrade_video(images: Tensor) -> Tensor:
    """Add sensor noise, blur, codec smear, a low frame rate and an exposure error."""
    count, frame_count = images.shape[:2]
    shape = count, 1, 1, 1
    noise_std = 0.175 * images.std((1, 2, 3), keepdim=True) * rand(shape) ** 3
    images = images + noise_std * torch.randn_like(images)
    images = _blur_images(images, 0.2 + rand(shape) * sample_mask(0.5, *shape))
    # A codec at a low bit rate updates fine detail more slowly than coarse shapes.
    coarse = _blur_images(images, sample_uniform(1, 3, *shape))
    sigma = 0.1 + 2 * rand(count, 1, 1) * sample_mask(0.21, count, 1, 1)
    detail = _create_blur_matrix(sigma, frame_count) @ (images - coarse).flatten(2)
    images = _reduce_frame_rate(coarse + detail.view_as(images))
    gain = torch.where(sample_mask(0.2, *shape), sample_uniform(0.2, 1.5, *shape), 1)
    return (images * gain).clamp(0, 255).round()


def _reduce_frame_rate(images: Tensor) -> Tensor:
    """Drop frames, then interpolate them as the tracker does or repeat them as a webcam does."""
    count, frame_count = images.shape[:2]
    step = torch.where(sample_mask(0.175, count, 1), sample_uniform(1.2, 3, count, 1), 1)
    indices, phase = torch.arange(frame_count), rand(count, 1) * (step > 1)
    positions = indices / step + phase
    positions = torch.where(sample_mask(0.4, count, 1), positions.round(), positions)

    def select_frames(kept_indices: Tensor) -> Tensor:
        source_indices = ((kept_indices - phase) * step).round().clamp(0, frame_count - 1)
        return (source_indices[..., None] == indices).float()

    before, after = select_frames(positions.floor()), select_frames(positions.floor() + 1)
    return (before.lerp(after, positions.frac()[..., None]) @ images.flatten(2)).view_as(images)


def _sample_fields(count: int, knot_count: int) -> Tensor:
    knots = randn(count, 1, knot_count, knot_count)
    return functional.interpolate(knots, CROP_SIZE, mode="bicubic", align_corners=True)


def _create_blur_matrix(sigma: Tensor, length: int) -> Tensor:
    indices = torch.arange(length)
    return (-0.5 * ((indices[:, None] - indices) / sigma) ** 2).softmax(-1)


def _blur_images(images: Tensor, sigma: Tensor) -> Tensor:
    vertical, horizontal = (_create_blur_matrix(sigma, size) for size in images.shape[-2:])
    return vertical @ images @ horizontal.mT
