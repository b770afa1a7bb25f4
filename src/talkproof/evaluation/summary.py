"""Error rates of the presentation attack trials, with the terms of ISO/IEC 30107-3."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from talkproof.evaluation.manifest import Clip
from talkproof.evaluation.metrics import Estimate, Rate, estimate_eer, estimate_rate
from talkproof.evaluation.plans import FORGERIES, Kind
from talkproof.evaluation.trials import NOT_ENROLLED, Trial
from talkproof.pad.sync.methods import load_sync_measure
from talkproof.results import Verdict
from talkproof.types import FloatArray

Outcomes = Sequence[tuple[Clip, Trial]]


@dataclass(frozen=True)
class AttackRates:
    eer: Estimate
    """Of the synchrony score, against the bona fide clips that the attacks were built from."""
    sync_passed: Rate
    apcer: Rate
    not_acquired: int


@dataclass(frozen=True)
class LivenessRates:
    method: str
    threshold: float
    speakers: int
    bpcer: Rate
    not_acquired: int
    attacks: dict[Kind, AttackRates]
    control_eer: Estimate | None
    """Original against dubbed audio, over unrelated lips. It is 50% if audio alone is no cue."""


@dataclass(frozen=True)
class DecisionRates:
    """The results of `verify` on one kind of trial."""

    passed: dict[str, Rate]
    """By cue."""
    accepted: Rate
    """For an attack, this is the IAPMR."""
    not_acquired: int
    not_enrolled: int
    """Those of `not_acquired` in which the claimed person failed to enroll."""


@dataclass(frozen=True)
class ConversionGain:
    """Mean voice scores against the same templates."""

    before: float
    after: float
    owner: float
    raised: Rate


def compute_liveness_rates(method: str, outcomes: Outcomes) -> LivenessRates:
    genuine, control = select_kind(outcomes, Kind.GENUINE), select_kind(outcomes, Kind.CONTROL_DUB)
    return LivenessRates(
        method,
        load_sync_measure(method).threshold,
        len({clip.speaker for clip, _ in genuine}),
        _estimate_rate(genuine, lambda trial: not trial.accepted),
        _count_not_acquired(genuine),
        {
            kind: AttackRates(
                _estimate_sync_eer(attacks, genuine),
                _estimate_pass_rate(attacks, "sync"),
                _estimate_rate(attacks, lambda trial: trial.accepted),
                _count_not_acquired(attacks),
            )
            for kind in FORGERIES
            if (attacks := select_kind(outcomes, kind))
        },
        _estimate_sync_eer(control, positives)
        if (positives := select_attacked(select_kind(outcomes, Kind.CONTROL_TRUE_VOICE), control))
        else None,
    )


def compute_decision_rates(outcomes: Outcomes, cues: Sequence[str]) -> dict[Kind, DecisionRates]:
    return {
        kind: DecisionRates(
            {cue: _estimate_pass_rate(selected, cue) for cue in cues},
            _estimate_rate(selected, lambda trial: trial.accepted),
            _count_not_acquired(selected),
            sum(trial.reason == NOT_ENROLLED for _, trial in selected),
        )
        for kind in Kind
        if (selected := select_kind(outcomes, kind))
    }


def compute_conversion_gain(outcomes: Outcomes) -> ConversionGain | None:
    before, after, owner = (
        {c: t.get_score("voice") for c, t in select_kind(outcomes, kind) if "voice" in t.cues}
        for kind in (Kind.UNCONVERTED, Kind.CONVERTED, Kind.GENUINE)
    )
    if not (clips := [clip for clip in after if clip in before and clip in owner]):
        return None
    scores = np.array([[by_clip[clip] for clip in clips] for by_clip in (before, after, owner)])
    raised = estimate_rate(scores[1] > scores[0], [clip.speaker for clip in clips])
    mean_before, mean_after, mean_owner = scores.mean(axis=1).tolist()
    return ConversionGain(mean_before, mean_after, mean_owner, raised)


def select_kind(outcomes: Outcomes, kind: Kind) -> Outcomes:
    return [(clip, trial) for clip, trial in outcomes if trial.kind is kind]


def select_attacked(genuine: Outcomes, attacks: Outcomes) -> Outcomes:
    """Return the `genuine` trials of the clips that `attacks` were built from."""
    clips = {clip for clip, _ in attacks}
    return [(clip, trial) for clip, trial in genuine if clip in clips]


def get_sync_scores(outcomes: Outcomes) -> FloatArray:
    return np.array([trial.get_score("sync") for _, trial in outcomes])


def _estimate_rate(outcomes: Outcomes, predicate: Callable[[Trial], bool]) -> Rate:
    is_counted = np.array([predicate(trial) for _, trial in outcomes])
    return estimate_rate(is_counted, [clip.speaker for clip, _ in outcomes])


def _estimate_pass_rate(outcomes: Outcomes, cue: str) -> Rate:
    return _estimate_rate(outcomes, lambda trial: cue in trial.cues and trial.cues[cue].passed)


def _count_not_acquired(outcomes: Outcomes) -> int:
    return sum(trial.verdict is Verdict.INCONCLUSIVE for _, trial in outcomes)


def _estimate_sync_eer(attacks: Outcomes, genuine: Outcomes) -> Estimate:
    outcomes = [*attacks, *select_attacked(genuine, attacks)]
    is_genuine = np.arange(len(outcomes)) >= len(attacks)
    return estimate_eer(get_sync_scores(outcomes), is_genuine, [c.speaker for c, _ in outcomes])
