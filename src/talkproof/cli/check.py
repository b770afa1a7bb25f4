"""`talkproof check`"""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from talkproof.cli.options import ClusterOption, JobsOption, JsonOption, ReportOption
from talkproof.cli.output import track_progress
from talkproof.cli.results import ResultPrinter, create_section
from talkproof.discovery import find_recordings
from talkproof.exceptions import AcquisitionError
from talkproof.results import CheckResult

if TYPE_CHECKING:
    from talkproof.pipeline.scoring import PipelineConfig
    from talkproof.reporting.page import ReportSection


def check(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="CLIP_OR_DIRECTORY", help="The videos to check.", readable=False),
    ],
    method: Annotated[
        str, typer.Option(metavar="NAME", help="The synchrony method. The others are weaker.")
    ] = "learned",
    as_json: JsonOption = False,
    report: ReportOption = None,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Test whether each clip shows a live face that speaks the recorded audio.

    Exits 0 if all are live, 1 if any is not, and otherwise 3 if any is inconclusive.
    """
    from talkproof.config import load_settings
    from talkproof.pipeline.scoring import PipelineConfig

    # A named file is always tried. Path.is_dir would raise on an invalid name.
    clips = [c for p in paths for c in (find_recordings(p) if os.path.isdir(p) else [p])]  # noqa: PTH112
    printer = ResultPrinter(as_json, report, clips)
    config = PipelineConfig.for_check(load_settings(), method)
    task = partial(_check_clip, config, report, Path.cwd() if cluster else Path())
    if len(clips) == 1 and cluster is None:  # the decoder's own limits save a worker's startup
        printer.print_result(*task(clips[0]))
        raise printer.finalize()

    from talkproof.workers.batch import TASK_TIMEOUT_S, create_executor

    with create_executor(len(clips), jobs, cluster) as executor:
        outputs = executor.map_unordered(task, clips, TASK_TIMEOUT_S)
        for clip, output in track_progress(outputs, len(clips), "Checking"):
            if isinstance(output, AcquisitionError):
                output = task(clip, output)
            printer.print_result(*output)
    raise printer.finalize()


def _check_clip(
    config: "PipelineConfig",
    report_path: Path | None,
    directory: Path,
    clip: Path,
    error: AcquisitionError | None = None,
) -> tuple[CheckResult, "ReportSection | None"]:
    """Check and plot one clip, in a worker whose working directory may not be `directory`."""
    from talkproof.pipeline.liveness import evaluate_liveness

    detailed = evaluate_liveness(error or directory / clip, config)
    return replace(detailed.result, path=str(clip)), create_section(report_path, clip, detailed)
