"""The library's settings. Those of the web service are in `service.settings`.

These are dataclasses because importing pydantic would add about 30% to a cold `check` command.
"""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import platformdirs

from talkproof.exceptions import SetupError

_MAX_AUDIO_DELAY_MS = 900  # within the offsets that the synchrony model searches
_CGROUP_ROOT = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class RuntimeSettings:
    """Settings that belong to a process, so that a remote worker uses its own."""

    models_directory: Path
    thread_count: int
    """Threads for one recording."""


@dataclass(frozen=True)
class Settings:
    """Settings of a `Verifier` or of one command, read once and then passed in."""

    home: Path
    database_url: str | None = field(repr=False)
    key: str | None = field(repr=False)
    grammar_path: Path | None
    model_paths: dict[str, Path]
    """ONNX files that replace the default matchers, by modality."""
    max_audio_delay_ms: int
    """How late the audio may be in `enroll`, `verify` and `identify`."""
    check_max_audio_delay_ms: int


@cache
def get_runtime_settings() -> RuntimeSettings:
    """Return this process's settings, read from the environment on the first call."""
    return RuntimeSettings(
        _read_path("MODELS") or platformdirs.user_cache_path("talkproof"),
        _read_integer("THREADS", count_usable_cores(), 1, 1024),
    )


def set_default_thread_count(thread_count: int) -> None:
    """Set this process's threads for one recording, unless TALKPROOF_THREADS is set."""
    os.environ["TALKPROOF_THREADS"] = os.environ.get("TALKPROOF_THREADS") or str(thread_count)
    get_runtime_settings.cache_clear()


def load_settings(
    home: str | os.PathLike[str] | None = None, database_url: str | None = None
) -> Settings:
    """Read the settings from the arguments and then from the environment.

    Args:
        home: The store's directory. If given, TALKPROOF_DATABASE_URL is ignored too.
        database_url: A PostgreSQL URL.

    Raises:
        SetupError: A variable has an invalid value.
    """
    if home is None:
        home = _read_path("HOME") or platformdirs.user_data_path("talkproof")
        database_url = database_url or os.environ.get("TALKPROOF_DATABASE_URL")
    model_paths = {name: _read_path(f"{name.upper()}_MODEL") for name in ("face", "voice")}
    return Settings(
        Path(home).expanduser(),
        database_url,
        os.environ.get("TALKPROOF_KEY"),
        _read_path("GRAMMAR"),
        {modality: path for modality, path in model_paths.items() if path},
        _read_integer("MAX_AUDIO_DELAY_MS", 450, 0, _MAX_AUDIO_DELAY_MS),
        _read_integer("CHECK_MAX_AUDIO_DELAY_MS", 200, 0, _MAX_AUDIO_DELAY_MS),
    )


def count_usable_cores(cgroup_root: Path = _CGROUP_ROOT) -> int:
    """Return the CPUs in this process's affinity mask, limited by a container's CPU quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        with suppress(OSError, ValueError):  # no such cgroup version, or a quota of "max"
            text = " ".join((cgroup_root / name).read_text() for name in names)
            quota_us, period_us = map(int, text.split())
            if quota_us > 0:
                return min(count or 1, math.ceil(quota_us / period_us))
    return count or 1


def _read_path(name: str) -> Path | None:
    value = os.environ.get(f"TALKPROOF_{name}")
    return Path(value).expanduser() if value else None


def _read_integer(name: str, default: int, min_value: int, max_value: int) -> int:
    value = os.environ.get(f"TALKPROOF_{name}", "").strip() or str(default)
    if not value.isdecimal() or not min_value <= int(value) <= max_value:
        raise SetupError(
            f"TALKPROOF_{name} must be an integer from {min_value} to {max_value}, not {value!r}."
        )
    return int(value)
