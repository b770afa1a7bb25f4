"""The `talkproof keys` commands."""

from contextlib import closing
from typing import Annotated

import typer

from talkproof.cli.output import open_store, print_note
from talkproof.exceptions import SetupError

app = typer.Typer(help="Manage the encryption key and the API keys.", no_args_is_help=True)


@app.command()
def new() -> None:
    """Print a random key, for TALKPROOF_KEY. Nothing is stored."""
    from talkproof.storage.encryption import Key

    typer.echo(Key.generate().to_base64())


@app.command()
def rotate() -> None:
    """Encrypt every template under a new key. With TALKPROOF_KEY, set it to NEW,OLD first."""
    with closing(open_store()) as store:
        template_count = store.people.rotate_key()
    print_note(f"Encrypted {template_count} templates under the new key. Back it up.")
    for path in sorted(store.home.glob("key.retired-*")):
        print_note(f"Delete {path} once no backup needs it.")


@app.command()
def api(
    keep_old: Annotated[
        bool, typer.Option("--keep-old", help="Keep earlier keys valid until `keys revoke`.")
    ] = False,
) -> None:
    """Print a new API key for the service. Earlier keys are revoked immediately."""
    with closing(open_store()) as store:
        typer.echo(key := store.api_keys.create_key())
        if not keep_old:
            store.api_keys.revoke_other_keys(key)


@app.command()
def revoke() -> None:
    """Revoke every API key except the one that is read from standard input."""
    key = typer.prompt("The key to keep", hide_input=True, err=True).strip()
    with closing(open_store()) as store:
        if not store.api_keys.is_valid_key(key):
            raise SetupError("That is not one of this store's API keys. Nothing was revoked.")
        store.api_keys.revoke_other_keys(key)
