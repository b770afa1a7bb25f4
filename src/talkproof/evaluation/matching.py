"""Scores the trials of an identity protocol, with the matchers alone and no liveness test."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from talkproof.evaluation.cache import Cache
from talkproof.evaluation.jobs import JobRunner
from talkproof.evaluation.manifest import Clip, group_by_speaker
from talkproof.evaluation.metrics import Labels
from talkproof.evaluation.preprocessing import load_samples
from talkproof.evaluation.protocol import MAX_ENROLLMENT_CLIPS, TrialList
from talkproof.evaluation.scores import Scores
from talkproof.exceptions import SetupError
from talkproof.extras import import_optional_module
from talkproof.identity.matcher import Matcher, Sample
from talkproof.identity.registry import MODALITIES, MatcherConfig, Matchers
from talkproof.identity.scoring import Probe, extract_probe
from talkproof.types import FloatArray

_MAX_WORLD_SPEAKERS = 200


@dataclass(frozen=True)
class MatcherSystem:
    name: str
    modality: str
    config: MatcherConfig
    """Sent to workers in place of the matcher, so that each loads its model once."""

    @property
    def matcher(self) -> Matcher:
        return self.config.get_matcher(self.modality)

    def extract_probe(self, samples: Sequence[Sample]) -> Probe:
        return extract_probe(self.modality, self.matcher, samples)


def create_matcher_systems(config: MatcherConfig) -> list[MatcherSystem]:
    return [MatcherSystem(config.get_matcher(m).name, m, config) for m in MODALITIES]


def resolve_face_methods(names: Sequence[str]) -> list[str]:
    """Expand "all" and remove duplicates. Raises SetupError for an unknown name."""
    known = (
        list(import_optional_module("baselines", "baselines.faces").FACE_METHODS) if names else []
    )
    if unknown := [name for name in names if name not in (*known, "all")]:
        raise SetupError(
            f"There is no face method named '{unknown[0]}'. Choose from {', '.join(known)}, or all."
        )
    return known if "all" in names else list(dict.fromkeys(names))


def train_face_systems(
    runner: JobRunner, names: Sequence[str], world: Sequence[Clip]
) -> list[MatcherSystem]:
    if not names:
        return []
    groups = list(group_by_speaker(world).values())[:_MAX_WORLD_SPEAKERS]
    clips = [clip for group in groups for clip in group[:MAX_ENROLLMENT_CLIPS]]
    results = runner.run_step("Reading the world set", load_samples, [clip.path for clip in clips])
    samples: dict[str, list[Sample]] = {}
    for clip, clip_samples in zip(clips, results, strict=True):
        if clip_samples:
            samples.setdefault(clip.speaker, []).extend(clip_samples)
    methods = import_optional_module("baselines", "baselines.faces").FACE_METHODS
    return [MatcherSystem(n, "face", MatcherConfig(Matchers(methods[n](samples)))) for n in names]


def score_trials(
    runner: JobRunner, systems: Sequence[MatcherSystem], trials: TrialList, set_name: str
) -> list[Scores]:
    """Return each system's scores. A model or probe with no speaking face gives minus infinity."""
    models, probes, pairs = trials.models, trials.probes, trials.pairs
    paths = [[clip.path for clip in model.clips] for model in models]
    templates = runner.run_step(f"Enrolling for {set_name}", partial(_enroll_model, systems), paths)
    rows = np.flatnonzero(np.array([t is not None for t in templates])[pairs[:, 0]])
    rows = rows[np.argsort(pairs[rows, 1], kind="stable")]
    rows_by_probe = np.split(rows, np.searchsorted(pairs[rows, 1], np.arange(1, len(probes))))
    tasks = [
        (probe.path, [t for index in pairs[probe_rows, 0] if (t := templates[index])])
        for probe, probe_rows in zip(probes, rows_by_probe, strict=True)
    ]
    values = np.full((len(systems), len(pairs)), -np.inf)
    results = runner.run_step(f"Matching for {set_name}", partial(_score_probe, systems), tasks)
    for probe_rows, scores in zip(rows_by_probe, results, strict=True):
        if scores is not None:
            values[:, probe_rows] = scores

    def expand_labels(names: list[str], column: int) -> Labels:
        return np.array(names, object)[pairs[:, column]]

    labels = (
        expand_labels([model.name for model in models], 0),
        expand_labels([probe.name for probe in probes], 1),
        expand_labels([model.speaker for model in models], 0),
        expand_labels([probe.speaker for probe in probes], 1),
        trials.is_target,
    )
    return [Scores(*labels, system_values) for system_values in values]


def _enroll_model(
    systems: Sequence[MatcherSystem], cache: Cache, paths: Sequence[Path]
) -> list[FloatArray] | None:
    """Return one template per system, or None after a failure to enroll."""
    if not (clips := [samples for path in paths if (samples := load_samples(cache, path))]):
        return None
    return [s.matcher.enroll([s.extract_probe(clip).features for clip in clips]) for s in systems]


def _score_probe(
    systems: Sequence[MatcherSystem], cache: Cache, task: tuple[Path, list[list[FloatArray]]]
) -> FloatArray | None:
    """Return the (systems, models) scores of one probe, as `verify` computes them."""
    path, templates = task
    if not templates or not (samples := load_samples(cache, path)):
        return None
    pairs = zip(systems, zip(*templates, strict=True), strict=True)
    return np.array([s.extract_probe(samples).compute_scores(np.array(t)) for s, t in pairs])
