"""The report of an evaluation: one HTML page, its tables in Markdown, and its rates in JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from talkproof.evaluation.external.results import ExternalResults, get_scores
from talkproof.evaluation.plans import DUBS, Kind
from talkproof.evaluation.results import EvaluationResults, Summary
from talkproof.evaluation.summary import get_sync_scores, select_attacked, select_kind
from talkproof.reporting import external_tables, tables
from talkproof.reporting.curves import plot_det_curves, plot_distributions
from talkproof.reporting.drawing import Plot, write_page
from talkproof.reporting.tables import Table

_DET_CAPTION = "Nearer the lower left is better. The diagonal meets each curve at its EER."
_SCORES_CAPTION = "The dashed line is the threshold. Trials with no score count in the errors only."


@dataclass(frozen=True)
class _Section:
    title: str
    tables: list[Table]
    plots: Sequence[Plot] = ()
    details: Sequence[Plot] = ()
    """One collapsible plot per method."""


def write_evaluation_report(
    directory: Path, results: EvaluationResults | ExternalResults, command: str
) -> None:
    """Write `summary.json`, and `report.html` and `report.md` headed by `command`."""
    text = json.dumps(asdict(results.summary), indent=2, allow_nan=False)
    (directory / "summary.json").write_text(text + "\n", "utf-8")
    if isinstance(results, EvaluationResults):
        sections, legend = _create_corpus_sections(results, results.summary), tables.LEGEND
    else:
        sections, legend = [_create_external_section(results)], external_tables.LEGEND
    values = {"sections": [s for s in sections if s.tables], "command": command, "legend": legend}
    write_page(directory / "report.html", "evaluation.html", **values)
    code_block = "    " + "\n    ".join(command.splitlines())
    blocks = [f"# Evaluation\n\nThis page was written by:\n\n{code_block}\n\n{legend}\n"]
    blocks += [table.to_markdown() for section in sections for table in section.tables]
    (directory / "report.md").write_text("\n".join(blocks), "utf-8", errors="replace")


def _create_corpus_sections(results: EvaluationResults, summary: Summary) -> list[_Section]:
    return [
        _Section(
            "Liveness",
            list(tables.create_liveness_tables(summary)),
            list(_plot_liveness_dets(results)),
            list(_plot_liveness_scores(results, summary)),
        ),
        _create_identity_section(results, summary),
        _Section("The whole decision", list(tables.create_decision_tables(summary))),
    ]


def _create_external_section(results: ExternalResults) -> _Section:
    genuine = [*results.development, *(o for o in results.outcomes if o[0].is_genuine)]
    plots, cues = [], results.cue_names
    for kind in sorted({clip.kind for clip, _ in results.outcomes if not clip.is_genuine}):
        attacks = [outcome for outcome in results.outcomes if outcome[0].kind == kind]
        if scores := {cue: (get_scores(attacks, cue), get_scores(genuine, cue)) for cue in cues}:
            url = plot_det_curves(scores, "APCER", "BPCER")
            plots.append(Plot(f"DET curves of each cue: {kind}", _DET_CAPTION, url))
    table_list = list(external_tables.create_tables(results.summary))
    return _Section("Third-party attacks", table_list, plots)


def _plot_liveness_dets(results: EvaluationResults) -> Iterator[Plot]:
    for kind in DUBS:
        systems = {}
        for method, outcomes in results.group_by_method().items():
            if dubs := select_kind(outcomes, kind):
                genuine = select_attacked(select_kind(outcomes, Kind.GENUINE), dubs)
                systems[method] = get_sync_scores(dubs), get_sync_scores(genuine)
        if systems:
            url = plot_det_curves(systems, "Dubs accepted", "Genuine clips rejected")
            yield Plot(f"DET curves of synchrony: {kind}", _DET_CAPTION, url)


def _plot_liveness_scores(results: EvaluationResults, summary: Summary) -> Iterator[Plot]:
    for rates, outcomes in zip(summary.liveness, results.group_by_method().values(), strict=True):
        scores = {k: get_sync_scores(select_kind(outcomes, k)) for k in (Kind.GENUINE, *DUBS)}
        if dubs := {kind.capitalize(): scores[kind] for kind in DUBS if kind in rates.attacks}:
            url = plot_distributions(scores[Kind.GENUINE], dubs, rates.threshold)
            yield Plot(f"Scores and errors: {rates.method}", _SCORES_CAPTION, url)


def _create_identity_section(results: EvaluationResults, summary: Summary) -> _Section:
    systems, details = {}, []
    for scores in results.identity_scores:
        negatives, positives = systems[scores.system] = scores.test.negatives, scores.test.positives
        url = plot_distributions(positives, {"Non-targets": negatives}, scores.threshold)
        details.append(Plot(f"Scores and errors: {scores.system}", _SCORES_CAPTION, url))
    if not systems:
        return _Section("Identity", [])
    det = Plot("DET curves", _DET_CAPTION, plot_det_curves(systems, "FMR", "FNMR"))
    return _Section("Identity", list(tables.create_identity_tables(summary)), [det], details)
