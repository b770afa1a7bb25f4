"""The `talkproof` command. Each command imports its dependencies when it runs, for a fast help."""

import atexit
import gc
import logging
import sys
from typing import Annotated

import typer

import talkproof
from talkproof import exceptions
from talkproof.cli import (
    calibrate,
    check,
    demo,
    evaluate,
    forge,
    keys,
    models,
    people,
    serve,
    verify,
)

_EXIT_CODES: dict[type[Exception], int] = {exceptions.LockedOut: 1, exceptions.AcquisitionError: 3}
_HINTS: dict[type[Exception], str] = {
    exceptions.MatcherDownloadError: " Or use `--matchers builtin`, which needs no download.",
    exceptions.PersonExistsError: " The option for that is --replace.",
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    check.check,
    verify.enroll,
    verify.challenge,
    verify.verify,
    verify.identify,
    serve.serve,
    evaluate.evaluate,
    evaluate.rates,
    calibrate.calibrate,
):
    app.command()(command)
for name, group in {"people": people, "keys": keys, "forge": forge, "models": models}.items():
    app.add_typer(group.app, name=name)


@app.callback(invoke_without_command=True)
def print_version(
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Verifies a person from a few seconds of them talking to a camera."""
    if version:
        typer.echo(f"talkproof {talkproof.__version__}")
        raise typer.Exit


def main() -> None:
    atexit.register(gc.freeze)  # the last collections would take a tenth of a short command
    logging.getLogger("talkproof").setLevel(logging.INFO)
    if logging.lastResort:  # it writes to the current sys.stderr, which a progress bar replaces
        logging.lastResort.setLevel(logging.INFO)
    try:
        app()
    except (
        exceptions.SetupError,
        exceptions.LockedOut,
        exceptions.AcquisitionError,
        OSError,
    ) as error:
        typer.echo(f"Error: {error}{_HINTS.get(type(error), '')}", err=True)
        sys.exit(_EXIT_CODES.get(type(error), 2))
