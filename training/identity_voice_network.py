"""The network that maps filter banks to frame features, whose mean describes the speaker."""

import torch
from torch import Tensor, nn

from training.layers import create_conv_block

BAND_COUNT = 76  # up to 7 kHz; resamplers and codecs differ above that
HIDDEN_SIZE = 512
_FLOOR_NATS = 13  # below the mean frame energy; lower energy is background noise


def normalize_level(banks: Tensor) -> Tensor:
    """(batch, frames, 80) to (batch, bands, frames), independent of the recording's gain."""
    banks = banks[..., :BAND_COUNT]
    energy = torch.logsumexp(banks, dim=2, keepdim=True)
    # The mean of a low power of the energy is dominated neither by pauses nor by clicks.
    level = 4 * (energy / 4).exp().mean(dim=1, keepdim=True).log()
    return (nn.functional.softplus(banks - level + _FLOOR_NATS) / 3 - 2).transpose(1, 2)


def _create_temporal_block(in_channels: int, out_channels: int, kernel_size: int) -> nn.Module:
    convolution = nn.Conv1d(in_channels, out_channels, kernel_size, 1, kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm1d(out_channels), nn.ReLU())


class SpeakerNetwork(nn.Module):
    """From (batch, bands, frames) to (batch, HIDDEN_SIZE, frames / 4)."""

    def __init__(self) -> None:
        super().__init__()
        # Sharing weights across frequency generalizes much better from few speakers.
        self.layers = nn.Sequential(
            create_conv_block(1, 16, 5, stride=2, padding=2),
            create_conv_block(16, 32, stride=2),
            create_conv_block(32, 32),
            nn.Flatten(1, 2),
            _create_temporal_block(32 * BAND_COUNT // 4, 192, 1),
            _create_temporal_block(192, 192, 3),
            _create_temporal_block(192, HIDDEN_SIZE, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features[:, None])
