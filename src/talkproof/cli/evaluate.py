"""`talkproof evaluate` and `rates`"""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from talkproof.cli.options import (
    ClusterOption,
    JobsOption,
    ManifestArgument,
    MatchersOption,
    OutOption,
    UnnamedOption,
)
from talkproof.cli.output import (
    check_output_path,
    escape_text,
    print_note,
    print_table,
    track_progress,
)
from talkproof.exceptions import SetupError

if TYPE_CHECKING:
    from talkproof.evaluation.external.results import ExternalResults
    from talkproof.evaluation.output_directory import OutputDirectory
    from talkproof.evaluation.results import EvaluationResults

TrialsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The test trials: a Kaldi or VoxCeleb list.")
]
DevTrialsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The trials that set the thresholds.")
]


def evaluate(
    manifest: ManifestArgument,
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="By default `test`, or every clip if none is split."),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A synchrony method, or `all`. May be repeated. "
            "By default learned, coia, cancor, coia-zero and cancor-zero.",
        ),
    ] = None,
    face: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A face method to train, or `all`. May be repeated."),
    ] = None,
    matchers: MatchersOption = "builtin",
    grammar: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The sentences' grammar, to evaluate them as prompts too."
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Split the rates by this column. May be repeated."),
    ] = None,
    unnamed: UnnamedOption = None,
    trials: TrialsOption = None,
    dev_trials: DevTrialsOption = None,
    genuine: Annotated[
        Path | None,
        typer.Option(
            metavar="MANIFEST",
            help="For third-party attacks: a corpus whose development split sets the thresholds.",
        ),
    ] = None,
    bpcer: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            help="For third-party attacks: the share of genuine clips rejected. Default: 0.04.",
        ),
    ] = None,
    out: OutOption = None,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default in the user's cache directory.")
    ] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Use a temporary cache.")] = False,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Measure liveness and identity error rates on a corpus, against attacks built from it.

    A manifest with a `kind` column lists third-party attacks, which are scored as they are.
    An interrupted run resumes. For another system's scores, see `talkproof rates`.
    """
    import platformdirs

    from talkproof.config import load_settings
    from talkproof.evaluation.external.manifest import is_attack_manifest
    from talkproof.evaluation.external.runner import DEFAULT_BPCER, ExternalEvaluation
    from talkproof.evaluation.jobs import create_job_runner
    from talkproof.evaluation.runner import Evaluation

    if no_cache and (cache or cluster):
        raise SetupError("--no-cache cannot be combined with --cache or --cluster.")
    evaluation: Evaluation | ExternalEvaluation
    if is_attack_manifest(manifest):
        if method or face or grammar or by or unnamed or trials or dev_trials:
            raise SetupError(
                f"{manifest} lists third-party attacks, so --method, --face, --grammar, --by, "
                "--unnamed and trial lists do not apply."
            )
        bpcer = DEFAULT_BPCER if bpcer is None else bpcer
        evaluation = ExternalEvaluation(
            manifest, load_settings(), split=split, genuine=genuine, bpcer=bpcer
        )
    elif genuine or bpcer is not None:
        raise SetupError("--genuine and --bpcer need a manifest with the columns path and kind.")
    else:
        evaluation = Evaluation(
            manifest,
            load_settings(),
            split=split,
            methods=method or [],
            face_methods=face or [],
            matchers=matchers,
            grammar=grammar,
            group_columns=by or [],
            unnamed=unnamed,
            trials=trials,
            development_trials=dev_trials,
        )
    output = _prepare_output(
        out, [manifest, trials, dev_trials, grammar, genuine], with_scores=True
    )
    if not no_cache:
        cache = cache or platformdirs.user_cache_path("talkproof-evaluation")
        print_note(f"Faces and voices from the corpus are cached in {cache}")
    with create_job_runner(len(evaluation.clips), jobs, cluster, cache, track_progress) as runner:
        results = evaluation.run(runner)
    _report_results(results, output)


def rates(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="SCORES", help="One file per system: bob's CSV, or Kaldi's."),
    ],
    dev: Annotated[
        list[Path] | None,
        typer.Option(metavar="SCORES", help="Development scores: once for each system, in order."),
    ] = None,
    trials: TrialsOption = None,
    dev_trials: DevTrialsOption = None,
    out: OutOption = None,
) -> None:
    """Compute identity error rates and curves for any systems' scores, side by side."""
    from talkproof.evaluation.results import EvaluationResults
    from talkproof.evaluation.score_io import read_scores
    from talkproof.evaluation.scores import SystemScores

    if dev and len(dev) != len(files):
        raise SetupError(f"Give --dev once for each of the {len(files)} score file(s), or never.")
    for file, other in [*zip(files, dev or [], strict=False), *((f, trials) for f in files)]:
        if other and file.resolve() == other.resolve():
            raise SetupError(f"{file} is given twice. The test scores need a file of their own.")
    if trials and all(file.suffix.lower() == ".csv" for file in files):
        raise SetupError("bob's CSV files name their own trials. Omit --trials.")
    if dev_trials and all(file.suffix.lower() == ".csv" for file in dev or []):
        raise SetupError("--dev-trials needs --dev scores that are not bob's CSV. Omit it.")
    output = _prepare_output(out, [*files, *(dev or []), trials, dev_trials], with_scores=False)
    scores = [
        SystemScores(
            str(file), read_scores(file, trials), read_scores(dev[i], dev_trials) if dev else None
        )
        for i, file in enumerate(files)
    ]
    _report_results(EvaluationResults(scores), output)


def _prepare_output(
    directory: Path | None, inputs: list[Path | None], *, with_scores: bool
) -> "OutputDirectory | None":
    from talkproof.evaluation.output_directory import OutputDirectory

    if directory is None:
        return None
    check_output_path(directory / "report.html", [".html"])
    output = OutputDirectory(directory, with_scores)
    output.check_overwrite(filter(None, inputs))
    return output


def _report_results(
    results: "EvaluationResults | ExternalResults", output: "OutputDirectory | None"
) -> None:
    from talkproof.evaluation.results import EvaluationResults
    from talkproof.reporting import external_tables, tables

    if isinstance(results, EvaluationResults):
        table_list, legend = tables.create_all_tables(results.summary), tables.LEGEND
    else:
        table_list = list(external_tables.create_tables(results.summary))
        legend = external_tables.LEGEND
    if output:  # before printing, so that a closed pipe loses no results
        from talkproof.reporting.evaluation import write_evaluation_report

        with output.replace_files() as directory:
            if output.with_scores:
                results.write_score_files(directory)
            write_evaluation_report(directory, results, shlex.join(["talkproof", *sys.argv[1:]]))
    for table in table_list:
        header, *rows = (list(map(escape_text, row)) for row in (table.header, *table.rows))
        print_table(header, rows, escape_text(table.title), table.note)
    typer.echo(legend)
    if output:
        print_note(f"Report: {output.path / 'report.html'}")
