"""Error rates on third-party attacks, at the shipped thresholds and at a fixed BPCER."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from talkproof.evaluation.csv_io import write_csv
from talkproof.evaluation.external.manifest import GENUINE, LabelledClip
from talkproof.evaluation.metrics import Rate, compute_fnmr_threshold, estimate_rate
from talkproof.evaluation.trials import Trial
from talkproof.results import Verdict
from talkproof.types import FloatArray

ALL_ATTACKS, DEVELOPMENT = "all attacks", "genuine, development"
_Outcomes = Sequence[tuple[LabelledClip, Trial]]


@dataclass(frozen=True)
class GroupRates:
    """Each rate is of clips that pass: the APCER for attacks, or else one minus the BPCER."""

    live: Rate | None
    """None if no clip has video."""
    inconclusive: int
    passed: dict[str, Rate]
    """By cue, at its shipped threshold."""
    passed_at_bpcer: dict[str, Rate]


@dataclass(frozen=True)
class ExternalSummary:
    """The contents of `summary.json`. Intervals are over sources."""

    bpcer: float
    thresholds: dict[str, float]
    """By cue, the highest that rejects at most `bpcer` of the `reference` clips."""
    reference: str
    kinds: dict[str, GroupRates]
    generators: dict[str, GroupRates]
    sources: dict[str, GroupRates]
    control_eers: Mapping[str, float]


@dataclass(frozen=True)
class ExternalResults:
    outcomes: _Outcomes
    development: _Outcomes
    """Genuine clips of another corpus. If there are any, they set the thresholds."""
    bpcer: float
    control_eers: Mapping[str, float]

    @property
    def cue_names(self) -> list[str]:
        return list(dict.fromkeys(cue for _, trial in self.outcomes for cue in trial.cues))

    @cached_property
    def summary(self) -> ExternalSummary:
        attacks = [(clip, trial) for clip, trial in self.outcomes if not clip.is_genuine]
        genuine = [(clip, trial) for clip, trial in self.outcomes if clip.is_genuine]
        thresholds = {
            cue: compute_fnmr_threshold(get_scores(self.development or genuine, cue), self.bpcer)
            for cue in self.cue_names
        }

        def compute_rates(groups: Mapping[str, _Outcomes]) -> dict[str, GroupRates]:
            return {k: _compute_rates(group, thresholds) for k, group in groups.items() if group}

        totals = {DEVELOPMENT: self.development, GENUINE: genuine, ALL_ATTACKS: attacks}
        return ExternalSummary(
            self.bpcer,
            thresholds,
            DEVELOPMENT if self.development else GENUINE,
            compute_rates(totals) | compute_rates(_group_outcomes(attacks, "kind")),
            compute_rates(_group_outcomes(attacks, "generator")),
            compute_rates(_group_outcomes(attacks, "source")),
            self.control_eers,
        )

    def write_score_files(self, directory: Path) -> None:
        cues = self.cue_names
        header = ["path", "split", "kind", "generator", "source", "verdict", "reason", *cues]
        rows = (_format_row(*outcome, cues) for outcome in [*self.outcomes, *self.development])
        write_csv(directory / "scores.csv", header, rows)


def get_scores(outcomes: _Outcomes, cue: str) -> FloatArray:
    return np.array([trial.get_score(cue) for _, trial in outcomes])


def _format_row(clip: LabelledClip, trial: Trial, cues: Sequence[str]) -> list[object]:
    labels = [clip.name, clip.split, clip.kind, clip.generator, clip.source]
    return [*labels, trial.verdict, trial.reason, *trial.list_scores(cues)]


def _group_outcomes(outcomes: _Outcomes, attribute: str) -> Mapping[str, _Outcomes]:
    groups = defaultdict(list)
    for clip, trial in outcomes:
        groups[getattr(clip, attribute)].append((clip, trial))
    return {label: groups[label] for label in sorted(groups, key=str.casefold) if label}


def _compute_rates(outcomes: _Outcomes, thresholds: Mapping[str, float]) -> GroupRates:
    def estimate(predicate: Callable[[Trial, str], bool], cue: str = "") -> Rate:
        is_counted = np.array([predicate(trial, cue) for _, trial in outcomes])
        return estimate_rate(is_counted, [clip.source for clip, _ in outcomes])

    verdicts = [trial.verdict for _, trial in outcomes]
    return GroupRates(
        estimate(lambda trial, _: trial.accepted) if any(verdicts) else None,
        verdicts.count(Verdict.INCONCLUSIVE),
        {cue: estimate(lambda t, c: c in t.cues and t.cues[c].passed, cue) for cue in thresholds},
        {cue: estimate(lambda t, c: t.get_score(c) >= thresholds[c], cue) for cue in thresholds},
    )
