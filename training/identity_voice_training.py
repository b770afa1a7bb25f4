"""Trains the speaker embedding network with an additive margin softmax loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from training.identity_voice_augment import SAMPLE_RATE, apply_channel, perturb_speech
from training.identity_voice_network import HIDDEN_SIZE, SpeakerNetwork, normalize_level

SPEAKER_FACTORS = np.exp(0.06 * np.arange(-3, 4))
"""Each frequency warp of a speaker is a class of its own."""
_SEGMENT_LENGTH = 25600
_CROP_FRAME_COUNT = 96
_OUTPUT_SIZE, _LOGIT_SCALE, _MARGIN = 192, 24, 0.2


@dataclass(frozen=True)
class VoiceRecipe:
    step_count: int = 1000
    batch_size: int = 64
    segment_density: float = 4.5
    """Segments in each class, over the square root of the speaker's seconds of speech."""
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    equalizer_std: float = 0.5
    noise_probability: float = 0.5
    seed: int = 0


def create_segments(speakers: Sequence[np.ndarray], density: float) -> tuple[Tensor, Tensor]:
    """(segments, frames, 80) mel power of perturbed speech, and each segment's class."""
    segments, labels = [], []
    for speaker_index, audio in enumerate(map(torch.as_tensor, speakers)):
        # Speakers with a few seconds of speech would be memorized if drawn as often as others.
        count = round(density * (len(audio) / SAMPLE_RATE) ** 0.5)
        for factor_index, factor in enumerate(SPEAKER_FACTORS):
            starts = ((torch.arange(count) + torch.rand(1)) * len(audio) / count).long()
            crops = audio[(starts[:, None] + torch.arange(_SEGMENT_LENGTH)) % len(audio)]
            segments.append(perturb_speech(crops, torch.full((count,), float(factor))).bfloat16())
            labels += [speaker_index * len(SPEAKER_FACTORS) + factor_index] * count
    return torch.cat(segments), torch.tensor(labels)


def _mask_bands(features: Tensor) -> Tensor:
    """SpecAugment's frequency mask."""
    count, band_count, _ = features.shape
    distance = torch.arange(band_count)[:, None] - band_count * torch.rand(count, 1, 1)
    is_masked = distance.abs() < 8 * torch.rand(count, 1, 1) - 3
    return torch.where(is_masked, features.mean((1, 2), keepdim=True), features)


def _sample_features(segments: Tensor, rows: Tensor, recipe: VoiceRecipe) -> Tensor:
    """A random crop of each row of `segments`, at a random tempo, through a random channel."""
    tempo = 0.8 + 0.45 * torch.rand(len(rows), 1)
    starts = (segments.shape[1] - _CROP_FRAME_COUNT * tempo) * torch.rand(len(rows), 1)
    frames = (starts + torch.arange(_CROP_FRAME_COUNT) * tempo).long()
    power = segments[rows[:, None], frames].float()
    banks = apply_channel(power, recipe.equalizer_std, recipe.noise_probability)
    return _mask_bands(normalize_level(banks))


def train_network(segments: Tensor, labels: Tensor, recipe: VoiceRecipe) -> SpeakerNetwork:
    torch.manual_seed(recipe.seed)
    network = SpeakerNetwork()
    network.layers[:3].to(memory_format=torch.channels_last)
    head = nn.Sequential(
        nn.Linear(HIDDEN_SIZE, _OUTPUT_SIZE, bias=False), nn.BatchNorm1d(_OUTPUT_SIZE)
    )
    centers = nn.Parameter(0.02 * torch.randn(int(labels.max()) + 1, _OUTPUT_SIZE))
    parameters = [*network.parameters(), *head.parameters(), centers]
    optimizer = torch.optim.AdamW(parameters, weight_decay=recipe.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, recipe.learning_rate, total_steps=recipe.step_count, pct_start=0.1
    )
    for step in range(recipe.step_count):
        rows = torch.randint(len(labels), (recipe.batch_size,))
        embeddings = head(network(_sample_features(segments, rows, recipe)).mean(dim=2))
        margin = _MARGIN * min(1, 2 * step / recipe.step_count)
        cosines = normalize(embeddings) @ normalize(centers).T
        logits = _LOGIT_SCALE * (cosines - margin * one_hot(labels[rows], len(centers)))
        loss = cross_entropy(logits, labels[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if (step + 1) % 250 == 0:
            print(f"voice step {step + 1}/{recipe.step_count}: loss {loss.item():.2f}", flush=True)
    return network.eval()
