"""The tables of an evaluation, the same for the terminal, Markdown and HTML."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from talkproof.evaluation.metrics import TARGET_PRIOR, Estimate, Rate
from talkproof.evaluation.plans import DUBS, Kind
from talkproof.evaluation.results import Summary
from talkproof.evaluation.summary import LivenessRates
from talkproof.identity.registry import MODALITIES

_PUBLISHED_EERS = {
    Kind.SAME_SENTENCE: ["25.5 (35.5)", "17 (30)"],
    Kind.OTHER_SENTENCE: ["25 (31)", "14.5 (24.5)"],
}
_MISSING = "-"
LEGEND = (
    "Brackets give 95% confidence intervals over speakers. A failure to acquire counts as a "
    "rejection in every rate."
)


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str

    def to_markdown(self) -> str:
        rows = [map(_escape_markdown, self.header), ["---"] * len(self.header)]
        rows += [map(_escape_markdown, row) for row in self.rows]
        lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return f"## {_escape_markdown(self.title)}\n\n{lines}\n\n{self.note}\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_<>|&!]|\](?=\()", r"\\\g<0>", " ".join(text.split()))


def create_liveness_tables(summary: Summary) -> Iterator[Table]:
    if summary.liveness:
        yield _create_attack_table(summary.liveness[0])
    if len(summary.liveness) > 1:
        yield _create_method_table(summary.liveness)
    if {"coia", "cancor", "coia-zero", "cancor-zero"} & {r.method for r in summary.liveness}:
        yield _create_published_table(summary.liveness)
    if summary.not_built:
        rows = [[kind, str(count)] for kind, count in summary.not_built.items()]
        note = "Generating these attacks failed, so they are in no rate."
        yield Table("Attacks not built", ["Attack", "Not built"], rows, note)


def create_identity_tables(summary: Summary) -> Iterator[Table]:
    if summary.identity:
        yield _create_identity_table(summary)


def create_decision_tables(summary: Summary) -> Iterator[Table]:
    if summary.decision:
        yield _create_decision_table(summary)
    for column, groups in summary.groups.items():
        yield _create_group_table(column, groups)


def create_all_tables(summary: Summary) -> list[Table]:
    return [
        *create_liveness_tables(summary),
        *create_identity_tables(summary),
        *create_decision_tables(summary),
    ]


def _create_attack_table(rates: LivenessRates) -> Table:
    control = f" Control, audio only (50% is chance): EER {rates.control_eer}."
    return Table(
        f"Liveness by attack: {rates.method}",
        ["Attack", "Synchrony EER", "Passed synchrony", "Called live (APCER)", "Not acquired"],
        [
            [kind, str(a.eer), format_count(a.sync_passed), str(a.apcer), str(a.not_acquired)]
            for kind, a in rates.attacks.items()
        ],
        f"At the threshold {rates.threshold:g}, on {rates.speakers} speaker(s). Genuine clips not "
        f"called live (BPCER): {rates.bpcer}, of which {rates.not_acquired} not acquired."
        + (control if rates.control_eer else ""),
    )


def _create_method_table(methods: Sequence[LivenessRates]) -> Table:
    rows = []
    for rates in methods:
        dubs = [rates.attacks.get(kind) for kind in DUBS]
        eers = [_format_estimate(dub.eer if dub else None) for dub in dubs]
        counts = [
            format_count(rates.bpcer),
            *(format_count(dub.apcer if dub else None) for dub in dubs),
        ]
        rows.append([rates.method, *eers, *counts, _format_percent(rates.control_eer)])
    return Table(
        "Synchrony methods",
        [
            "Method",
            *(f"EER, {k}" for k in DUBS),
            "BPCER",
            "APCER, other",
            "APCER, same",
            "Control",
        ],
        rows,
        "BPCER and APCER are at each method's own threshold. The control is the EER of the audio "
        "alone, where 50% is chance.",
    )


def _create_published_table(methods: Sequence[LivenessRates]) -> Table:
    eers = {
        (m.method, k): f"{100 * a.eer.value:.1f}" for m in methods for k, a in m.attacks.items()
    }
    rows = []
    for number, (kind, published) in enumerate(_PUBLISHED_EERS.items(), start=1):
        measured = [
            f"{eers.get((name, kind), _MISSING)} ({eers.get((f'{name}-zero', kind), _MISSING)})"
            for name in ("cancor", "coia")
        ]
        rows.append([f"{number}: {kind}", *measured, *published])
    return Table(
        "Table 1 of Eveno and Besacier",
        ["Replay attack", "CANCOR", "CoIA", "CANCOR, published", "CoIA, published"],
        rows,
        "EER in %, with that of the plain correlation in parentheses. The published figures are "
        "from XM2VTS.",
    )


def _create_identity_table(summary: Summary) -> Table:
    rows = [
        [
            rates.system,
            _format_percent(rates.development_eer),
            _format_estimate(rates.eer),
            _MISSING if rates.min_dcf is None else f"{rates.min_dcf:.3f}",
            _MISSING if rates.threshold is None else f"{rates.threshold:.3g}",
            format_rate(rates.fmr),
            format_rate(rates.fnmr),
            _format_percent(rates.hter),
            f"{rates.not_acquired}/{rates.targets + rates.non_targets}",
        ]
        for rates in summary.identity
    ]
    counts = ", ".join(f"{n} {name}" for name, n in summary.identity_speakers.items() if n)
    failure_count = max(rates.development_not_acquired for rates in summary.identity)
    return Table(
        "Identity",
        ["System", "Dev EER", "EER", "minDCF", "Threshold", "FMR", "FNMR", "HTER", "Not acquired"],
        rows,
        (f"Speakers: {counts}. " if counts else "")
        + (f"{failure_count} development trials were not acquired. " if failure_count else "")
        + "Each threshold is the equal-error point of the development trials, and the other "
        f"columns are of the test trials. minDCF is for a target prior of {TARGET_PRIOR}.",
    )


def _create_decision_table(summary: Summary) -> Table:
    unprompted, prompted = summary.decision, summary.prompted_decision
    cues = list(next(iter(unprompted.values())).passed)
    prompt_cues = [c for r in list(prompted.values())[:1] for c in r.passed if c not in cues]
    header, rows = ["Attempt", *cues, "Accepted (IAPMR)", "Not acquired"], []
    for kind, rates in unprompted.items():
        row = [kind, *map(format_count, rates.passed.values()), format_rate(rates.accepted)]
        rows.append([*row, str(rates.not_acquired)])
        if prompted:
            other = prompted.get(kind)
            rows[-1] += [format_count(other.passed[cue] if other else None) for cue in prompt_cues]
            rows[-1].append(format_rate(other.accepted if other else None))
    thresholds = (f"{m} {t.value:g} ({t.source})" for m, t in summary.decision_thresholds.items())
    note = f"Attempts that pass each cue of `verify`, and all. Thresholds: {'; '.join(thresholds)}."
    if count := sum(rates.not_enrolled for rates in unprompted.values()):
        note += f" In {count} of those not acquired, the claimed person failed to enroll."
    if prompted:
        header += [*prompt_cues, "Accepted, with a prompt"]
        note += (
            " With a prompt, live speakers, edits and dubs by other speakers are assumed to say "
            "it, and replayed audio of the claimed person is tested against a random prompt."
        )
    else:
        note += (
            " There is no prompt, so a replay scores the same as the genuine clip. "
            "Use `--grammar` to measure with one."
        )
    if gain := summary.conversion:
        note += (
            f" Voice conversion moves the impostors' mean voice score from {gain.before:.2f} to "
            f"{gain.after:.2f}, against {gain.owner:.2f} for genuine clips. It raises the score "
            f"in {format_count(gain.raised)} trials."
        )
    return Table("Each attack against each cue", header, rows, note)


def _create_group_table(column: str, groups: dict[str, Summary]) -> Table:
    systems = [rates.system for rates in next(iter(groups.values())).identity[:2]]
    rows = []
    for value, group in groups.items():
        liveness = group.liveness[0] if group.liveness else None
        dubs = [liveness.attacks.get(kind) if liveness else None for kind in DUBS]
        row = [value or "(empty)", format_rate(liveness.bpcer if liveness else None)]
        row += [format_rate(dub.apcer if dub else None) for dub in dubs]
        rows.append(
            row
            + [format_rate(r) for system in group.identity[:2] for r in (system.fmr, system.fnmr)]
        )
    header = [column, "BPCER", "APCER, other", "APCER, same"]
    cues = MODALITIES[: len(systems)]
    return Table(
        f"By {column}",
        header + [f"{rate}, {cue}" for cue in cues for rate in ("FMR", "FNMR")],
        rows,
        "For the first method. All groups share thresholds. `summary.json` has every rate.",
    )


def _format_estimate(estimate: Estimate | None) -> str:
    return str(estimate) if estimate else _MISSING


def _format_percent(rate: Estimate | float | None) -> str:
    value = rate.value if isinstance(rate, Estimate) else rate
    return _MISSING if value is None else f"{value:.1%}"


def format_count(rate: Rate | None) -> str:
    return f"{rate.count}/{rate.total}" if rate else _MISSING


def format_rate(rate: Rate | None) -> str:
    return f"{_format_percent(rate)} ({format_count(rate)})" if rate else _MISSING
