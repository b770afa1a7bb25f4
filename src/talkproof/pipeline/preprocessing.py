"""Converts video frames and audio to the presentation that every cue reads."""

from contextlib import closing

import numpy as np

from talkproof.audio.vad import detect_speech
from talkproof.concurrency import prefetch_items
from talkproof.face.tracking import FaceTracker
from talkproof.media.frame import VideoFrame
from talkproof.media.recording import Source, open_recording
from talkproof.media.timeline import count_frames
from talkproof.pad.base import Presentation
from talkproof.types import FloatArray

_PREFETCH_FRAMES = 4


class Preprocessor:
    """Accepts frames and audio incrementally, each in time order, and holds few whole frames.

    Args:
        for_identity: Also extract what the identity and continuity cues read.
        dense_landmarks: Fit the face mesh in every frame.
    """

    def __init__(self, *, for_identity: bool = False, dense_landmarks: bool = False) -> None:
        self._tracker = FaceTracker(for_identity=for_identity, dense_landmarks=dense_landmarks)
        self._audio_chunks: list[FloatArray] = []

    def add_frame(self, frame: VideoFrame) -> None:
        self._tracker.add_frame(frame)

    def add_audio(self, samples: FloatArray) -> None:
        """Append mono 16 kHz samples. The first sample is at time zero."""
        self._audio_chunks.append(samples)

    def finalize(self) -> Presentation:
        chunks = self._audio_chunks or [np.zeros(0, np.float32)]
        audio = chunks[0] if len(chunks) == 1 else np.concatenate(chunks)  # a copy can be 58 MB
        return Presentation(detect_speech(audio), self._tracker.finalize(count_frames(audio)))


def preprocess_recording(
    source: Source, *, for_identity: bool = False, dense_landmarks: bool = False
) -> Presentation:
    """Decode and track a whole recording, with the options of Preprocessor.

    Raises:
        AcquisitionError: The recording cannot be decoded, or exceeds a limit.
    """
    preprocessor = Preprocessor(for_identity=for_identity, dense_landmarks=dense_landmarks)
    with (
        open_recording(source) as recording,
        closing(prefetch_items(recording.decode_frames(), _PREFETCH_FRAMES)) as frames,
    ):
        preprocessor.add_audio(recording.audio)
        for frame in frames:
            preprocessor.add_frame(frame)
    return preprocessor.finalize()
