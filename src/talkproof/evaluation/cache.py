"""A content-addressed disk cache of NumPy arrays, with no pickle.

It does not use `diskcache`, whose SQLite index is unsafe on the network file system that Dask
workers share, and which would replace only the pruning and none of the hashing or serialization.
"""

import hashlib
import io
import os
import pickle
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import talkproof

MAX_CACHE_BYTES = 20 * 2**30
_MAX_SMALL_ENTRY_BYTES = 2**17
_SUFFIX = ".talkproof.npz"
Arrays = Mapping[str, NDArray[Any]]


def compute_fingerprint(value: object) -> str:
    """Return a SHA-256 of nested values. A Path is hashed by contents, so a corpus can move."""
    if isinstance(value, Path):
        with suppress(OSError):
            if value.is_file():
                return _hash_file(value, (stat := value.stat()).st_size, stat.st_ctime_ns)
        return ""
    if is_dataclass(value):
        value = [type(value).__name__, *(getattr(value, field.name) for field in fields(value))]
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        value = " ".join(map(compute_fingerprint, value))
    return hashlib.sha256(value if isinstance(value, bytes) else ascii(value).encode()).hexdigest()


class _CanonicalPickler(pickle.Pickler):
    def persistent_id(self, value: object) -> list[bytes] | None:
        """Sort each set, whose order depends on the process's hash seed."""
        return (
            sorted(map(pickle_canonically, value)) if isinstance(value, set | frozenset) else None
        )


def pickle_canonically(value: object) -> bytes:
    """Return the same bytes in every process. They are for hashing, and cannot be loaded."""
    _CanonicalPickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


@cache
def _hash_file(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _hash_package() -> str:
    files = sorted(Path(talkproof.__file__).parent.rglob("*"))
    return compute_fingerprint([f for f in files if f.suffix in (".py", ".onnx", ".npz", ".json")])


@dataclass(frozen=True)
class Cache:
    """Any change to the package's code or models invalidates every entry."""

    directory: Path

    def create_directory(self) -> None:
        self.directory.mkdir(0o700, parents=True, exist_ok=True)

    def get(self, key: object) -> Arrays | None:
        """Return the entry, or None if it is missing or corrupt."""
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):
            with np.load(path := self._get_path(key), allow_pickle=False) as archive:
                arrays = dict(archive)
            os.utime(path)
            return arrays
        return None

    def put(self, key: object, values: Mapping[str, ArrayLike]) -> Arrays:
        """Write the entry atomically and with mode 0600, since it may hold biometric data."""
        contents, arrays = io.BytesIO(), {name: np.asarray(v) for name, v in values.items()}
        np.savez(contents, allow_pickle=False, **arrays)
        with suppress(OSError):  # a failed write is only a later cache miss
            self.create_directory()
            with tempfile.NamedTemporaryFile(dir=self.directory, suffix=_SUFFIX, delete=False) as f:
                f.write(contents.getbuffer())
            Path(f.name).replace(self._get_path(key))
        return arrays

    def get_or_compute(self, key: object, compute: Callable[[], Mapping[str, ArrayLike]]) -> Arrays:
        return self.put(key, compute()) if (arrays := self.get(key)) is None else arrays

    def prune(self) -> None:
        """Evict the least recently used entries down to MAX_CACHE_BYTES, large entries first."""
        with suppress(OSError):  # a concurrent run may have evicted the entry
            entries = [(path.stat(), path) for path in self.directory.glob(f"*{_SUFFIX}")]
            entries.sort(key=lambda e: (e[0].st_size > _MAX_SMALL_ENTRY_BYTES, -e[0].st_mtime))
            total_bytes = 0
            for stat, path in entries:
                if (total_bytes := total_bytes + stat.st_size) > MAX_CACHE_BYTES:
                    path.unlink()

    def _get_path(self, key: object) -> Path:
        return self.directory / f"{compute_fingerprint((_hash_package(), key))}{_SUFFIX}"
