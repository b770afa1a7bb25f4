"""Resolves matchers and their thresholds, for a new enrollment or for a stored template."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from talkproof.exceptions import SetupError
from talkproof.identity.bundled import BUNDLED_TYPES, find_bundled_matcher, load_bundled_matcher
from talkproof.identity.matcher import Matcher, Template, Threshold
from talkproof.identity.onnx import OnnxFaceMatcher, OnnxMatcher, OnnxVoiceMatcher
from talkproof.identity.scoring import Reference
from talkproof.models.catalog import SFACE, WESPEAKER

MatcherChoice = str | os.PathLike[str] | Matcher

MODALITIES = ("face", "voice")
_ONNX_TYPES: dict[str, type[OnnxMatcher]] = {"face": OnnxFaceMatcher, "voice": OnnxVoiceMatcher}
_DEFAULT_ASSETS = {"face": SFACE, "voice": WESPEAKER}


@dataclass(frozen=True)
class Matchers:
    """The matchers for new enrollments.

    Each is "default", "builtin", the path of an ONNX model, or an object that implements Matcher.
    `voice` may also be "gmm-ubm", the method of Abboud et al.
    """

    face: MatcherChoice = "default"
    voice: MatcherChoice = "default"

    @classmethod
    def from_choice(cls, matchers: "Matchers | str") -> "Matchers":
        if isinstance(matchers, Matchers):
            return matchers
        if matchers == "gmm-ubm":
            return cls("builtin", matchers)
        if matchers not in ("default", "builtin"):
            raise SetupError(
                f"Unknown matchers {matchers!r}. Choose 'default', 'builtin' or 'gmm-ubm'."
            )
        return cls(matchers, matchers)


@dataclass(frozen=True)
class MatcherConfig:
    """The selected matchers and thresholds. Each process loads the models on first use."""

    matchers: Matchers
    model_paths: Mapping[str, Path] = field(default_factory=dict)
    """By modality, the ONNX files that replace the "default" choice."""
    thresholds: Mapping[str, Threshold] = field(default_factory=dict)
    """By matcher name, the calibrated thresholds."""

    def get_matcher(self, modality: str) -> Matcher:
        """Return the matcher for new enrollments. Raises SetupError if it cannot be loaded."""
        choice = self._get_choice(modality)
        if choice == "builtin":
            return load_bundled_matcher(modality, modality)
        if (modality, choice) == ("voice", "gmm-ubm"):
            return load_bundled_matcher(modality, "voice_gmm_ubm")
        if choice == "default":
            return _load_default_matcher(modality)
        if isinstance(choice, str | os.PathLike):
            return _load_onnx_matcher(modality, Path(choice))
        return choice

    def get_template_matcher(self, modality: str, model: str) -> Matcher:
        """Return the matcher named `model`. Raises SetupError if it is not available."""
        if model == _get_default_name(modality):
            return _load_default_matcher(modality)
        if bundled := find_bundled_matcher(modality, model):
            return bundled
        if self._get_choice(modality) != "default" and self.get_matcher(modality).name == model:
            return self.get_matcher(modality)
        raise SetupError(
            f"The {modality} template needs the matcher {model!r}, which is not available. Set "
            f"TALKPROOF_{modality.upper()}_MODEL to its file, pass it to Verifier, or enroll again."
        )

    def get_threshold(self, matcher: Matcher) -> Threshold:
        """Return the calibrated threshold of `matcher`, or else its own."""
        default = Threshold(matcher.threshold, _get_threshold_source(matcher))
        return self.thresholds.get(matcher.name, default)

    def create_references(self, templates: Mapping[str, Template]) -> dict[str, Reference]:
        """Pair each modality's template with its matcher and threshold."""
        references = {}
        for modality, template in templates.items():
            matcher = self.get_template_matcher(modality, template.model)
            references[modality] = Reference(matcher, template.values, self.get_threshold(matcher))
        return references

    def _get_choice(self, modality: str) -> MatcherChoice:
        choice: MatcherChoice = getattr(self.matchers, modality)
        return self.model_paths.get(modality, choice) if choice == "default" else choice


@cache
def _load_default_matcher(modality: str) -> Matcher:
    return _load_onnx_matcher(modality, _DEFAULT_ASSETS[modality].fetch_file())


@cache
def _load_onnx_matcher(modality: str, path: Path) -> Matcher:
    return _ONNX_TYPES[modality](path)


def _get_default_name(modality: str) -> str:
    return _ONNX_TYPES[modality].format_name(_DEFAULT_ASSETS[modality].sha256)


def _get_threshold_source(matcher: Matcher) -> str:
    if isinstance(matcher, BUNDLED_TYPES):
        return "validation speakers"
    if not isinstance(matcher, OnnxMatcher):
        return "the matcher"
    if matcher.name != _get_default_name(matcher.modality):
        return "the default model's, not calibrated for this one"
    return "DeepFace's value for SFace" if matcher.modality == "face" else "a WeSpeaker field study"
