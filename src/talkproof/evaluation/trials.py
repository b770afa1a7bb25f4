"""Scores planned trials with the pipelines of `check` and `verify`."""

import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from talkproof.challenge.grammar import Grammar
from talkproof.challenge.phrase_verification import Prompt
from talkproof.evaluation.attack_generation import AttackGenerator
from talkproof.evaluation.cache import Arrays, Cache, compute_fingerprint, pickle_canonically
from talkproof.evaluation.plans import CONTROLS, EDITS, LIVE_IMPOSTORS, Kind, Plan, TrialSpec
from talkproof.evaluation.preprocessing import load_presentation
from talkproof.exceptions import AcquisitionError, Reason
from talkproof.identity.matcher import Template
from talkproof.identity.registry import MODALITIES, MatcherConfig
from talkproof.pad.base import Feature, Presentation, select_scorers
from talkproof.pad.sync.methods import load_sync_measure
from talkproof.pipeline import enrollment
from talkproof.pipeline.liveness import evaluate_liveness
from talkproof.pipeline.scoring import PipelineConfig
from talkproof.pipeline.verification import VerificationRequest, verify_recording
from talkproof.results import CueResult, EnrollResult, ScoredResult, Verdict

UNPROMPTED, PROMPTED = "verify", "verify with a prompt"
NOT_ENROLLED = Reason.UNKNOWN_PERSON
TRANSIENT_REASONS = (Reason.UNREADABLE, Reason.ABORTED)
_ENROLLED = EnrollResult(path=None, verdict=Verdict.ENROLLED, reason=None, message="", person="")


@dataclass(frozen=True)
class Trial:
    system: str
    kind: Kind
    verdict: Verdict | None
    """None if the attack was not built, or is an audio file."""
    reason: str | None
    cues: dict[str, CueResult] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Trial":
        cues = {name: CueResult(**cue) for name, cue in record["cues"].items()}
        verdict = record["verdict"] and Verdict(record["verdict"])
        return cls(record["system"], Kind(record["kind"]), verdict, record["reason"], cues)

    @property
    def accepted(self) -> bool:
        return self.verdict in (Verdict.LIVE, Verdict.ACCEPT)

    def list_scores(self, cues: Sequence[str]) -> list[float | None]:
        return [self.cues[cue].score if cue in self.cues else None for cue in cues]

    def get_score(self, cue: str) -> float:
        """Return the score, or else minus infinity, which is rejected at any threshold."""
        return self.cues[cue].score if cue in self.cues else -np.inf


