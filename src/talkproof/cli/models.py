"""`talkproof models`"""

from typing import Annotated

import typer

from talkproof.cli.options import MatchersOption
from talkproof.cli.output import escape_text, print_table
from talkproof.exceptions import SetupError

app = typer.Typer(help="The third-party model files.", no_args_is_help=True)


@app.command("list")
def list_models() -> None:
    """Show each file, and whether it is in the models directory."""
    from talkproof.config import get_runtime_settings
    from talkproof.models.catalog import ASSETS

    rows = [[a.path.name, a.purpose, a.license, "yes" if a.is_present() else "no"] for a in ASSETS]
    print_table(["File", "Purpose", "License", "Present"], rows)
    typer.echo(f"Directory: {escape_text(get_runtime_settings().models_directory)}")


@app.command("fetch")
def fetch_models(
    matchers: MatchersOption = "default",
    english_only: Annotated[
        bool, typer.Option("--english-only", help="Skip the digit recognizer, of 291 MB.")
    ] = False,
) -> None:
    """Download every missing file, so that talkproof works offline."""
    from talkproof.models.catalog import ASSETS, MATCHER_MODELS, WHISPER_FILES

    is_builtin, messages = matchers in ("builtin", "gmm-ubm"), []
    for asset in ASSETS:
        if (is_builtin and asset in MATCHER_MODELS) or (english_only and asset in WHISPER_FILES):
            continue
        try:
            asset.fetch_file()
        except SetupError as error:
            if is_builtin and asset in WHISPER_FILES:  # `builtin` must work without the hub
                typer.echo(f"Only English prompts will work. {escape_text(error)}", err=True)
            else:
                messages.append(str(error))
    list_models()
    if messages:
        raise SetupError("\n".join(messages))
