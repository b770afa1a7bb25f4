"""Video and audio encoders, whose per-frame embeddings are compared by dot product."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from talkproof.audio.features import MEL_BANDS
from talkproof.face.mesh import MOUTH_PX
from training.layers import create_conv_block

CROP_SIZE = (32, 40)
CROP_SHIFT = 0.06
"""Moves the crop towards the chin, in half heights of the tracked crop."""
_CHANNELS, _HIDDEN_SIZE = 16, 128
EMBEDDING_SIZE = 64
_DROPOUT = 0.1


class _TemporalHead(nn.Module):
    """Maps (clips, hidden, frames) features to (clips, frames, size) unit embeddings.

    Its context is one frame in each direction. With more, the encoders overfit the corpus.
    """

    def __init__(self) -> None:
        super().__init__()
        self.context = nn.Sequential(
            nn.Conv1d(_HIDDEN_SIZE, _HIDDEN_SIZE, 3, padding=1, bias=False),
            nn.BatchNorm1d(_HIDDEN_SIZE),
            nn.ReLU(),
            nn.Dropout(_DROPOUT),
            nn.Conv1d(_HIDDEN_SIZE, _HIDDEN_SIZE, 1),
        )
        self.projection = nn.Conv1d(_HIDDEN_SIZE, EMBEDDING_SIZE, 1)

    def forward(self, features: Tensor) -> Tensor:
        embeddings = self.projection(features + self.context(features))
        return functional.normalize(embeddings.float(), dim=1).transpose(1, 2)


class VideoEncoder(nn.Module):
    def __init__(self, zoom: float) -> None:
        super().__init__()
        self.zoom = zoom
        self.frame_encoder = nn.Sequential(
            create_conv_block(4, _CHANNELS, kernel_size=4, stride=2),
            create_conv_block(_CHANNELS, 2 * _CHANNELS, stride=2),
            create_conv_block(2 * _CHANNELS, 4 * _CHANNELS, stride=2),
            create_conv_block(4 * _CHANNELS, 4 * _CHANNELS),
            nn.AvgPool2d((CROP_SIZE[0] // 16, CROP_SIZE[1] // 8)),  # keeps two rows, one per lip
            nn.Flatten(),
            nn.Dropout(_DROPOUT),
            nn.Linear(8 * _CHANNELS, _HIDDEN_SIZE),
        )
        self.head = _TemporalHead()
        self.log_scale = nn.Parameter(torch.tensor(2.0))

    def forward(self, mouths: Tensor) -> Tensor:
        """Encode (clips, frames, 32, 40) gray levels."""
        appearance = _normalize_rms(mouths - mouths.mean((2, 3), keepdim=True), floor=2)
        motion = _normalize_rms(appearance - appearance.mean(1, keepdim=True), floor=0.1)
        deltas = functional.pad(motion[:, 1:] - motion[:, :-1], (0, 0, 0, 0, 1, 1))
        channels = torch.stack([appearance, motion, deltas[:, 1:], deltas[:, :-1]], dim=-1)
        features = self.frame_encoder(channels.flatten(0, 1).permute(0, 3, 1, 2))
        features = features.view(mouths.shape[0], mouths.shape[1], -1).transpose(1, 2)
        return self.head(features) * self.log_scale.exp()


def _normalize_rms(images: Tensor, floor: float) -> Tensor:
    """`floor` limits the amplification of noise in a static or dark face."""
    return images / (images.square().mean((1, 2, 3), keepdim=True).sqrt() + floor)


class AudioEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.spectrum_encoder = nn.Sequential(
            create_conv_block(2, 16, kernel_size=5, stride=(2, 1), padding=2),
            create_conv_block(16, 32, stride=2),
            create_conv_block(32, 32, stride=(1, 2)),
        )
        self.frame_projection = nn.Sequential(
            nn.Dropout(_DROPOUT), nn.Conv1d(8 * MEL_BANDS, _HIDDEN_SIZE, 1)
        )
        self.head = _TemporalHead()

    def forward(self, mel: Tensor) -> Tensor:
        """Encode (clips, 4 * frames, 40) mel power. The result is invariant to gain."""
        mel = mel / (mel.mean((1, 2), keepdim=True) + 1e-12)
        band_means = mel.mean(1, keepdim=True)
        level = torch.log(mel + 0.003 * band_means + 3e-5)
        channels = [level - torch.log(band_means + 1e-4) + 2, level - level.mean(1, keepdim=True)]
        features = self.spectrum_encoder(torch.stack(channels, dim=-1).permute(0, 3, 1, 2) / 2)
        return self.head(self.frame_projection(features.transpose(2, 3).flatten(1, 2)))


class EncoderPair(nn.Module):
    def __init__(self, zoom: float) -> None:
        super().__init__()
        self.video, self.audio = VideoEncoder(zoom), AudioEncoder()

    def forward(self, mouths: Tensor, mel: Tensor) -> tuple[Tensor, Tensor]:
        return self.video(mouths), self.audio(mel)


class Ensemble(nn.Module):
    """Concatenates its members' embeddings, so that a dot product is the mean of theirs."""

    def __init__(self, members: list[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, inputs: Tensor) -> Tensor:
        embeddings = [member(inputs) for member in self.members]
        return torch.cat(embeddings, dim=2) / len(self.members) ** 0.5


class CroppingVideoEncoder(nn.Module):
    """A video encoder whose input is whole tracked mouth crops."""

    def __init__(self, encoder: VideoEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, mouths: Tensor) -> Tensor:
        height, width = (self.encoder.zoom * size / MOUTH_PX for size in CROP_SIZE)
        transform = torch.tensor([[[width, 0, 0], [0, height, CROP_SHIFT]]])
        grid = functional.affine_grid(transform, [1, 1, *CROP_SIZE], align_corners=False)
        return self.encoder(functional.grid_sample(mouths, grid, "bilinear", "border", False))
