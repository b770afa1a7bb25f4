"""Finds the recordings in a directory tree."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from talkproof.exceptions import SetupError

_VIDEO_SUFFIXES = {
    *(".3g2", ".3gp", ".asf", ".avi", ".dv", ".f4v", ".flv", ".m2ts", ".m4v", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".qt", ".rm", ".rmvb", ".ts"),
    *(".vob", ".webm", ".wmv", ".wtv"),
}
AUDIO_SUFFIXES = {".aac", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav"}
_logger = logging.getLogger(__name__)


def find_recordings(directory: Path) -> list[Path]:
    """Return the sorted files with a media suffix, at any depth and through symbolic links.

    Raises:
        SetupError: There is no such file.
    """
    paths, suffixes = sorted(_walk_visible_files(directory)), _VIDEO_SUFFIXES | AUDIO_SUFFIXES
    clips = [path for path in paths if path.suffix.lower() in suffixes]
    if not clips:
        raise SetupError(f"{str(directory)!r} has no video files. Check the path and the suffixes.")
    if skipped_count := len(paths) - len(clips):
        _logger.info("%r: skipped %d file(s) with no media suffix", str(directory), skipped_count)
    return clips


def _walk_visible_files(directory: Path) -> Iterator[Path]:
    def log_error(error: OSError) -> None:
        _logger.warning("Skipped %r: %s", error.filename, error.strerror)

    visited = set(directory.resolve().parents)
    for parent, subdirectories, names in os.walk(directory, onerror=log_error, followlinks=True):
        if (real_path := Path(parent).resolve()) in visited:  # a symbolic link cycle
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        subdirectories.sort(key=lambda name: (Path(parent, name).is_symlink(), name))
        yield from (Path(parent, name) for name in names if not name.startswith("."))
