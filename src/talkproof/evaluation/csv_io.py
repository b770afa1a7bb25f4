"""Reads CSV files in the dialects that spreadsheets save, and writes them with formulas escaped."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from talkproof.exceptions import SetupError

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_Records = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Row:
    file: Path
    line_number: int
    cells: dict[str, str]

    def create_error(self, message: str) -> SetupError:
        return SetupError(f"{self.file}, line {self.line_number}: {message}")


def read_lines(file: Path) -> list[str]:
    """Return the lines of a UTF-8 file. Raises SetupError if it cannot be read."""
    try:
        return file.read_text("utf-8-sig").splitlines(keepends=True)
    except OSError as error:
        raise SetupError(f"Cannot read {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SetupError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def read_csv(file: Path, required: Sequence[str], nullable: Sequence[str] = ()) -> Iterator[Row]:
    """Yield the rows below the header, with cells by lower-case column name.

    Raises:
        SetupError: The file is malformed, a `required` or `nullable` column is missing, or a
            `required` cell is empty.
    """
    try:
        header, records = _find_header(file, [*required, *nullable])
        for number, cells in records:
            if not any(cells) or [cell.lower() for cell in cells] == header:
                continue
            row = Row(file, number, dict(zip(header, cells + [""] * len(header), strict=False)))
            if any(cells[len(header) :]):
                raise row.create_error("more cells than columns. Quote text that has commas.")
            if empty_columns := [name for name in required if not row.cells[name]]:
                raise row.create_error(f"the '{empty_columns[0]}' cell is empty.")
            yield row
    except csv.Error as error:
        raise SetupError(f"{file} is not CSV: {error}. Save it as 'CSV UTF-8'.") from error


def has_columns(file: Path, columns: Sequence[str]) -> bool:
    """Return whether `file` is a readable CSV file with all of `columns`."""
    try:
        return bool(_find_header(file, columns))
    except (SetupError, csv.Error):
        return False


def _find_header(file: Path, columns: Sequence[str]) -> tuple[list[str], _Records]:
    """Detect the delimiter, and return the header and the numbered records after it."""
    lines = read_lines(file)
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        records = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        for _, cells in records:
            header = [cell.lower() for cell in cells]
            if set(columns) <= set(header):
                if duplicates := [name for name in header if name and header.count(name) > 1]:
                    raise SetupError(f"{file} has two columns named '{duplicates[0]}'. Remove one.")
                return header, records
    raise SetupError(f"{file} needs a header row with the columns {', '.join(columns)}, in UTF-8.")


def write_csv(file: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with file.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        csv.writer(stream).writerows([header, *(map(_escape_formula, row) for row in rows)])


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell
