"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")]
ReportOption = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Write an HTML report with plots.")
]
PersonArgument = Annotated[
    str, typer.Argument(metavar="PERSON", help="The name or id that you know them by.")
]
ClipsArgument = Annotated[
    list[Path], typer.Argument(metavar="CLIP", help="Videos of them talking.", readable=False)
]
ManifestArgument = Annotated[
    Path,
    typer.Argument(
        metavar="MANIFEST",
        help="A CSV file of path, speaker, split and sentence, or a directory per speaker.",
    ),
]
MatchersOption = Annotated[
    str,
    typer.Option(
        "--matchers",
        metavar="NAME",
        help="default (SFace and WeSpeaker), builtin (weaker, but needs no download), or gmm-ubm "
        "(builtin, with the paper's voice matcher).",
    ),
]
JobsOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Worker processes. Default: one per core.")
]
ClusterOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write the report and the scores here.")
]
UnnamedOption = Annotated[
    str | None,
    typer.Option(
        metavar="PATTERN",
        help="Speakers such as 'anon*', whose ids may not be distinct people. Never enrolled.",
    ),
]
