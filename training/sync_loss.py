"""The contrastive, hard-negative and phonetic losses of the synchrony encoders."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.sync_batches import Batch
from training.sync_dataset import PHONE_CLASS_COUNT, UNKNOWN_PHONE
from training.sync_network import EMBEDDING_SIZE

_HARD_NEGATIVE_WEIGHT, _PHONE_WEIGHT = 0.5, 0.2
_AUDIO_SCALE = 8  # about the norm of a video embedding


class SyncLoss(nn.Module):
    """Holds the phone classifiers, which are discarded after training."""

    def __init__(self) -> None:
        super().__init__()
        self.video_classifier = nn.Linear(EMBEDDING_SIZE, PHONE_CLASS_COUNT)
        self.audio_classifier = nn.Linear(EMBEDDING_SIZE, PHONE_CLASS_COUNT)

    def forward(self, batch: Batch, video: Tensor, audio: Tensor) -> Tensor:
        audio, negatives = audio[: len(video)], audio[len(video) :]
        likelihoods = _compute_log_likelihoods(video, audio).diagonal(0, 1, 2)
        positive = (likelihoods * batch.loss_weights).sum(1)
        loss = -positive.mean()
        if len(negatives):
            likelihoods = _compute_log_likelihoods(video, negatives)
            by_offset = [likelihoods.roll(shift, 2).diagonal(0, 1, 2) for shift in range(-2, 3)]
            margin = positive - (torch.stack(by_offset) * batch.loss_weights).sum(2).amax(0)
            loss = loss + _HARD_NEGATIVE_WEIGHT * functional.softplus(2 * (1 - margin)).mean()
        for logits in (self.video_classifier(video), self.audio_classifier(_AUDIO_SCALE * audio)):
            loss = loss + _PHONE_WEIGHT * _compute_phone_loss(logits, batch.phones)
        return loss


def _compute_log_likelihoods(video: Tensor, audio: Tensor) -> Tensor:
    """Symmetric InfoNCE. Negatives come from the same excerpt, so identity is uninformative."""
    similarity = video @ audio.transpose(1, 2)
    return (similarity.log_softmax(1) + similarity.log_softmax(2)) / 2


def _compute_phone_loss(logits: Tensor, phones: Tensor) -> Tensor:
    total = functional.cross_entropy(
        logits.mT, phones, ignore_index=UNKNOWN_PHONE, reduction="sum", label_smoothing=0.1
    )
    return total / (phones != UNKNOWN_PHONE).sum().clamp(min=1)
