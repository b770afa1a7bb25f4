"""Preprocesses a capture while it is uploaded, so that only scoring remains at its end.

A process caches its progress on each capture. Every call carries all chunks so far, so any process
gives the same result, and one that has the cache entry is only faster.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from talkproof.audio.vad import detect_speech
from talkproof.challenge.phrase_verification import Prompt, Transcript, transcribe_response
from talkproof.challenge.timing import CommitmentTiming
from talkproof.media.stream import END_OF_STREAM, StreamDecoder
from talkproof.media.timeline import SAMPLE_RATE
from talkproof.pad.base import Presentation
from talkproof.pipeline.preprocessing import Preprocessor

_MAX_CACHED_CAPTURES = 16
_CACHE_TIMEOUT_S = 10
_MIN_END_SILENCE_S = 0.4  # more than the recognizer's margin, so that its input is final
_MIN_RESPONSE_TIME_S = 1.2  # an earlier silence is the pause before the last words


@dataclass(frozen=True)
class Capture:
    """The chunks of a recording that have arrived and that match their commitments."""

    id: str
    prompt: Prompt
    chunks: Sequence[bytes]
    commit_times_s: Sequence[float]
    reveal_times_s: Sequence[float]
    window_s: float


class _CaptureProcessor:
    def __init__(self) -> None:
        self._decoder, self._preprocessor = StreamDecoder(), Preprocessor(for_identity=True)
        self._transcript: Transcript | None = None
        self.chunk_count = 0

    def add_chunks(self, chunks: Sequence[bytes]) -> None:
        """Process those of `chunks` that are new."""
        for chunk in chunks[self.chunk_count :]:
            for frame in self._decoder.decode_chunk(chunk):
                self._preprocessor.add_frame(frame)
            self.chunk_count += 1

    def transcribe_early(self, capture: Capture) -> None:
        """Run the recognizer, the slowest step, in the silence after the last words."""
        response_time_s = capture.commit_times_s[self.chunk_count - 1] - capture.reveal_times_s[-1]
        is_revealed = len(capture.reveal_times_s) == len(capture.prompt.grammar.slots)
        if is_revealed and response_time_s >= _MIN_RESPONSE_TIME_S:
            speech = detect_speech(self._decoder.get_audio(is_final=False))
            duration_s = len(speech.samples) / SAMPLE_RATE
            if speech.active.any() and duration_s - speech.span_s[1] >= _MIN_END_SILENCE_S:
                self._transcript = transcribe_response(speech, capture.prompt, self._transcript)

    def finalize(self, capture: Capture) -> Presentation:
        self.add_chunks([*capture.chunks, END_OF_STREAM])
        self._preprocessor.add_audio(self._decoder.get_audio(is_final=True))
        # What the end of the stream flushes counts as part of the last chunk.
        commit_times_s = np.take(capture.commit_times_s, range(self.chunk_count), mode="clip")
        spans_s = self._decoder.get_chunk_spans_s()
        timing = CommitmentTiming(capture.reveal_times_s, commit_times_s, spans_s, capture.window_s)
        return replace(self._preprocessor.finalize(), transcript=self._transcript, timing=timing)


_cache: dict[str, tuple[_CaptureProcessor, threading.Timer]] = {}


def advance_capture(capture: Capture) -> None:
    """Process the new chunks of an incomplete capture, unless the cache is full.

    Raises:
        AcquisitionError: The capture cannot be decoded, or exceeds a limit.
    """
    if capture.id not in _cache and len(_cache) >= _MAX_CACHED_CAPTURES:
        return
    processor = _take_processor(capture)
    processor.add_chunks(capture.chunks)
    processor.transcribe_early(capture)
    # An abandoned capture must not keep a face in memory.
    timer = threading.Timer(_CACHE_TIMEOUT_S, _cache.pop, [capture.id, None])
    timer.daemon, _cache[capture.id] = True, (processor, timer)
    timer.start()


def preprocess_capture(capture: Capture) -> Presentation:
    """Return the presentation of a complete capture, with its timing.

    Raises:
        AcquisitionError: The capture cannot be decoded, or exceeds a limit.
    """
    return _take_processor(capture).finalize(capture)


def _take_processor(capture: Capture) -> _CaptureProcessor:
    if entry := _cache.pop(capture.id, None):
        entry[1].cancel()
        if entry[0].chunk_count <= len(capture.chunks):  # else the upload has started again
            return entry[0]
    return _CaptureProcessor()
