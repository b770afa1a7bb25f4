"""The motion cue's network, which encodes the differences between stabilized face crops."""

import torch
from torch import Tensor, nn

from training.layers import create_conv_block

_HIDDEN_SIZE = 64


class MotionNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pair_encoder = nn.Sequential(
            create_conv_block(4, 16, kernel_size=4, stride=2, padding=1),
            create_conv_block(16, 32, stride=2),
            create_conv_block(32, 32, stride=2),
            create_conv_block(32, 48, stride=2),
            nn.AvgPool2d((1, 4)),  # keeps five rows: brows, eyes, nose, mouth and chin
            nn.Flatten(),
            nn.Dropout(0.2),
            nn.Linear(48 * 5, _HIDDEN_SIZE),
            nn.ReLU(),
        )
        self.classifier = nn.Sequential(
            nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE), nn.ReLU(), nn.Linear(_HIDDEN_SIZE, 1)
        )

    def forward(self, faces: Tensor) -> Tensor:
        """Map (clips, crops, 80, 64) faces to the (clips,) log-odds of being bona fide."""
        shifted = torch.cat([faces[:, 3:], faces[:, :3]], dim=1)
        magnitude = torch.log1p(30 * (faces - shifted).abs())
        difference = magnitude * (faces - shifted).sign()
        # The temporal mean separates sustained motion from noise or a single blink.
        mean_magnitude = magnitude.mean(dim=1, keepdim=True).expand_as(difference)
        pairs = torch.stack([(faces + shifted) / 2, difference, magnitude, mean_magnitude], dim=-1)
        features = self.pair_encoder(pairs.flatten(0, 1).permute(0, 3, 1, 2))
        pooled = features.view(faces.shape[0], -1, _HIDDEN_SIZE).mean(dim=1)
        return self.classifier(pooled)[:, 0].float()
