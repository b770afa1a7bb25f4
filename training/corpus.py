"""The train split, its cross-validation folds, and a disk cache for slow steps."""

import os
import pickle
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

import numpy as np

from talkproof.config import count_usable_cores
from talkproof.evaluation.manifest import Clip, read_manifest, select_split
from talkproof.face.track import FaceTrack
from talkproof.pad.base import Presentation

FOLD_COUNT = 3
SPLICE_SPEAKER = "grid-s1"
"""Never held out, since the same-sentence dubs are spliced from this speaker's audio."""
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Corpus:
    manifest_path: Path
    cache_directory: Path

    def read_clips(self, split: str = "train") -> list[Clip]:
        return select_split(read_manifest(self.manifest_path), split)

    def assign_folds(self) -> dict[str, int]:
        """Return each speaker's fold. Round-robin in name order stratifies them by source."""
        speakers = sorted({clip.speaker for clip in self.read_clips()} - {SPLICE_SPEAKER})
        return {SPLICE_SPEAKER: -1} | {name: i % FOLD_COUNT for i, name in enumerate(speakers)}

    def get_or_compute(self, key: str, compute_value: Callable[[], _Result]) -> _Result:
        """Return the value that is cached under `key`, after computing it if it is missing."""
        path = self.cache_directory / f"{key}.pickle"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path = path.with_suffix(f".{os.getpid()}")
            temporary_path.write_bytes(pickle.dumps(compute_value()))
            temporary_path.replace(path)
        return pickle.loads(path.read_bytes())


def get_clip_id(clip: Clip) -> str:
    return f"{clip.speaker}-{clip.path.stem}"


def is_wild(clip: Clip) -> bool:
    """Return whether `clip` is from any source other than the GRID studio corpus."""
    return not clip.speaker.startswith("grid")


def create_rng(*seed_keys: object) -> np.random.Generator:
    """Return a generator that is seeded by `seed_keys`, identically in every process."""
    return np.random.default_rng(zlib.crc32(repr(seed_keys).encode()))


def find_longest_track(presentation: Presentation) -> FaceTrack | None:
    return max(presentation.tracks, key=lambda track: track.visible.sum(), default=None)


def require_longest_track(presentation: Presentation, path: Path) -> FaceTrack:
    """Return the longest track. Raises ValueError, which names `path`, if there is none."""
    if (track := find_longest_track(presentation)) is None:
        raise ValueError(f"No face was detected in {path}.")
    return track


def map_in_parallel(
    function: Callable[..., _Result], *arguments: Iterable[object]
) -> list[_Result]:
    with ProcessPoolExecutor(count_usable_cores(), get_context("spawn")) as executor:
        return list(executor.map(function, *arguments))
