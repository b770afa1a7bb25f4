"""The synchrony methods that Abboud et al. survey in section 4, as combinations of components."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from io import BytesIO

import numpy as np

from talkproof.baselines import sync_features as features
from talkproof.baselines import sync_measures as measures
from talkproof.baselines.lip_tracker import extract_aam_geometry
from talkproof.baselines.sync_features import normalize_feature
from talkproof.baselines.sync_models import FaceSync, Hmm, JointGmm, JointIca, TrainedStatistic
from talkproof.models.runtime import read_bundled_file
from talkproof.pad.sync import eveno
from talkproof.pad.sync.eveno import ShiftMeasure, compute_liveness_score
from talkproof.pad.sync.subspaces import compute_correlation, fit_cancor, fit_coia
from talkproof.types import FloatArray

MODEL_FILE = "lab_synchrony.npz"
ModelArrays = Mapping[str, FloatArray]
"""The keys are "eigenlips", and "<method>.<field>" for each trained statistic."""


@dataclass(frozen=True)
class MethodSpec:
    audio_feature: eveno.AudioFeature
    visual_feature: eveno.VisualFeature
    statistic: eveno.Statistic | type[TrainedStatistic]
    score_curve: eveno.CurveScore = measures.compute_peak_margin


def create_method_specs(eigenlip_axes: FloatArray) -> dict[str, MethodSpec]:
    """Return the methods by name. After adding one, retrain to set its threshold."""
    energy, mfcc, lsf = map(
        normalize_feature, (features.extract_energy, features.extract_mfcc, features.extract_lsf)
    )
    periodogram = normalize_feature(features.extract_periodogram)
    pixels, dct = map(normalize_feature, (features.extract_pixels, features.extract_dct))
    shape, ratio = map(normalize_feature, (eveno.extract_lip_geometry, features.extract_lip_ratio))
    eigenlips = normalize_feature(partial(features.extract_eigenlips, eigenlip_axes))
    subspaces = fit_coia, fit_cancor, measures.fit_joint_pca
    coia, cancor, joint_pca = (partial(compute_correlation, fit) for fit in subspaces)
    return {
        "coia-aam": MethodSpec(
            eveno.extract_lpc, extract_aam_geometry, coia, compute_liveness_score
        ),
        "energy-ratio": MethodSpec(energy, ratio, measures.compute_mean_correlation),
        "energy-pixels": MethodSpec(energy, pixels, measures.compute_explained_variance),
        "energy-pixels-mi": MethodSpec(energy, pixels, measures.compute_mean_information),
        "periodogram-dct": MethodSpec(periodogram, dct, coia),
        "mfcc-dct-mi": MethodSpec(
            mfcc, dct, partial(measures.compute_subspace_information, fit_coia)
        ),
        "lsf-cancor": MethodSpec(lsf, shape, cancor),
        "joint-pca": MethodSpec(mfcc, eigenlips, joint_pca),
        "joint-ica": MethodSpec(mfcc, dct, JointIca),
        "facesync": MethodSpec(mfcc, pixels, FaceSync),
        # The range of a likelihood depends on the face, and Eveno's score is scale-invariant.
        "joint-gmm": MethodSpec(mfcc, eigenlips, JointGmm, compute_liveness_score),
        "hmm": MethodSpec(mfcc, dct, Hmm, compute_liveness_score),
    }


def create_measure(name: str, arrays: ModelArrays, threshold: float) -> ShiftMeasure:
    """Build method `name` from trained `arrays`. Training sets `threshold` on held-out speakers."""
    spec = create_method_specs(arrays["eigenlips"])[name]
    if isinstance(statistic := spec.statistic, type):
        statistic = statistic(*(arrays[f"{name}.{field.name}"] for field in fields(statistic)))
    components = spec.audio_feature, spec.visual_feature, statistic, spec.score_curve
    return ShiftMeasure(*components, threshold, threshold_source="validation speakers")


def load_measure(name: str, threshold: float) -> ShiftMeasure:
    """Build method `name` from the bundled model file."""
    return create_measure(name, np.load(BytesIO(read_bundled_file(MODEL_FILE))), threshold)
