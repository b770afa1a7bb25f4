"""One self-contained HTML report for any number of results."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from talkproof.pad.registry import get_cue_scorers
from talkproof.pipeline.scoring import DetailedResult
from talkproof.reporting import plots
from talkproof.reporting.drawing import Plot, write_page
from talkproof.results import ScoredResult


@dataclass(frozen=True)
class ReportSection:
    """What the report shows of one clip. It holds no tracks, so that they can be freed."""

    title: str
    result: ScoredResult
    plots: list[Plot]


def create_plots(detailed: DetailedResult[ScoredResult]) -> list[Plot]:
    """Return the plots of one result, or none if no speaking face was found."""
    result, selection = detailed.result, detailed.selection
    if selection is None:
        return []
    return [
        Plot(
            "The tracked face",
            "Six frames of the speech, with the tracked lip contours.",
            plots.plot_face_strip(selection),
        ),
        Plot(
            "Lips and audio",
            "In real speech the lips tend to open as the energy rises. The lip curve is smoothed.",
            plots.plot_lips_and_energy(selection),
        ),
        Plot(
            "Audio source map",
            "Orange pixels correlate with the audio energy, for each face in view and its mouth.",
            plots.plot_correlation_map(selection),
        ),
        Plot(
            "Synchrony over time",
            "Where the blue line is below the threshold, the voice does not fit.",
            plots.plot_sync_scores(selection),
        ),
        Plot(
            "Shift curve",
            "A true voice gives one sharp peak. A wrong one gives none.",
            plots.plot_shift_curve(selection, result.offset_ms),
        ),
    ]


def write_report(path: Path, sections: Sequence[ReportSection]) -> None:
    questions = {scorer.name: scorer.description for scorer in get_cue_scorers()}
    write_page(path, "clips.html", sections=sections, questions=questions)
