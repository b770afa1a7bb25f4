"""Extracts the matchers' input: each face while it speaks, and the audio of the same frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from talkproof.face.track import FaceTrack
from talkproof.identity.matcher import Sample
from talkproof.media.timeline import FPS, SAMPLES_PER_FRAME
from talkproof.types import FloatArray, IntArray

_MAX_PORTRAIT_DISTANCE = 4  # in frames from the speech
_CHUNK_FRAMES = 30 * FPS


@dataclass(frozen=True)
class SpeakerSamples:
    """Yields samples lazily and in chunks, which bounds the memory for a long clip."""

    audio: FloatArray
    turns: list[tuple[FaceTrack, IntArray]]
    """Each speaking track, with the frame indices at which it speaks."""

    def __iter__(self) -> Iterator[Sample]:
        for track, frame_indices in self.turns:
            for chunk in np.array_split(frame_indices, max(1, len(frame_indices) // _CHUNK_FRAMES)):
                yield _extract_sample(track, self.audio, chunk)


def _extract_sample(track: FaceTrack, audio: FloatArray, frame_indices: IntArray) -> Sample:
    portraits, margins = track.portraits, [[-_MAX_PORTRAIT_DISTANCE], [_MAX_PORTRAIT_DISTANCE + 1]]
    starts, stops = np.searchsorted(frame_indices, portraits.frame_indices + np.array(margins))
    rows = np.flatnonzero(stops > starts)
    if not len(rows):
        rows = np.abs(portraits.frame_indices - frame_indices[0]).argmin(keepdims=True)
    offsets = np.arange(SAMPLES_PER_FRAME) - SAMPLES_PER_FRAME // 2
    indices = np.add.outer(frame_indices * SAMPLES_PER_FRAME, offsets).ravel()
    speech = np.where((indices >= 0) & (indices < len(audio)), audio.take(indices, mode="clip"), 0)
    return Sample(portraits.images[rows], portraits.points[rows], speech)


def rechunk_audio(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Concatenate the audio across tracks, so that only a short clip gives a short chunk."""
    chunk_size, pending = _CHUNK_FRAMES * SAMPLES_PER_FRAME, None
    for sample in samples:
        pending = (
            replace(sample, sound=np.append(pending.sound, sample.sound)) if pending else sample
        )
        while len(pending.sound) >= 2 * chunk_size:
            yield replace(pending, sound=pending.sound[:chunk_size])
            pending = replace(pending, sound=pending.sound[chunk_size:])
    if pending:
        yield pending
