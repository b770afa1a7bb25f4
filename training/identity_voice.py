"""Builds the voice matchers, and sets their thresholds on the validation speakers."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from talkproof.identity.matcher import Matcher, l2_normalize
from talkproof.identity.speaker_embedding import SpeakerEmbeddingMatcher
from talkproof.models.runtime import OnnxModel
from talkproof.types import FloatArray, IntArray
from training.corpus import Corpus, create_rng
from training.degrade import simulate_room
from training.identity_gmm_ubm import fit_gmm_ubm_matcher
from training.identity_validation import calibrate_matcher, score_trials, serialize_matcher
from training.identity_voice_augment import MEL_BANDS, apply_channel
from training.identity_voice_data import (
    VALIDATION_SPEAKERS,
    SpeakerSpeech,
    concatenate_training_speech,
    create_voice_sample,
    load_speech,
)
from training.identity_voice_network import SpeakerNetwork, normalize_level
from training.identity_voice_training import VoiceRecipe, create_segments, train_network
from training.layers import export_onnx

_EMBEDDING_SIZE = 384
_WCCN_REGULARIZATION, _TRAIT_RANK = 0.2, 20
_BACKEND_STRIDE, _COHORT_SIZE = 3, 1300
_TARGET_FMR = 0.01


class FrameEmbedder(nn.Module):
    """The exported model, from (batch, hops, 80) filter banks to (batch, hops / 4, size)."""

    def __init__(self, network: SpeakerNetwork, mean: FloatArray, projection: FloatArray) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("projection", torch.tensor(projection, dtype=torch.float32))

    def forward(self, banks: Tensor) -> Tensor:
        return (self.network(normalize_level(banks)).transpose(1, 2) - self.mean) @ self.projection


def fit_projection(vectors: FloatArray, labels: IntArray) -> FloatArray:
    """Fit within-class covariance normalization (WCCN) to centered `vectors`.

    It is applied to the hidden layer, since the training head keeps only what separates the few
    training speakers.
    """
    classes, indices = np.unique(labels, return_inverse=True)
    centers = np.array([vectors[labels == label].mean(axis=0) for label in classes])
    variances, axes = np.linalg.eigh(np.cov(vectors - centers[indices], rowvar=False))
    whitening = axes / np.sqrt(variances + _WCCN_REGULARIZATION * variances.mean())
    variances, axes = np.linalg.eigh(np.cov(vectors @ whitening, rowvar=False))
    variances, axes = variances[-_EMBEDDING_SIZE:], axes[:, -_EMBEDDING_SIZE:]
    # The largest differences between speakers, such as sex, are shared by many impostors.
    return whitening @ axes * np.minimum(1, variances[-_TRAIT_RANK] / variances) ** 0.25


@torch.no_grad()
def fit_backend(
    network: SpeakerNetwork, segments: Tensor, labels: Tensor, recipe: VoiceRecipe
) -> tuple[bytes, FloatArray]:
    """Return the ONNX model, and the cohort for score normalization."""
    torch.manual_seed(recipe.seed)
    pooled = []
    for power in segments[::_BACKEND_STRIDE].split(recipe.batch_size):
        banks = apply_channel(power.float(), recipe.equalizer_std, recipe.noise_probability)
        pooled.append(network(normalize_level(banks)).mean(dim=2).numpy())
    vectors = np.concatenate(pooled)
    mean = vectors.mean(axis=0)
    projection = fit_projection(vectors - mean, labels[::_BACKEND_STRIDE].numpy())
    model = FrameEmbedder(network, mean, projection)
    cohort = l2_normalize((vectors[:: max(1, len(vectors) // _COHORT_SIZE)] - mean) @ projection)
    return export_onnx(model, "banks", torch.zeros(1, 200, MEL_BANDS)), cohort


def _validate_matcher(matcher: Matcher, speech: SpeakerSpeech) -> Matcher:
    """Enroll three clips of one speaking style, and probe with single clips of both."""
    rng = create_rng("validation rooms")
    features = {
        speaker: [
            [matcher.describe(create_voice_sample(a)) for a in (clip, simulate_room(clip, rng))]
            for clip in speech[speaker]
        ]
        for speaker in VALIDATION_SPEAKERS
    }
    return calibrate_matcher(matcher, score_trials(matcher, features, 3), _TARGET_FMR)


def train_voice_matchers(corpus: Corpus, output_directory: Path) -> None:
    speech, recipe = load_speech(corpus), VoiceRecipe()
    if missing := [speaker for speaker in VALIDATION_SPEAKERS if speaker not in speech]:
        raise ValueError(f"The train split of {corpus.manifest_path} lacks speakers {missing}.")
    speakers = concatenate_training_speech(speech)
    torch.manual_seed(recipe.seed)
    torch.set_flush_denormal(True)  # denormal activations slow CPU training down
    segments, labels = corpus.get_or_compute(
        "voice-segments", lambda: create_segments(speakers, recipe.segment_density)
    )
    network = corpus.get_or_compute(
        "voice-network", lambda: train_network(segments, labels, recipe)
    )
    model, cohort = fit_backend(network, segments, labels, recipe)
    (output_directory / "voice.onnx").write_bytes(model)
    for stem, matcher in (
        ("voice", SpeakerEmbeddingMatcher("", 0, 1, OnnxModel(model), cohort)),
        ("voice_gmm_ubm", fit_gmm_ubm_matcher(speakers)),
    ):
        content = serialize_matcher(_validate_matcher(matcher, speech))
        (output_directory / f"{stem}.npz").write_bytes(content)
