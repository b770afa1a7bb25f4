"""Selects the audio that is dubbed over a clip, as in Eveno and Besacier's two replay attacks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.random import Generator

from talkproof.attacks.audio import splice_audio
from talkproof.audio.vad import Speech, detect_speech
from talkproof.evaluation.manifest import Clip, TimedWord
from talkproof.exceptions import AcquisitionError, Reason
from talkproof.media.recording import decode_audio
from talkproof.types import FloatArray

DUBS_PER_CLIP = 4
_CANDIDATE_COUNT = 12
_Segments = tuple[tuple[Path, float, float], ...]


@dataclass(frozen=True)
class Donor:
    speaker: str
    words: tuple[str, ...]
    source: Path | _Segments
    """A whole clip, or (clip, start_s, end_s) segments to splice."""

    def load_speech(self) -> Speech:
        """Decode the audio. Raises AcquisitionError if it is unreadable or has no speech."""
        if isinstance(self.source, Path):
            audio = _load_audio(self.source)
        else:
            audio = splice_audio([(_load_audio(path), a, b) for path, a, b in self.source])
        if not (speech := detect_speech(audio)).active.any():
            raise AcquisitionError(Reason.NO_SPEECH, f"Donor {self.speaker!r} has no speech.")
        return speech


def _load_audio(path: Path) -> FloatArray:
    return _decode_audio_cached(path, path.stat().st_ctime_ns if path.exists() else 0)


@lru_cache(16)
def _decode_audio_cached(path: Path, _ctime_ns: int) -> FloatArray:
    return decode_audio(path)


class DonorSelector:
    """Selects up to DUBS_PER_CLIP donors for a clip, from other speakers.

    Args:
        durations_s: The speech duration of each clip that may be a donor.
        timings: The words that may be spliced.
        speakers: The speaker of each clip that has word timings.
    """

    def __init__(
        self,
        durations_s: Mapping[Clip, float],
        timings: Sequence[TimedWord],
        speakers: Mapping[Path, str],
    ) -> None:
        self._clips = [clip for clip, duration_s in durations_s.items() if duration_s]
        self._durations_s = np.array([durations_s[clip] for clip in self._clips])
        self._clips_by_words: dict[tuple[str, ...], list[Clip]] = defaultdict(list)
        for clip in self._clips:
            self._clips_by_words[clip.words].append(clip)
        self._timings_by_path: dict[Path, list[TimedWord]] = defaultdict(list)
        self._takes: dict[str, dict[str, list[TimedWord]]] = defaultdict(lambda: defaultdict(list))
        for word in timings:
            if word.path in speakers:
                self._timings_by_path[word.path].append(word)
                self._takes[speakers[word.path]][word.word].append(word)

    def get_timings(self, path: Path) -> list[TimedWord]:
        return sorted(self._timings_by_path.get(path, []), key=lambda word: word.start_s)

    def select_other_sentence(self, clip: Clip, duration_s: float, rng: Generator) -> list[Donor]:
        """Sample from the clips nearest to `duration_s`, which need the least time warping."""
        order = np.argsort(np.abs(np.log(self._durations_s / duration_s)), kind="stable")
        candidates = (
            other
            for other in map(self._clips.__getitem__, order)
            if other.speaker != clip.speaker and not (clip.words and other.words == clip.words)
        )
        return _sample_donors(list(islice(candidates, _CANDIDATE_COUNT)), rng)

    def select_same_sentence(self, clip: Clip, rng: Generator) -> list[Donor]:
        """Sample clips of the same sentence, and splice the remainder from timed words."""
        if not clip.words:
            return []
        candidates = [c for c in self._clips_by_words[clip.words] if c.speaker != clip.speaker]
        donors = _sample_donors(candidates, rng)
        speakers = [
            speaker
            for speaker, takes in self._takes.items()
            if speaker != clip.speaker and all(word in takes for word in clip.words)
        ]
        for _ in range(DUBS_PER_CLIP - len(donors) if speakers else 0):
            takes = self._takes[speaker := speakers[rng.integers(len(speakers))]]
            words = [takes[word][rng.integers(len(takes[word]))] for word in clip.words]
            donors.append(Donor(speaker, clip.words, self._create_segments(words)))
        return donors

    def _create_segments(self, words: list[TimedWord]) -> _Segments:
        """Pad the words with their clips' leading and trailing background noise."""
        first, last = words[0].path, words[-1].path
        end_s = max(word.end_s for word in self._timings_by_path[last])
        return (
            (first, 0.0, min(word.start_s for word in self._timings_by_path[first])),
            *((word.path, word.start_s, word.end_s) for word in words),
            (last, end_s, end_s + 1),
        )


def _sample_donors(clips: list[Clip], rng: Generator) -> list[Donor]:
    selected = [clips[index] for index in rng.permutation(len(clips))[:DUBS_PER_CLIP]]
    return [Donor(clip.speaker, clip.words, clip.path) for clip in selected]
