"""Train the encoders contrastively, to distinguish each frame of speech from nearby frames."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from talkproof.media.timeline import FRAME_DURATION_MS
from talkproof.models.runtime import OnnxModel
from talkproof.pad.sync.agreement import OFFSETS_MS, create_offset_mask
from talkproof.pad.sync.learned import SyncEncoders
from talkproof.pad.sync.measure import DEFAULT_OFFSET_RANGE, ShiftCurve
from training.corpus import Corpus
from training.layers import create_autocast, train_network
from training.onnx_import import unfold_batch_norms
from training.sync_batches import BatchSampler
from training.sync_data import (
    STUDIO,
    SYNTHETIC,
    WILD,
    TrackedClip,
    load_tracked_clips,
    select_held_out_speakers,
)
from training.sync_dataset import compute_frame_weights, create_dataset, read_phone_timings
from training.sync_loss import SyncLoss
from training.sync_network import EncoderPair
from training.sync_onnx import export_ensemble, load_ensemble


@dataclass(frozen=True)
class Recipe:
    step_count: int
    zoom: float
    with_hard_negatives: bool = False
    seed: int = 0


ENSEMBLE_RECIPES = [
    Recipe(2000, zoom=1.0),
    Recipe(1500, zoom=1.2, with_hard_negatives=True, seed=1),
    Recipe(1500, zoom=1.1, seed=2),
]
_PILOT_RECIPE = Recipe(1000, zoom=1.0)
_SOURCE_SHARES = {STUDIO: 0.6, WILD: 0.25, SYNTHETIC: 0.15}
_STEP_FACTOR_FROM_SCRATCH = 6
_MIN_SYNTHETIC_LOG_RATIO = 0.8  # some generators follow the audio poorly


def train_ensemble(corpus: Corpus, initial_directory: Path | None) -> tuple[bytes, bytes]:
    """Return the ONNX models, trained from those in `initial_directory` or from scratch."""
    torch.manual_seed(0)
    clips = load_tracked_clips(corpus, "train")
    held_out = select_held_out_speakers(clips)
    clips = [tracked for tracked in clips if tracked.clip.speaker not in held_out]
    members = [EncoderPair(recipe.zoom) for recipe in ENSEMBLE_RECIPES]
    if initial_directory:
        load_ensemble(members, initial_directory)
    pilot = members[0] if initial_directory else _train_pilot(corpus, clips)
    clips, offsets = _align_clips(clips, pilot)
    for member, recipe in zip(members, ENSEMBLE_RECIPES, strict=True):
        if not initial_directory:
            recipe = replace(recipe, step_count=_STEP_FACTOR_FROM_SCRATCH * recipe.step_count)
        fit_encoders(member, recipe, corpus, clips, offsets, is_pretrained=bool(initial_directory))
    return export_ensemble(members)


def fit_encoders(
    encoders: EncoderPair,
    recipe: Recipe,
    corpus: Corpus,
    clips: list[TrackedClip],
    offsets: list[float],
    *,
    is_pretrained: bool,
) -> None:
    """Train `encoders` in place, on a GPU if there is one. `offsets` are in frames."""
    torch.manual_seed(recipe.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    dataset = create_dataset(clips, offsets, read_phone_timings(corpus.manifest_path), device)
    with device:
        weights = compute_frame_weights(dataset, clips, _SOURCE_SHARES)
    sampler = BatchSampler(dataset, weights, recipe.zoom, recipe.with_hard_negatives)
    loss = SyncLoss()
    network = nn.ModuleList([encoders, loss]).to(device)

    def compute_loss() -> Tensor:
        with device:
            batch = sampler.sample_batch()
        with create_autocast(device):
            video, audio = encoders(batch.mouths, batch.mel)
        return loss(batch, video, audio)

    if is_pretrained:
        with device:
            batches = [sampler.sample_batch() for _ in range(5)]
        mouths, mel = torch.cat([b.mouths for b in batches]), torch.cat([b.mel for b in batches])
        unfold_batch_norms(encoders, mouths, mel)
    train_network(network, compute_loss, recipe.step_count, learning_rate=2e-3, linear_decay=True)
    network.cpu()


def _train_pilot(corpus: Corpus, clips: list[TrackedClip]) -> EncoderPair:
    """Train on GRID alone, whose audio is within one frame of the video."""
    pilot, clips = EncoderPair(_PILOT_RECIPE.zoom), [c for c in clips if _is_grid(c)]
    fit_encoders(pilot, _PILOT_RECIPE, corpus, clips, [0.0] * len(clips), is_pretrained=False)
    return pilot


def _align_clips(
    clips: list[TrackedClip], pilot: EncoderPair
) -> tuple[list[TrackedClip], list[float]]:
    """Return the usable clips and their offsets in frames, relative to the median of GRID."""
    encoders = SyncEncoders(*map(OnnxModel, export_ensemble([pilot])))
    mask, usable, offsets_ms = create_offset_mask(DEFAULT_OFFSET_RANGE), [], []
    for tracked in clips:
        values = encoders.compute_agreement(tracked.track, tracked.speech).log_ratios.mean(0)[mask]
        if tracked.source != SYNTHETIC or values.max() > _MIN_SYNTHETIC_LOG_RATIO:
            usable.append(tracked)
            offsets_ms.append(
                ShiftCurve(OFFSETS_MS[mask], values, DEFAULT_OFFSET_RANGE).find_peak_ms()
            )
    bias_ms = np.median([ms for c, ms in zip(usable, offsets_ms, strict=True) if _is_grid(c)] or 0)
    return usable, [(offset_ms - bias_ms) / FRAME_DURATION_MS for offset_ms in offsets_ms]


def _is_grid(tracked: TrackedClip) -> bool:
    return tracked.clip.speaker.startswith("grid")
