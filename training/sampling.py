"""Random tensors for augmentation, on the default device."""

import torch
from torch import Tensor
from torch.nn import functional


def sample_mask(probability: float, *shape: int) -> Tensor:
    return torch.rand(shape) < probability


def sample_uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def sample_curves(count: int, knot_count: int, length: int) -> Tensor:
    """Return (count, 1, length) piecewise linear curves through standard normal knots."""
    knots = torch.randn(count, 1, knot_count)
    return functional.interpolate(knots, length, mode="linear", align_corners=True)
