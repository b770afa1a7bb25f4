"""Prints results as they arrive, collects the report's sections, and computes the exit code."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from talkproof.cli.output import check_output_path, escape_text, print_note
from talkproof.results import CheckResult, IdentifyResult, Result, ScoredResult, Verdict

if TYPE_CHECKING:
    from talkproof.pipeline.scoring import DetailedResult
    from talkproof.reporting.page import ReportSection

_BROKEN_PIPE_EXIT_CODE = 141
_COLORS = {0: "green", 1: "red", 3: "yellow"}


def _get_exit_code(result: Result) -> int:
    return 0 if result.passed else 3 if result.verdict is Verdict.INCONCLUSIVE else 1


def format_verdict(result: Result, width: int = 0) -> str:
    text = result.verdict.replace("_", " ").ljust(width)
    return typer.style(text, fg=_COLORS[_get_exit_code(result)], bold=True)


def create_section(
    report_path: Path | None, clip: Path, detailed: "DetailedResult[ScoredResult]"
) -> "ReportSection | None":
    if report_path is None:
        return None
    from talkproof.reporting.page import ReportSection, create_plots

    return ReportSection(str(clip), detailed.result, create_plots(detailed))


class ResultPrinter:
    def __init__(
        self, as_json: bool, report_path: Path | None = None, inputs: Sequence[Path] = ()
    ) -> None:
        if report_path:
            check_output_path(report_path, (".html", ".htm"), inputs)
        self._as_json, self._report_path = as_json, report_path
        self._verdict_counts, self._exit_codes = Counter[str](), {0}
        self._inputs, self._sections = inputs, list["ReportSection"]()

    def print_result(self, result: Result, section: "ReportSection | None" = None) -> None:
        text = json.dumps(result.to_dict()) if self._as_json else _format_result(result)
        try:
            typer.echo(text, sys.stdout)  # looked up now, since a progress bar replaces it
        except BrokenPipeError:  # Typer would exit 1, which means that a clip failed
            sys.stdout = None
            raise typer.Exit(_BROKEN_PIPE_EXIT_CODE) from None
        self._verdict_counts[result.verdict.replace("_", " ")] += 1
        self._exit_codes.add(_get_exit_code(result))
        if section:
            self._sections.append(section)

    def finalize(self) -> typer.Exit:
        """Write the summary and the report. A failure takes precedence over `inconclusive`."""
        if (total := self._verdict_counts.total()) > 1:
            counts = (f"{count} {verdict}" for verdict, count in self._verdict_counts.items())
            print_note(f"{total} clips: {', '.join(counts)}")
        if self._report_path:
            from talkproof.reporting.page import write_report

            order = {str(path): index for index, path in enumerate(self._inputs)}
            write_report(self._report_path, sorted(self._sections, key=lambda s: order[s.title]))
            print_note(f"Report: {self._report_path}")
        return typer.Exit(1 if 1 in self._exit_codes else max(self._exit_codes))


def _format_result(result: Result) -> str:
    lines = [f"{format_verdict(result, 12)}  {escape_text(result.path)}"]
    if result.reason:
        lines.append(f"{result.reason}: {result.message}")
    elif isinstance(result, CheckResult) and result.speaker and result.speaker.faces_in_view > 1:
        lines.append(result.message)
    elif isinstance(result, IdentifyResult):
        lines.append(f"This is {escape_text(result.person)}.")
    if isinstance(result, ScoredResult) and result.cues:
        cells = [f"{name} {c.score:.2f} (needs {c.threshold:g})" for name, c in result.cues.items()]
        if result.offset_ms is not None:
            cells.append(f"offset {result.offset_ms:+d} ms")
        lines += [", ".join(cells[start : start + 3]) for start in range(0, len(cells), 3)]
    if isinstance(result, IdentifyResult) and result.candidates:
        candidates = (f"{escape_text(c.person)} {c.score:.2f}" for c in result.candidates)
        lines.append(f"nearest faces: {', '.join(candidates)}")
    return f"\n{'':14}".join(lines)
