"""`talkproof enroll`, `challenge`, `verify` and `identify`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import talkproof
from talkproof.cli.options import (
    ClipsArgument,
    JsonOption,
    MatchersOption,
    PersonArgument,
    ReportOption,
)
from talkproof.cli.output import format_time, print_note
from talkproof.cli.results import ResultPrinter, create_section


def enroll(
    person: PersonArgument,
    clips: ClipsArgument,
    matchers: MatchersOption = "default",
    replace: Annotated[bool, typer.Option("--replace", help="Replace an enrollment.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Enroll a person from live clips of them talking. About 20 seconds in all works best."""
    with talkproof.Verifier(matchers=matchers) as verifier:
        enrollment = verifier.enroll(person, clips, replace=replace)
    printer = ResultPrinter(as_json)
    for result in enrollment.clips:
        printer.print_result(result)
    exit_status = printer.finalize()
    print_note(f"{enrollment.person} is enrolled." if enrollment.passed else "Nothing was stored.")
    raise exit_status


def challenge(
    person: PersonArgument,
    language: Annotated[
        str,
        typer.Option(metavar="CODE", help="Such as pl or pt-BR. Outside English, eight digits."),
    ] = "en",
    as_json: JsonOption = False,
) -> None:
    """Issue a random prompt for a person to say. It allows one attempt, within two minutes."""
    with talkproof.Verifier() as verifier:
        issued = verifier.challenge(person, language)
    if as_json:
        typer.echo(json.dumps(asdict(issued), default=format_time))
    else:
        typer.echo(f"Say:        {issued.prompt}\nChallenge:  {issued.id}")
        typer.echo(f"Expires at: {format_time(issued.expires_at)}")


def verify(
    person: PersonArgument,
    clips: ClipsArgument,
    challenge: Annotated[
        str | None, typer.Option(metavar="ID", help="From `talkproof challenge`.")
    ] = None,
    no_prompt: Annotated[
        bool, typer.Option("--no-prompt", help="For stored footage: a replayed video will pass.")
    ] = False,
    as_json: JsonOption = False,
    report: ReportOption = None,
) -> None:
    """Test whether each clip is this person, live, saying the prompt.

    Exits 0 if all are accepted, 1 if any is rejected, and otherwise 3 if any is inconclusive.
    """
    if (challenge is None) != no_prompt:
        raise talkproof.SetupError(
            "Give either --challenge ID or, for stored footage, --no-prompt."
        )
    printer = ResultPrinter(as_json, report, clips)
    with talkproof.Verifier() as verifier:
        for clip in clips:
            detailed = verifier.verify_in_detail(person, clip, challenge)
            printer.print_result(detailed.result, create_section(report, clip, detailed))
    raise printer.finalize()


def identify(
    clip: Annotated[Path, typer.Argument(metavar="CLIP", readable=False)],
    as_json: JsonOption = False,
) -> None:
    """Find which enrolled person is speaking in a live clip.

    Exits 0 on a match, 1 if there is none, and 3 if the result is inconclusive.
    """
    printer = ResultPrinter(as_json)
    with talkproof.Verifier() as verifier:
        printer.print_result(verifier.identify(clip))
    raise printer.finalize()
