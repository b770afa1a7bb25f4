"""The `talkproof people` commands."""

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import talkproof
from talkproof.cli.options import JsonOption, PersonArgument
from talkproof.cli.output import escape_text, format_time, open_store, print_note, print_table

app = typer.Typer(help="List, show, export and delete enrolled people.", no_args_is_help=True)

_MAX_AUDIT_ENTRIES = 10


@app.command("list")
def list_people(as_json: JsonOption = False) -> None:
    """List everyone who is enrolled."""
    with closing(open_store()) as store:
        people = store.people.list_people()
    if as_json:
        for person in people:
            typer.echo(json.dumps(asdict(person), default=format_time))
    elif people:
        rows = [
            [escape_text(p.name), format_time(p.enrolled_at), *p.models.values()] for p in people
        ]
        print_table(["Person", "Enrolled", "Face model", "Voice model"], rows)
    else:
        print_note("No one is enrolled yet. Start with `talkproof enroll`.")


@app.command()
def show(person: PersonArgument, as_json: JsonOption = False) -> None:
    """Show one person, with their latest audit entries."""
    with closing(open_store()) as store:
        record = store.people.get_person(person)
        entries = store.audit.list_entries(record.name, limit=_MAX_AUDIT_ENTRIES)
    if as_json:
        document = asdict(record) | {"audit": list(map(asdict, entries))}
        typer.echo(json.dumps(document, default=format_time))
        return
    typer.echo(f"{escape_text(record.name)}, enrolled {format_time(record.enrolled_at)}")
    typer.echo(f"Models: {escape_text(', '.join(record.models.values()))}")
    rows = [
        [format_time(e.at), e.action, e.outcome, e.details.get("reason") or ""] for e in entries
    ]
    print_table(["When", "Action", "Outcome", "Reason"], rows)


@app.command()
def export(
    person: PersonArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new, owner-only file.")
    ] = None,
) -> None:
    """Print all that is stored about a person as JSON, with their templates decrypted."""
    with talkproof.Verifier() as verifier:
        text = json.dumps(verifier.export(person), default=format_time)
    if out:
        out.touch(0o600, exist_ok=False)
        out.write_text(text + "\n")
    else:
        typer.echo(text)


@app.command()
def delete(person: PersonArgument) -> None:
    """Erase a person's templates and challenges."""
    with closing(open_store()) as store:
        store.people.delete_person(person)
    print_note(f"Deleted {person}.")
