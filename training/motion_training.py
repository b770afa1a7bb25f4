"""Train the motion cue, and set its threshold on held-out speakers."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from talkproof.evaluation.metrics import compute_eer_threshold
from talkproof.face.stabilization import stabilize_faces
from talkproof.models.runtime import OnnxModel
from talkproof.pad.motion import MAX_CROPS, MotionModel
from talkproof.types import FloatArray, IntArray
from training.corpus import Corpus, create_rng
from training.layers import create_autocast, export_onnx, train_network
from training.motion_data import (
    BONA_FIDE,
    EXCERPT_COUNTS,
    FINE_TUNING_EXCERPT_COUNTS,
    Example,
    load_examples,
)
from training.motion_network import MotionNetwork
from training.onnx_import import load_weights, unfold_batch_norms

_BATCH_SIZE, _CROPS_PER_EXAMPLE, _WINDOW_CROPS = 16, 8, 12


@dataclass(frozen=True)
class Recipe:
    excerpt_counts: dict[int, int]
    step_count: int
    learning_rate: float
    initial_model: Path | None = None

    @classmethod
    def create(cls, initial_directory: Path | None) -> "Recipe":
        if initial_directory is None:
            return cls(EXCERPT_COUNTS, 4500, 3e-3)
        return cls(FINE_TUNING_EXCERPT_COUNTS, 400, 4e-4, initial_directory / "motion.onnx")


def train_model(
    corpus: Corpus, recipe: Recipe, held_out_fold: int | None, held_out_kinds: tuple[str, ...] = ()
) -> bytes:
    """Return an ONNX model that is trained without that fold's speakers and those forgeries."""
    folds = corpus.assign_folds()

    def train() -> bytes:
        examples = load_examples(corpus, recipe.excerpt_counts)
        examples = [e for e in examples if folds[e.speaker] != held_out_fold]
        return _fit_network([e for e in examples if e.kind not in held_out_kinds], recipe)

    key = f"motion-networks/{held_out_fold}-{'-'.join(held_out_kinds)}-{recipe.step_count}"
    return corpus.get_or_compute(key, train)


def _fit_network(examples: list[Example], recipe: Recipe) -> bytes:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng, network = create_rng("motion batches"), MotionNetwork()
    examples = [e for e in examples if len(e.faces.frame_indices) >= _CROPS_PER_EXAMPLE]
    labels = np.array([example.kind == BONA_FIDE for example in examples])
    probabilities = np.where(labels, 0.5 / labels.sum(), 0.5 / (~labels).sum())

    @cache
    def stabilize_window(index: int, start: int) -> FloatArray:
        faces, rows = examples[index].faces, slice(start, start + _WINDOW_CROPS)
        return stabilize_faces(faces.images[rows], faces.points[rows]).astype(np.float16)

    def sample_crops(index: int) -> FloatArray:
        last_start = max(0, len(examples[index].faces.frame_indices) - _WINDOW_CROPS)
        crops = stabilize_window(index, rng.choice([0, last_start]))
        return crops[np.sort(rng.choice(len(crops), _CROPS_PER_EXAMPLE, replace=False))]

    def sample_batch(size: int) -> tuple[IntArray, Tensor]:
        indices = rng.choice(len(examples), size, p=probabilities)
        crops = np.stack([sample_crops(index) for index in indices])
        return indices, _augment_faces(torch.from_numpy(crops).float())

    def compute_loss() -> Tensor:
        indices, faces = sample_batch(_BATCH_SIZE)
        with create_autocast(faces.device):
            log_odds = network(faces)
        smoothed_labels = torch.from_numpy(labels[indices]) * 0.996 + 0.002
        return functional.binary_cross_entropy_with_logits(log_odds, smoothed_labels)

    if recipe.initial_model:
        load_weights([network], recipe.initial_model)
        unfold_batch_norms(network, sample_batch(8 * _BATCH_SIZE)[1])
    train_network(network, compute_loss, recipe.step_count, recipe.learning_rate)
    return export_onnx(network, "faces", torch.rand(1, MAX_CROPS, 80, 64))


def _augment_faces(faces: Tensor) -> Tensor:
    count = len(faces)
    pose = torch.eye(2, 3) + 0.04 * torch.randn(count, 2, 3)
    pose[:, 0, 2] += 0.3 * torch.randn(count) * (torch.rand(count) < 0.3)  # simulates yaw
    pose[:, :, 0] *= torch.randn(count, 1).sign()
    grid = functional.affine_grid(pose, faces.shape, align_corners=False)
    faces = functional.grid_sample(faces, grid, "nearest", align_corners=False)
    mean_face = faces.mean(1, keepdim=True)
    # Vary the motion amplitude and the appearance, since neither determines the label.
    log_gain = 0.4 * torch.randn(count, 1, 5, 3) + 0.35 * torch.randn(count, 1, 1, 1) - 0.35
    gain = functional.interpolate(log_gain, faces.shape[2:], mode="bilinear").exp()
    motion = (faces - mean_face) * gain
    # Suppress blinks in some clips, and keep the small eye movements.
    has_no_blinks = torch.rand(count) < 0.4
    eyes = faces[has_no_blinks, :, 8:36]
    eye_motion = eyes - eyes.median(1, keepdim=True).values
    distance = eye_motion.abs().mean((2, 3), keepdim=True)
    attenuation = (distance.median(1, keepdim=True).values / (distance + 1e-6)).clamp(max=1) ** 2
    motion[has_no_blinks, :, 8:36] = eye_motion * attenuation
    faces = mean_face + (mean_face.roll(1, 0) - mean_face) * torch.rand(count, 1, 1, 1) ** 2
    faces = faces * (0.3 * torch.randn(count, 1, 1, 1)).exp() + motion
    faces += 0.06 * torch.rand(count, 1, 1, 1) ** 3 * torch.randn(faces.shape[1:]) * (faces != 0)
    # Mask the mouth in some clips, so that the network also uses the rest of the face.
    faces[torch.rand(count) < 0.25, :, 44:72, 10:54] = 0
    return faces


def score_examples(model_content: bytes, examples: list[Example]) -> FloatArray:
    model = MotionModel(OnnxModel(model_content), threshold=0)
    return np.array(
        [model.compute_log_odds(e.faces, 0, int(e.faces.frame_indices[-1])) for e in examples]
    )


def compute_threshold(examples: list[Example], scores: FloatArray) -> float:
    """Return the EER threshold, after resampling to the same example count for each speaker."""
    rng, speakers = create_rng("balance"), np.array([example.speaker for example in examples])
    rows = np.concatenate(
        [rng.choice(np.flatnonzero(speakers == speaker), 1000) for speaker in np.unique(speakers)]
    )
    labels = np.array([example.kind == BONA_FIDE for example in examples])[rows]
    return round(compute_eer_threshold(scores[rows][~labels], scores[rows][labels]), 1)


def format_report(examples: list[Example], scores: FloatArray, threshold: float) -> str:
    """Return a Markdown table of the rejections for each kind of example."""
    lines = ["| Kind | Rejected, fixed | Rejected, hand-held |", "| --- | --- | --- |"]
    for kind in sorted({example.kind for example in examples}):
        groups = (
            scores[[e.kind == kind and e.is_hand_held == is_hand_held for e in examples]]
            for is_hand_held in (False, True)
        )
        cells = (f"{(group < threshold).sum()}/{len(group)}" for group in groups)
        lines.append(f"| {kind} | {' | '.join(cells)} |")
    return "\n".join(lines)
