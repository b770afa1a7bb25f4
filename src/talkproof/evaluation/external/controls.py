"""Shortcut controls: detectors that see nothing of the face or the voice.

If one of them beats chance, the manifest's classes differ in how they were recorded or stored.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from talkproof.audio.vad import detect_speech
from talkproof.evaluation.cache import Arrays, Cache
from talkproof.evaluation.external.manifest import LabelledClip
from talkproof.evaluation.metrics import compute_eer
from talkproof.exceptions import AcquisitionError
from talkproof.media.recording import open_recording
from talkproof.types import BoolArray, FloatArray, ImageArray

CONTROLS = ("background", "leading silence", "bandwidth")
_FRAME_COUNT, _SIDE_PX, _CORNER_PX = 8, 288, 36
_HIGH_BANDS = slice(-4, None)  # above about 6 kHz
_MIN_CLASS_SIZE = 2


def load_control_features(cache: Cache, path: Path) -> Arrays:
    """Return the features of each control that `path` has material for."""

    def extract_features() -> dict[str, ArrayLike]:
        features: dict[str, ArrayLike] = {}
        with suppress(AcquisitionError), open_recording(path, require_video=False) as recording:
            features |= _describe_audio(recording.audio)
        with suppress(AcquisitionError), open_recording(path) as recording:
            frames = islice(recording.decode_frames(), _FRAME_COUNT)
            if len(images := [frame.to_rgb(_SIDE_PX) for frame in frames]) > 1:
                features["background"] = _describe_corners(np.array(images))
        return features

    return dict(cache.get_or_compute(("controls", path), extract_features))


def compute_control_eers(
    features: Mapping[LabelledClip, Arrays], test_clips: Sequence[LabelledClip]
) -> dict[str, float]:
    """Score each source of `test_clips` with a detector that is fitted on all other sources."""
    eers, test_set = {}, set(test_clips)
    for control in CONTROLS:
        clips = [clip for clip, arrays in features.items() if control in arrays]
        values = np.array([features[clip][control] for clip in clips])
        is_genuine = np.array([clip.is_genuine for clip in clips], bool)
        is_tested = np.array([clip in test_set for clip in clips], bool)
        sources, scores = np.array([clip.source for clip in clips]), np.full(len(clips), np.nan)
        for source in set(sources[is_tested]):
            held_out = sources == source
            if np.bincount(is_genuine[~held_out], minlength=2).min() >= _MIN_CLASS_SIZE:
                weights, center = _fit_discriminant(values[~held_out], is_genuine[~held_out])
                scores[held_out] = (values[held_out] - center) @ weights
        is_scored = is_tested & ~np.isnan(scores)
        attacks, genuine = scores[is_scored & ~is_genuine], scores[is_scored & is_genuine]
        if len(attacks) and len(genuine):
            eers[control] = compute_eer(attacks, genuine)
    return eers


def _fit_discriminant(values: FloatArray, is_genuine: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Fit Fisher's discriminant with equal priors, and the covariance shrunk to its diagonal."""
    genuine, attacks = values[is_genuine], values[~is_genuine]
    covariance = np.cov(genuine.T) + np.cov(attacks.T)
    covariance += np.diag(0.2 * np.diag(covariance) + 1e-6)
    means = genuine.mean(axis=0), attacks.mean(axis=0)
    return np.linalg.solve(covariance, means[0] - means[1]), (means[0] + means[1]) / 2


def _describe_audio(audio: FloatArray) -> dict[str, ArrayLike]:
    if not (speech := detect_speech(audio)).active.any():
        return {}
    onset = int(speech.active.argmax())
    level_db = speech.energy_db[: max(1, onset)].mean() - speech.energy_db[speech.active].mean()
    spectrum = speech.mel_power.mean(axis=0) + 1e-12
    return {
        "leading silence": [np.log1p(onset), level_db],
        "bandwidth": np.log(spectrum[_HIGH_BANDS] / spectrum.sum()),
    }


def _describe_corners(images: ImageArray) -> FloatArray:
    """Return the color, contrast, sharpness and flicker of the two upper corners."""
    rows = images[:, :_CORNER_PX].astype(np.float32)
    corners = np.concatenate([rows[:, :, :_CORNER_PX], rows[:, :, -_CORNER_PX:]])
    gray = corners.mean(axis=3)
    flicker = np.diff(gray.reshape(2, len(images), -1), axis=1)
    textures = gray.std(axis=(1, 2)), [cv2.Laplacian(image, -1) for image in gray], flicker
    log_levels = [np.log(np.abs(values).mean() + 0.01) for values in textures]
    return np.concatenate([corners.mean(axis=(0, 1, 2)), log_levels])
