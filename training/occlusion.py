"""Trains the mouth occlusion detector on mouth crops with and without a synthetic occluder."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from talkproof.evaluation.manifest import group_by_speaker
from talkproof.face.mesh import MOUTH_PX
from talkproof.pipeline.preprocessing import preprocess_recording
from talkproof.types import FloatArray, ImageArray
from training.corpus import Corpus, create_rng, require_longest_track
from training.layers import create_conv_block, export_onnx, train_network

_STEP_COUNT, _BATCH_SIZE = 1500, 48
_SIZE = (MOUTH_PX, MOUTH_PX)


class OcclusionNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.AvgPool2d(2),
            create_conv_block(1, 12, stride=2),
            create_conv_block(12, 24, stride=2),
            create_conv_block(24, 32, stride=2),
            nn.Flatten(),
            nn.Dropout(0.3),
            nn.Linear(32 * 16, 1),
        )

    def forward(self, mouths: Tensor) -> Tensor:
        """Map (clips, frames, 64, 64) gray levels to the log-odds that each mouth is covered."""
        images = mouths.flatten(0, 1)[:, None]
        images = images - images.mean((2, 3), keepdim=True)
        return self.layers(images / (images.square().mean((2, 3), keepdim=True).sqrt() + 2))[:, 0]


def train_occlusion(corpus: Corpus, output_directory: Path) -> None:
    """Train on two clips of each speaker, drawing speakers with equal probability."""
    speakers = corpus.get_or_compute("occlusion", lambda: _extract_crops(corpus))
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng, network = create_rng("occlusion"), OcclusionNetwork()

    def draw_crop(kind: int) -> FloatArray:
        crops = speakers[rng.integers(len(speakers))][kind]
        return _augment_crop(crops[rng.integers(len(crops))], rng)

    def compute_loss() -> Tensor:
        labels, images = rng.random(_BATCH_SIZE) < 0.4, []
        for is_covered in labels:
            # An object beside the lips, such as a beard or a hand on the chin, is no occlusion.
            distance = 8 * rng.random() if is_covered else rng.choice([rng.uniform(38, 50), 200])
            images.append(_add_occluder(draw_crop(0), draw_crop(1), distance, rng))
        logits = network(torch.from_numpy(np.stack(images))[None])
        return functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(labels).float())

    train_network(network, compute_loss, _STEP_COUNT, 4e-3)
    model = export_onnx(network, "mouths", torch.rand(1, 8, *_SIZE))
    (output_directory / "occlusion.onnx").write_bytes(model)


def _extract_crops(corpus: Corpus) -> list[tuple[ImageArray, ImageArray]]:
    """Return each speaker's mouth crops, and forehead and cheek patches to use as skin textures."""
    speakers = []
    for clips in group_by_speaker(corpus.read_clips()).values():
        tracks = [require_longest_track(preprocess_recording(c.path), c.path) for c in clips[:2]]
        faces = np.concatenate([track.faces.images[::4] for track in tracks])
        patches = [*faces[:, 8:28, 34:62], *faces[:, 44:64, 22:40], *faces[:, :30, :30]]
        mouths = np.concatenate([track.mouths[::3] for track in tracks])
        speakers.append((mouths, np.array([cv2.resize(patch, _SIZE) for patch in patches])))
    return speakers


def _augment_crop(crop: ImageArray, rng: np.random.Generator) -> FloatArray:
    center = (MOUTH_PX / 2, MOUTH_PX / 2)
    matrix = cv2.getRotationMatrix2D(center, rng.normal(0, 6), rng.uniform(0.85, 1.25))
    matrix[:, 2] += rng.normal(0, 2, 2)
    image = cv2.warpAffine(crop, matrix, _SIZE, borderMode=cv2.BORDER_REFLECT).astype(np.float32)
    image = cv2.GaussianBlur(image[:, :: rng.choice([1, -1])], (0, 0), rng.uniform(0.1, 1.6))
    lighting = cv2.resize(rng.lognormal(-0.15, 0.25, (3, 3)).astype(np.float32), _SIZE)
    return (255 * (image / 255) ** float(rng.lognormal(0, 0.35)) * lighting).clip(0, 255)


def _add_occluder(
    image: FloatArray, skin: FloatArray, distance_px: float, rng: np.random.Generator
) -> FloatArray:
    """Draw a flat, textured or skin-like shape whose center is `distance_px` from the lips."""
    direction = rng.uniform(0, 2 * np.pi)
    center = MOUTH_PX / 2 + distance_px * np.array([np.cos(direction), np.sin(direction)])
    size = rng.uniform([32, 26], [90, 80]) if distance_px < 20 else rng.uniform(20, 44, 2)
    box, mask = (center.tolist(), size.tolist(), rng.normal(0, 20)), np.zeros(_SIZE, np.float32)
    if rng.random() < 0.5:
        cv2.ellipse(mask, box, 1, -1)
    else:
        cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), 1)
    mask = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.4, 2))
    noise = rng.normal(0, rng.uniform(0, 30), rng.choice([2, 4, 12, 40], 2)).astype(np.float32)
    level = float(rng.uniform(5, 240))
    texture = [np.full(_SIZE, level, np.float32), level + cv2.resize(noise, _SIZE), skin]
    return (image + mask * (texture[rng.integers(3)] - image)).clip(0, 255)
