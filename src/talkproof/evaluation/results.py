"""The results of an evaluation: every trial, the summary of rates, and their files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from talkproof.evaluation.csv_io import write_csv
from talkproof.evaluation.manifest import Clip
from talkproof.evaluation.plans import CONTROLS, Kind
from talkproof.evaluation.score_io import write_scores
from talkproof.evaluation.scores import IdentityRates, SystemScores, compute_identity_rates
from talkproof.evaluation.summary import (
    ConversionGain,
    DecisionRates,
    LivenessRates,
    Outcomes,
    compute_conversion_gain,
    compute_decision_rates,
    compute_liveness_rates,
)
from talkproof.evaluation.trials import PROMPTED, UNPROMPTED, Trial
from talkproof.identity.matcher import Threshold
from talkproof.results import MIN_SCORE


@dataclass(frozen=True)
class Summary:
    """The contents of `summary.json`."""

    liveness: list[LivenessRates]
    decision: dict[Kind, DecisionRates]
    prompted_decision: dict[Kind, DecisionRates]
    decision_thresholds: Mapping[str, Threshold]
    not_built: dict[Kind, int]
    """Attacks whose generation failed. They are in no rate."""
    conversion: ConversionGain | None
    identity: list[IdentityRates]
    identity_speakers: Mapping[str, int]
    groups: dict[str, dict[str, "Summary"]]
    """By manifest column, and then by its value."""


@dataclass(frozen=True)
class EvaluationResults:
    identity_scores: Sequence[SystemScores]
    identity_speakers: Mapping[str, int] = field(default_factory=dict)
    outcomes: Outcomes = ()
    cue_names: Mapping[str, list[str]] = field(default_factory=dict)
    """By system."""
    thresholds: Mapping[str, Threshold] = field(default_factory=dict)
    """Those that `verify` applied, by modality."""
    score_columns: Sequence[str] = ()
    """Every registered cue, including those that need a prompt."""
    corpus: Sequence[Clip] = ()
    group_columns: Sequence[str] = ()

    def select_system(self, name: str) -> Outcomes:
        """Return the system's trials, without the attacks that were not built."""
        return [(clip, t) for clip, t in self.outcomes if t.system == name and t.verdict]

    def group_by_method(self) -> dict[str, Outcomes]:
        methods = [name for name in self.cue_names if name not in (UNPROMPTED, PROMPTED)]
        return {name: outcomes for name in methods if (outcomes := self.select_system(name))}

    @cached_property
    def summary(self) -> Summary:
        unprompted, prompted = (
            compute_decision_rates(self.select_system(name), self.cue_names.get(name, []))
            for name in (UNPROMPTED, PROMPTED)
        )
        not_built, failed = Counter[Kind](), [t for _, t in self.outcomes if not t.verdict]
        for name in self.cue_names:  # the union counts an attack once, and not once per system
            not_built |= Counter(trial.kind for trial in failed if trial.system == name)
        return Summary(
            [compute_liveness_rates(*item) for item in self.group_by_method().items()],
            unprompted,
            prompted,
            self.thresholds,
            {kind: not_built[kind] for kind in Kind if kind in not_built},
            compute_conversion_gain(self.select_system(UNPROMPTED)),
            list(map(compute_identity_rates, self.identity_scores)),
            self.identity_speakers,
            {column: self._summarize_groups(column) for column in self.group_columns},
        )

    def _summarize_groups(self, column: str) -> dict[str, Summary]:
        """Group trials by the `column` of their clip or probe. All groups share the thresholds."""
        groups, values = {}, {clip.name: clip.columns[column] for clip in self.corpus}
        systems = self.identity_scores
        labels = np.array([values[probe] for s in systems[:1] for probe in s.test.probes], object)
        for value in sorted({clip.columns[column] for clip, _ in self.outcomes} | set(labels)):
            outcomes = [(c, trial) for c, trial in self.outcomes if c.columns[column] == value]
            scores = [replace(s, test=s.test.select_trials(labels == value)) for s in systems]
            group = EvaluationResults(scores, {}, outcomes, self.cue_names, self.thresholds)
            groups[value] = group.summary
        return groups

    def write_score_files(self, directory: Path) -> None:
        cues = self.score_columns
        header = ["path", "speaker", "trial", "method", "verdict", "reason", *cues]
        rows = (_format_row(clip, trial, cues) for clip, trial in self.outcomes if trial.verdict)
        write_csv(directory / "scores.csv", header, rows)
        (directory / "liveness").mkdir(exist_ok=True)
        header = ["claimed_id", "test_label", "is_bonafide", "attack_type", "score"]
        for method, outcomes in self.group_by_method().items():
            rows = (_format_bob_row(c, t) for c, t in outcomes if t.kind not in CONTROLS)
            write_csv(directory / "liveness" / f"{method}.csv", header, rows)
        for system in self.identity_scores:
            for group, scores in (("dev", system.development), ("eval", system.test)):
                if scores:
                    write_scores(directory / "identity" / system.system, group, scores)


def _format_row(clip: Clip, trial: Trial, cues: Sequence[str]) -> list[object]:
    scores = trial.list_scores(cues)
    return [clip.name, clip.speaker, trial.kind, trial.system, trial.verdict, trial.reason, *scores]


def _format_bob_row(clip: Clip, trial: Trial) -> list[object]:
    is_genuine, score = trial.kind is Kind.GENUINE, max(MIN_SCORE, trial.get_score("sync"))
    return [clip.speaker, clip.name, is_genuine, "" if is_genuine else trial.kind, score]