@dataclass
class System:
    """The pipeline of `check`, or with `matcher_config` that of `verify`.

    With a `grammar`, each trial has a prompt.
    """

    name: str
    config: PipelineConfig
    matcher_config: MatcherConfig | None = None
    grammar: Grammar | None = None

    def __post_init__(self) -> None:
        # The pickle is only hashed. It covers the offset range and each scorer's parameters.
        parts: list[object] = [pickle_canonically(self.config)]
        parts += [(s.name, Path(inspect.getfile(type(s)))) for s in self.config.scorers]
        if config := self.matcher_config:
            matchers = map(config.get_matcher, MODALITIES)
            parts += [(matcher.name, config.get_threshold(matcher)) for matcher in matchers]
        self.fingerprint = compute_fingerprint(parts)
        self.needs_dense_landmarks = load_sync_measure(self.config.method).needs_dense_landmarks

    def list_cue_names(self, *, include_all: bool = False) -> list[str]:
        """Return the cues that apply, in column order: synchrony, liveness, identity, prompt."""
        inputs = {Feature.PROMPT: self.grammar, Feature.REFERENCES: self.matcher_config}
        has_prompt, has_references = (include_all or bool(value) for value in inputs.values())
        scorers = select_scorers(
            self.config.scorers, has_prompt=has_prompt, has_references=has_references
        )
        scorers.sort(key=lambda s: ([f in s.required_features for f in inputs], s.name != "sync"))
        return [scorer.name for scorer in scorers]

    def applies_to(self, spec: TrialSpec) -> bool:
        if not self.matcher_config:
            return spec.kind not in (*LIVE_IMPOSTORS, *EDITS)
        phrase = " ".join(spec.claim.words if spec.response is None else spec.response)
        is_in_grammar = self.grammar is None or phrase in self.grammar
        return spec.kind not in CONTROLS and bool(spec.claim.enrollment_clips) and is_in_grammar

    def score_trial(
        self,
        cache: Cache,
        spec: TrialSpec,
        source: Presentation,
        seed: int,
        known_cues: Mapping[str, CueResult],
    ) -> Trial:
        """`known_cues` are results that `check` gave for `source` with another method."""
        result: ScoredResult
        if not (matchers := self.matcher_config):
            result = evaluate_liveness(source, replace(self.config, known_cues=known_cues)).result
        elif templates := self._load_templates(cache, spec.claim.enrollment_clips, matchers):
            prompt, rng = None, np.random.default_rng(seed)
            if self.grammar:
                words = spec.response or [str(rng.choice(slot)) for slot in self.grammar.slots]
                prompt = Prompt(" ".join(words), self.grammar)
            person = spec.claim.speaker
            request = VerificationRequest(person, templates, matchers, self.config, prompt)
            result = verify_recording(source, request).result
        else:
            return Trial(self.name, spec.kind, Verdict.INCONCLUSIVE, NOT_ENROLLED)
        return Trial(self.name, spec.kind, result.verdict, result.reason, result.cues)

    def _load_templates(
        self, cache: Cache, clip_paths: Sequence[Path], matchers: MatcherConfig
    ) -> dict[str, Template]:
        """Enroll from `clip_paths` as `enroll` does. Features and templates are both cached."""

        def load_features(path: Path) -> Arrays:
            def extract() -> dict[str, ArrayLike]:
                source = load_presentation(cache, path)
                clip = enrollment.extract_enrollment_features(source, "", matchers, self.config)
                return {**clip.features}  # empty if the clip is refused

            try:
                return cache.get_or_compute(("enrollment", self.fingerprint, path), extract)
            except AcquisitionError:
                return {}

        def enroll() -> dict[str, ArrayLike]:
            features = filter(None, map(load_features, clip_paths))
            clips = [enrollment.EnrollmentClip(_ENROLLED, f) for f in features]
            _, templates = enrollment.create_enrollment(clips, matchers)
            return {modality: template.values for modality, template in templates.items()}

        entry = cache.get_or_compute(("templates", self.fingerprint, clip_paths), enroll)
        return {m: Template(matchers.get_matcher(m).name, values) for m, values in entry.items()}


def run_trials(systems: Sequence[System], cache: Cache, plan: Plan) -> list[Trial]:
    """Score `plan` with every system, on the same presentations. Results are cached by system."""
    keys = {s.name: ("trials", s.name, s.fingerprint, s.grammar, plan) for s in systems}
    results = {
        name: list(map(Trial.from_dict, json.loads(str(entry["json"]))))
        for name, key in keys.items()
        if (entry := cache.get(key))
    }
    for dense in (False, True):
        pending = [s for s in systems if s.name not in results and s.needs_dense_landmarks == dense]
        trials = list(_score_plan(pending, cache, plan, dense))
        for name in (system.name for system in pending):
            results[name] = [trial for trial in trials if trial.system == name]
            if not any(trial.reason in TRANSIENT_REASONS for trial in results[name]):
                cache.put(keys[name], {"json": json.dumps(list(map(asdict, results[name])))})
    return [trial for system in systems for trial in results[system.name]]


def abort_trial(systems: Sequence[System], spec: TrialSpec, reason: str) -> list[Trial]:
    """Count a bona fide trial as a failure to acquire, and an attack as not built."""
    verdict = Verdict.INCONCLUSIVE if spec.kind is Kind.GENUINE else None
    return [Trial(s.name, spec.kind, verdict, reason) for s in systems if s.applies_to(spec)]


def _score_plan(systems: list[System], cache: Cache, plan: Plan, dense: bool) -> Iterator[Trial]:
    generator = AttackGenerator(cache, plan.seed, dense)
    for spec in plan.specs:
        applicable = [system for system in systems if system.applies_to(spec)]
        try:
            presentation = generator.generate_presentation(spec) if applicable else None
        except AcquisitionError as error:
            yield from abort_trial(systems, spec, error.reason)
            continue
        if presentation is None:
            continue
        known_cues: dict[str, CueResult] = {}
        for system in applicable:
            trial = system.score_trial(cache, spec, presentation, plan.seed, known_cues)
            # With one face, the synchrony method cannot change what the other cues read.
            if not system.matcher_config and len(presentation.tracks) == 1:
                known_cues = {name: cue for name, cue in trial.cues.items() if name != "sync"}
            yield trial
