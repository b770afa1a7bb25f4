"""Reads a corpus: its clips and their word timings."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from talkproof.discovery import AUDIO_SUFFIXES, find_recordings
from talkproof.evaluation.csv_io import Row, read_csv
from talkproof.exceptions import SetupError

WORLD_SPLITS = ("train", "world", "training")
DEVELOPMENT_SPLITS = ("dev", "devel", "development", "validation", "val")
TEST_SPLITS = ("test", "eval", "evaluation", "testing")


class _HasSplit(Protocol):
    @property
    def split(self) -> str: ...


_Row = TypeVar("_Row", bound=_HasSplit)


@dataclass(frozen=True)
class Clip:
    path: Path
    speaker: str
    split: str
    words: tuple[str, ...]
    """Empty if the sentence is unknown."""
    name: str = field(compare=False)
    """The path as written in the manifest. It is the clip's id in score files and trial lists."""
    columns: Mapping[str, str] = field(compare=False)


@dataclass(frozen=True)
class TimedWord:
    path: Path
    word: str
    start_s: float
    end_s: float


def read_manifest(file: Path) -> list[Clip]:
    """Read the clips of a CSV file, or of a directory with one subdirectory per speaker.

    Raises:
        SetupError: The manifest is malformed or empty, or a clip is missing or listed twice.
    """
    if file.is_dir():
        return _read_speaker_directories(file)
    clips = []
    for path, name, row in read_path_rows(file, ["speaker"]):
        columns = {column: normalize_text(cell) for column, cell in row.cells.items() if column}
        words = _split_words(row.cells.get("sentence", ""))
        clips.append(Clip(path, columns["speaker"], columns.get("split", ""), words, name, columns))
    return clips


def read_path_rows(file: Path, required: Sequence[str]) -> list[tuple[Path, str, Row]]:
    """Return each row of a manifest, with its resolved path and its path as written."""
    rows: dict[Path, tuple[Path, str, Row]] = {}
    for row in read_csv(file, ["path", *required]):
        if (path := _resolve_path(row)) in rows:
            raise row.create_error(f"{row.cells['path']} is listed twice. Remove one row.")
        rows[path] = path, Path(row.cells["path"].replace("\\", "/")).as_posix(), row
    if not rows:
        raise SetupError(f"{file} lists no clips. Add a row for each.")
    return list(rows.values())


def _read_speaker_directories(directory: Path) -> list[Clip]:
    clips: dict[Path, Clip] = {}
    for path in find_recordings(directory):
        if path.suffix.lower() in AUDIO_SUFFIXES:  # corpora often include extracted audio
            continue
        if len((name := path.relative_to(directory)).parts) == 1:
            raise SetupError(
                f"{str(path)!r} is in no speaker's directory. Move it to one, or use a CSV file."
            )
        speaker, path = normalize_text(name.parts[0]), path.resolve()
        clips.setdefault(path, Clip(path, speaker, "", (), name.as_posix(), {"speaker": speaker}))
    if not clips:
        raise SetupError(f"{str(directory)!r} contains audio files, but no video.")
    return list(clips.values())


def group_by_speaker(clips: Iterable[Clip]) -> dict[str, list[Clip]]:
    groups: dict[str, list[Clip]] = {}
    for clip in clips:
        groups.setdefault(clip.speaker, []).append(clip)
    return groups


def select_split(
    clips: list[_Row], split: str | None, default_names: Sequence[str] = TEST_SPLITS
) -> list[_Row]:
    """Return the clips of `split`. If it is None, use `default_names`, or the only split.

    Raises:
        SetupError: No split matches, or several do.
    """
    splits = {clip.split for clip in clips}
    if split is None and len(splits) == 1:
        return clips
    names = default_names if split is None else [normalize_text(split)]
    if not (matches := [name for name in names if name in splits]):
        known = ", ".join(sorted(splits - {""})) or "none"
        raise SetupError(f"The manifest has no split named '{names[0]}'. Select one of: {known}.")
    if len(matches) > 1:  # `eval` is the test set of some corpora and the development set of others
        raise SetupError(
            f"The manifest has both '{matches[0]}' and '{matches[1]}'. Select one as the split."
        )
    return [clip for clip in clips if clip.split == matches[0]]


def read_word_timings(manifest: Path) -> list[TimedWord]:
    """Read each `words.csv` or `*-words.csv` in the directory of a CSV manifest.

    Raises:
        SetupError: A file is malformed, or has an invalid path or time span.
    """
    timings = []
    files = set() if manifest.is_dir() else set(manifest.parent.glob("*words.csv")) - {manifest}
    for file in sorted(file for file in files if re.search(r"(^|[^a-z])words", file.name)):
        for row in read_csv(file, ["path", "word", "start_s", "end_s"]):
            start_s, end_s = _parse_seconds(row, "start_s"), _parse_seconds(row, "end_s")
            if not 0 <= start_s < end_s < math.inf:
                raise row.create_error(f"expected 0 <= start_s < end_s, not {start_s}, {end_s}.")
            word = " ".join(_split_words(row.cells["word"]))
            timings.append(TimedWord(_resolve_path(row), word, start_s, end_s))
    return timings


def normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _resolve_path(row: Row) -> Path:
    try:
        return (row.file.parent / row.cells["path"].replace("\\", "/")).resolve(strict=True)
    except (OSError, ValueError) as error:
        message = f"there is no file '{row.cells['path']}'. Paths are relative to this CSV file."
        raise row.create_error(message) from error


def _split_words(sentence: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", re.sub("['\u2019]", "", normalize_text(sentence))))


def _parse_seconds(row: Row, column: str) -> float:
    try:
        return float(row.cells[column].replace(",", "."))
    except ValueError as error:
        raise row.create_error(f"{column} '{row.cells[column]}' is not a number.") from error
