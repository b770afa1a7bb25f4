"""Runs a whole evaluation, from a manifest to the result of every trial."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from talkproof.challenge.grammar import Grammar
from talkproof.challenge.language import load_recognizer
from talkproof.config import Settings
from talkproof.evaluation import matching, protocol
from talkproof.evaluation.donors import DonorSelector
from talkproof.evaluation.jobs import JobRunner
from talkproof.evaluation.manifest import read_manifest, read_word_timings, select_split
from talkproof.evaluation.plans import Plan, Planner
from talkproof.evaluation.preprocessing import measure_speech_duration_s
from talkproof.evaluation.results import EvaluationResults
from talkproof.evaluation.scores import SystemScores
from talkproof.evaluation.trial_lists import read_trial_list
from talkproof.evaluation.trials import PROMPTED, UNPROMPTED, System, Trial, abort_trial, run_trials
from talkproof.exceptions import Reason, SetupError
from talkproof.identity.matcher import Threshold
from talkproof.identity.registry import MatcherConfig, Matchers
from talkproof.pad.sync.methods import METHODS
from talkproof.pipeline.scoring import PipelineConfig
from talkproof.storage.database import store_exists
from talkproof.storage.store import Store

DEFAULT_METHODS = ("learned", "coia", "cancor", "coia-zero", "cancor-zero")
"""The product's method, and those in Table 1 of Eveno and Besacier."""
_logger = logging.getLogger(__name__)


class Evaluation:
    """A validated evaluation. The keyword arguments are the options of `talkproof evaluate`.

    Raises:
        SetupError: An argument or a file is invalid, or a model is not available.
    """

    def __init__(
        self,
        manifest: Path,
        settings: Settings,
        *,
        split: str | None = None,
        methods: Sequence[str] = (),
        face_methods: Sequence[str] = (),
        matchers: str = "builtin",
        grammar: Path | None = None,
        group_columns: Sequence[str] = (),
        unnamed: str | None = None,
        trials: Path | None = None,
        development_trials: Path | None = None,
    ) -> None:
        self._corpus, self._timings = read_manifest(manifest), read_word_timings(manifest)
        originals = protocol.remove_duplicates(self._corpus)
        split_clips = set(select_split(self._corpus, split))
        self.clips = [clip for clip in originals if clip in split_clips]
        if not self.clips:
            raise SetupError("Every test clip is a copy of a clip in another split.")
        self._group_columns = list(dict.fromkeys(name.strip().lower() for name in group_columns))
        for name in self._group_columns:
            if name not in (known := self._corpus[0].columns):
                raise SetupError(f"The manifest has no column '{name}'. It has {', '.join(known)}.")
        self._face_methods = matching.resolve_face_methods(face_methods)
        choice = Matchers.from_choice(matchers)
        config = MatcherConfig(choice, settings.model_paths, load_stored_thresholds(settings))
        self._matchers = matching.create_matcher_systems(config)
        self._systems = _create_systems(settings, methods or DEFAULT_METHODS, config, grammar)

        self._enrollable_clips = protocol.exclude_unnamed(originals, unnamed)
        test_clips = [clip for clip in self._enrollable_clips if clip in split_clips]
        test, development = (
            read_trial_list(file, self._corpus) if file else None
            for file in (trials, development_trials)
        )
        self._world, self._development, self._test = protocol.create_protocol(
            originals, test_clips, test, development, unnamed, needs_world=bool(face_methods)
        )
        if face_methods and not (self._test.has_both_classes and self._world):
            raise SetupError(
                "The face methods need training speakers, and test speakers with two clips. "
                "Add a `world` split, or use a corpus of six speakers or more."
            )

    def run(self, runner: JobRunner) -> EvaluationResults:
        trials = run_plans(runner, self._systems, self._create_plans(runner))
        speaker_counts = {
            "world": len({clip.speaker for clip in self._world}),
            "development": len(self._development.speakers) * self._development.has_both_classes,
            "test": len(self._test.speakers),
        }
        return EvaluationResults(
            self._score_identity_trials(runner),
            speaker_counts,
            [(clip, t) for clip, results in zip(self.clips, trials, strict=True) for t in results],
            {system.name: system.list_cue_names() for system in self._systems},
            {m.modality: m.config.get_threshold(m.matcher) for m in self._matchers},
            self._systems[-1].list_cue_names(include_all=True),
            self._corpus,
            self._group_columns,
        )

    def _create_plans(self, runner: JobRunner) -> list[Plan]:
        paths = [clip.path for clip in self.clips]
        results = runner.run_step("Tracking", measure_speech_duration_s, paths)
        durations_s = {clip: value or 0 for clip, value in zip(self.clips, results, strict=True)}
        if failed := [repr(clip.name) for clip, value in durations_s.items() if not value]:
            names = ", ".join(failed[:5]) + " and others" * (len(failed) > 5)
            _logger.warning("Unreadable or silent, and counted as failures to acquire: %s", names)
        speakers = {clip.path: clip.speaker for clip in self._corpus}
        selector = DonorSelector(durations_s, self._timings, speakers)
        if not (can_convert := is_conversion_available()):
            _logger.warning("Voice conversion is skipped. It needs: pip install '.[lab]'")
        planner = Planner(self._corpus, durations_s, selector, self._enrollable_clips, can_convert)
        plans = list(map(planner.create_plan, self.clips))
        if not any(plan.specs[0].claim.enrollment_clips for plan in plans):
            _logger.warning("The `verify` decision is skipped. It needs two clips of a speaker.")
        return plans

    def _score_identity_trials(self, runner: JobRunner) -> list[SystemScores]:
        if not self._test.has_both_classes:
            _logger.warning("Identity is skipped. It needs two speakers, and two clips of one.")
            return []
        trained = matching.train_face_systems(runner, self._face_methods, self._world)
        systems = self._matchers + trained
        test = matching.score_trials(runner, systems, self._test, "test")
        if not self._development.has_both_classes:
            _logger.warning("With no development trials, there is no threshold for identity.")
            return [SystemScores(s.name, t, None) for s, t in zip(systems, test, strict=True)]
        dev = matching.score_trials(runner, systems, self._development, "development")
        return [SystemScores(s.name, t, d) for s, t, d in zip(systems, test, dev, strict=True)]


def run_plans(runner: JobRunner, systems: list[System], plans: list[Plan]) -> list[list[Trial]]:
    """Return each plan's trials. After a lost worker, each trial of its plan runs separately."""
    task = partial(run_trials, systems)
    results = runner.run_step("Attacking", task, plans)
    lost = [(i, spec) for i, plan in enumerate(plans) if results[i] is None for spec in plan.specs]
    retries = [replace(plans[index], specs=[spec]) for index, spec in lost]
    trials = [result or [] for result in results]
    results = runner.run_step("Retrying", task, retries) if retries else []
    for (index, spec), result in zip(lost, results, strict=True):
        trials[index] += abort_trial(systems, spec, Reason.ABORTED) if result is None else result
    return trials


def is_conversion_available() -> bool:
    return all(map(find_spec, ("pyworld", "sklearn")))


def load_stored_thresholds(settings: Settings) -> dict[str, Threshold]:
    """Return the thresholds that `calibrate` stored, by matcher name. Never create a store."""
    if not store_exists(settings.home, settings.database_url):
        return {}
    with closing(Store(settings)) as store:
        return store.thresholds.get_thresholds()


def _create_systems(
    settings: Settings, methods: Sequence[str], matchers: MatcherConfig, grammar_path: Path | None
) -> list[System]:
    names = dict.fromkeys(n for name in methods for n in (METHODS if name == "all" else [name]))
    systems = [System(name, PipelineConfig.for_check(settings, name)) for name in names]
    systems.append(System(UNPROMPTED, PipelineConfig.for_verification(settings), matchers))
    if grammar_path:
        load_recognizer(grammar := Grammar.read(grammar_path))
        systems.append(replace(systems[-1], name=PROMPTED, grammar=grammar))
    return systems
