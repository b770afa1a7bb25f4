"""Draw augmented excerpts of video and audio, on the default device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from talkproof.audio.features import HOPS_PER_FRAME
from training.sampling import sample_mask, sample_uniform
from training.sync_audio_augmentation import augment_spectra
from training.sync_dataset import SyncDataset
from training.sync_video_augmentation import augment_mouths

BATCH_SIZE, EXCERPT_FRAMES = 12, 40


@dataclass(frozen=True)
class Batch:
    mouths: Tensor
    mel: Tensor
    """The true audio of each excerpt, and then any hard negatives in the same order."""
    loss_weights: Tensor
    phones: Tensor


@dataclass(frozen=True)
class BatchSampler:
    dataset: SyncDataset
    frame_weights: Tensor
    zoom: float
    with_hard_negatives: bool

    def sample_batch(self) -> Batch:
        data, (clips, video_times) = self.dataset, self._sample_times()
        times = video_times + data.offsets[clips] + 0.1 * torch.randn(BATCH_SIZE, 1)
        mel = self._interpolate(data.mel, clips, times)
        if self.with_hard_negatives:
            mel = torch.cat([mel, self._sample_hard_negatives(clips, times)])
        video_times, times = video_times[:, ::HOPS_PER_FRAME], times[:, ::HOPS_PER_FRAME]
        weights = self._interpolate(data.near_speech, clips, times)
        weights *= self._interpolate(data.visible, clips, video_times)
        times = times.clamp(min=0).minimum(data.frame_counts[clips] - 1)
        hops = HOPS_PER_FRAME * data.starts[clips] + (HOPS_PER_FRAME * times).round().long()
        return Batch(
            augment_mouths(self._interpolate(data.mouths, clips, video_times), self.zoom),
            augment_spectra(mel),
            weights / weights.sum(1, keepdim=True).clamp(min=1),
            data.phones[hops],
        )

    def _sample_times(self) -> tuple[Tensor, Tensor]:
        """Return (clips, 1) clip indices, and the (clips, hops) video time of each hop."""
        centers = torch.multinomial(self.frame_weights, BATCH_SIZE, replacement=True)[:, None]
        clips = self.dataset.clip_indices[centers]
        last_frames = self.dataset.frame_counts[clips] - 1
        # A change of tempo blends neighboring frames, so some excerpts stay on whole frames.
        is_native = sample_mask(0.3, BATCH_SIZE, 1)
        tempos = torch.where(is_native, 1, sample_uniform(-0.25, 0.25, BATCH_SIZE, 1).exp())
        lengths = (tempos * EXCERPT_FRAMES).minimum(last_frames)
        centers = centers - self.dataset.starts[clips] + sample_uniform(-6, 6, BATCH_SIZE, 1)
        starts = (centers - lengths / 2).clamp(min=0).minimum(last_frames - lengths)
        starts = torch.where(is_native, starts.floor(), starts)
        hop_count = HOPS_PER_FRAME * EXCERPT_FRAMES
        return clips, starts + lengths * torch.arange(hop_count) / hop_count

    def _sample_hard_negatives(self, clips: Tensor, times: Tensor) -> Tensor:
        """Return the other take aligned at its ends, or else the true audio warped in time."""
        others = self.dataset.other_take_indices[clips]
        start, stop = self.dataset.speech_spans[clips].unbind(-1)
        other_start, other_stop = self.dataset.speech_spans[others].unbind(-1)
        aligned = other_start.lerp(other_stop, (times - start) / (stop - start))
        cycles = times / sample_uniform(18, 45, BATCH_SIZE, 1) + torch.rand(BATCH_SIZE, 1)
        warped = times + sample_uniform(1, 2.5, BATCH_SIZE, 1) * torch.sin(2 * torch.pi * cycles)
        times = torch.where(others == clips, warped, aligned)
        return self._interpolate(self.dataset.mel, others, times)

    def _interpolate(self, rows: Tensor, clips: Tensor, times: Tensor) -> Tensor:
        """Sample per-frame or per-hop `rows` at `times`, in frames from each clip's start."""
        rate = len(rows) // len(self.dataset.mouths)
        last_positions = rate * self.dataset.frame_counts[clips] - 1.001
        positions = (rate * times).clamp(min=0).minimum(last_positions)
        indices = rate * self.dataset.starts[clips] + positions.long()
        fractions = positions.frac().view(*positions.shape, *[1] * (rows.ndim - 1))
        return rows[indices].float().lerp(rows[indices + 1].float(), fractions)
