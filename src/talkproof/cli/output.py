"""Terminal output: results go to standard output, and everything else to standard error."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import typer

from talkproof.exceptions import SetupError

if TYPE_CHECKING:
    from talkproof.storage.store import Store

_T = TypeVar("_T")
_PROGRESS_INTERVAL_S = 5


def escape_text(text: object) -> str:
    """Escape control characters, so that a file name cannot send commands to the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def print_note(text: str) -> None:
    typer.echo(escape_text(text), sys.stderr)


def format_time(timestamp: datetime) -> str:
    return timestamp.isoformat(timespec="seconds")


def open_store() -> "Store":
    from talkproof.config import load_settings
    from talkproof.storage.store import Store

    return Store(load_settings())


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "", caption: str = ""
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(
        title=Text(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False
    )
    table.min_width = len(title)  # otherwise the title wraps
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text.from_ansi(str(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)
    if caption:
        console.print(Text(f"{caption}\n"), width=100)


def track_progress(items: Iterable[_T], total: int, description: str) -> Iterator[_T]:
    """Yield `items`, with a progress bar on a terminal or else a log line every few seconds."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        console = Console(stderr=True, soft_wrap=True)
        # Results are printed above the bar, unless standard output is redirected.
        with Progress(
            *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
        ) as progress:
            yield from progress.track(items, total, description=description)
        return
    last_report_s = time.monotonic()
    for count, item in enumerate(items, start=1):
        yield item
        if time.monotonic() - last_report_s > _PROGRESS_INTERVAL_S:
            print_note(f"{description}: {count} of {total}")
            last_report_s = time.monotonic()


def check_output_path(path: Path, suffixes: Sequence[str], inputs: Iterable[Path] = ()) -> None:
    """Raise SetupError before any work, unless `path` is writable and is none of `inputs`."""
    name = escape_text(path)
    if path.suffix.lower() not in suffixes:
        raise SetupError(f"The name of '{name}' must end in {suffixes[0]}.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise SetupError(f"'{name}' is also an input. Choose another name.")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    is_writable = os.access(path if path.exists() else path.parent, os.W_OK)
    if path.is_dir() or not path.parent.is_dir() or not is_writable:
        raise SetupError(f"Cannot write '{name}'. Choose another path.")
