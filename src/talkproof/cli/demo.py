"""`talkproof demo`"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import talkproof
from talkproof.cli.output import check_output_path, print_note, print_table
from talkproof.cli.results import format_verdict
from talkproof.exceptions import AcquisitionError
from talkproof.results import ScoredResult, Verdict

if TYPE_CHECKING:
    from talkproof.pipeline.scoring import DetailedResult

_DEFAULT_REPORT = Path("talkproof-demo.html")


def demo(
    clip: Annotated[
        Path | None,
        typer.Argument(metavar="[CLIP]", help="Someone talking. Default: a sample clip."),
    ] = None,
    report: Annotated[
        Path, typer.Option(metavar="FILE.html", help="The report.")
    ] = _DEFAULT_REPORT,
) -> None:
    """Check a clip and three replay attacks on it, then enroll and verify its speaker.

    Only the report is kept. Exits 0 if each case gets the expected verdict.
    """
    from talkproof.models.catalog import SAMPLE_CLIP
    from talkproof.reporting.page import ReportSection, create_plots, write_report

    clip = clip or SAMPLE_CLIP.fetch_file()
    check_output_path(report, (".html", ".htm"), [clip])
    print_note(f"Checking {clip.name}, and replays forged from it")
    cases, rows = list(_run_cases(clip)), []
    cue_names = list(dict.fromkeys(name for *_, case in cases for name in case.result.cues))
    for title, expected, case in cases:
        result = case.result
        scores = [f"{result.cues[n].score:.1f}" if n in result.cues else "" for n in cue_names]
        offset = "" if result.offset_ms is None else f"{result.offset_ms:+d} ms"
        verdict = format_verdict(result) + ("" if result.verdict is expected else " (WRONG)")
        rows.append([title, verdict, result.reason or "", *scores, offset])
    print_table(["Case", "Verdict", "Reason", *cue_names, "Offset"], rows)
    write_report(report, [ReportSection(title, c.result, create_plots(c)) for title, _, c in cases])
    all_correct = all(case.result.verdict is expected for _, expected, case in cases)
    print_note(f"{'Every' if all_correct else 'Not every'} verdict is right. Report: {report}")
    raise typer.Exit(0 if all_correct else 1)


def _run_cases(clip: Path) -> Iterator[tuple[str, Verdict, "DetailedResult[ScoredResult]"]]:
    """Yield each case's title, expected verdict and result."""
    from talkproof.attacks.demo import create_replay_attacks, split_clip
    from talkproof.pipeline.liveness import evaluate_liveness
    from talkproof.pipeline.scoring import PipelineConfig

    genuine = evaluate_liveness(clip, config := PipelineConfig())
    if genuine.result.verdict is Verdict.INCONCLUSIVE:
        raise AcquisitionError(str(genuine.result.reason), genuine.result.message)
    yield "the clip itself", Verdict.LIVE, genuine
    attacks = create_replay_attacks(clip)
    for title, video in attacks.items():
        yield title, Verdict.NOT_LIVE, evaluate_liveness(video, config)
    if not genuine.result.passed:
        return
    if not (halves := split_clip(clip)):
        print_note(
            "The clip is too short to split, so enrollment and verification both use it all."
        )
    first, second = halves or (clip, clip)
    with tempfile.TemporaryDirectory() as home, talkproof.Verifier(home) as verifier:
        (result,) = verifier.enroll("demo", [first], matchers="builtin").clips
        if not result.passed:
            raise AcquisitionError(str(result.reason), result.message)
        photo, verify = attacks["photo with the voice"], verifier.verify_in_detail
        yield "verify: the owner", Verdict.ACCEPT, verify("demo", second, None)
        yield "verify: their photo", Verdict.REJECT, verify("demo", photo, None)
        challenge = verifier.challenge("demo")
        yield "verify: an old video", Verdict.REJECT, verify("demo", second, challenge.id)
