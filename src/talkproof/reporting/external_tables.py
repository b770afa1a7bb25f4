"""The tables of an evaluation on third-party attacks."""

from collections.abc import Iterator

from talkproof.evaluation.external.results import ExternalSummary
from talkproof.reporting.tables import Table, format_count, format_rate

LEGEND = (
    "Every count is of clips that pass: the APCER for attacks, and one minus the BPCER for genuine "
    "clips. A failure to acquire counts as a rejection."
)


def create_tables(summary: ExternalSummary) -> Iterator[Table]:
    cues, has_video = list(summary.thresholds), any(r.live for r in summary.kinds.values())
    yield Table(
        "At the shipped thresholds",
        ["Kind", *cues, *["Called live", "Inconclusive"] * has_video],
        [
            [kind, *map(format_rate, rates.passed.values())]
            + [format_rate(rates.live), str(rates.inconclusive)] * has_video
            for kind, rates in summary.kinds.items()
        ],
        "Clips that pass each cue of `check`"
        + (", and all." if has_video else " that needs no face."),
    )
    thresholds = ", ".join(f"{cue} {value:.3g}" for cue, value in summary.thresholds.items())
    note = f"The thresholds are set on the row '{summary.reference}': {thresholds or 'none'}."
    groups = {"Kind": summary.kinds, "Generator": summary.generators, "Source": summary.sources}
    for label, rates_by_name in groups.items():
        is_kind = label == "Kind"
        if rows := [
            [name, *map(format_rate if is_kind else format_count, rates.passed_at_bpcer.values())]
            for name, rates in rates_by_name.items()
        ]:
            title = f"At a BPCER of {100 * summary.bpcer:g}%, by {label.lower()}"
            yield Table(title, [label, *cues], rows, note if is_kind else "At the same thresholds.")
    if summary.control_eers:
        yield Table(
            "Shortcut controls",
            ["A detector given only the", "EER"],
            [[name, f"{eer:.1%}"] for name, eer in summary.control_eers.items()],
            "Each source is scored by a linear detector that is fitted on the other sources. Well "
            "under 50%, the classes differ in their recording, and a cue could learn that.",
        )
