"""The default measure: a two-tower network, with a score calibrated on unseen speakers."""

import math
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from talkproof.audio.features import HOPS_PER_FRAME
from talkproof.audio.vad import Speech
from talkproof.concurrency import submit_background_task
from talkproof.face.track import FaceTrack
from talkproof.models.runtime import OnnxModel, read_bundled_file
from talkproof.pad.sync.agreement import (
    CONTEXT_FRAMES,
    OFFSETS_MS,
    Agreement,
    compute_log_ratios,
    create_offset_mask,
)
from talkproof.pad.sync.calibration import Calibration
from talkproof.pad.sync.measure import DEFAULT_OFFSET_RANGE, OffsetRange, ShiftCurve
from talkproof.pad.windows import SlidingWindows
from talkproof.types import BoolArray, FloatArray, ImageArray

WINDOW_SIZES = (40, 80, 160)
_ENCODER_CHUNK_FRAMES = 100  # an encoder normalizes over its whole input
_ENCODER_CONTEXT_FRAMES = 8
_COMPARISON_CHUNK_FRAMES = 1000  # bounds the memory
_CALIBRATED_OFFSET_COUNT = create_offset_mask(DEFAULT_OFFSET_RANGE).sum()


@dataclass(frozen=True)
class SyncEncoders:
    video_model: OnnxModel
    audio_model: OnnxModel

    def encode_video(self, mouths: ImageArray) -> FloatArray:
        """Return (frames, size) embeddings of the mouth crops."""
        chunks = [
            self.video_model(mouths[None, padded].astype(np.float32))[0, inner]
            for padded, inner in _split_chunks(len(mouths))
        ]
        return np.concatenate(chunks)

    def encode_audio(self, speech: Speech, span: slice) -> FloatArray:
        """Return (frames, 2, size) embeddings, on each frame and half a frame later."""
        mel_power = speech.mel_power[HOPS_PER_FRAME * span.start : HOPS_PER_FRAME * span.stop]
        half = HOPS_PER_FRAME // 2
        phases = np.stack([mel_power, np.pad(mel_power[half:], ((0, half), (0, 0)), "edge")])
        chunks = []
        for padded, inner in _split_chunks(span.stop - span.start):
            hops = slice(HOPS_PER_FRAME * padded.start, HOPS_PER_FRAME * padded.stop)
            chunks.append(self.audio_model(phases[:, hops])[:, inner])
        return np.concatenate(chunks, axis=1).transpose(1, 0, 2)

    def compute_agreement(
        self, track: FaceTrack, speech: Speech, offset_range: OffsetRange = DEFAULT_OFFSET_RANGE
    ) -> Agreement:
        active, chunks = speech.active[track.span], []
        is_scored = track.visible & active
        for padded, inner in _split_chunks(len(active), _COMPARISON_CHUNK_FRAMES, CONTEXT_FRAMES):
            span = slice(track.start + padded.start, track.start + padded.stop)
            audio = submit_background_task(partial(self.encode_audio, speech, span))
            video = self.encode_video(track.mouths[padded])
            ratios = compute_log_ratios(
                video, track.visible[padded], audio.result(), active[padded]
            )
            chunks.append(ratios[inner][is_scored[padded][inner]])
        return Agreement.from_log_ratios(np.concatenate(chunks), is_scored, offset_range)


def _split_chunks(
    count: int, size: int = _ENCODER_CHUNK_FRAMES, context: int = _ENCODER_CONTEXT_FRAMES
) -> list[tuple[slice, slice]]:
    """Return even chunks, each as its rows with context and the slice that removes the context."""
    edges = np.linspace(0, count, max(1, round(count / size)) + 1).astype(int).tolist()
    firsts = [max(0, start - context) for start in edges]
    return [
        (slice(first, min(count, stop + context)), slice(start - first, stop - first))
        for first, start, stop in zip(firsts, edges, edges[1:], strict=False)
    ]


@dataclass(frozen=True)
class LearnedComparison:
    agreement: Agreement
    calibration: Calibration

    def score_window(self, window: slice) -> float:
        return self._score_offsets(window, self._accepted_offsets)

    def compute_shift_curve(self) -> ShiftCurve:
        values = self.agreement.log_ratios.mean(axis=0)
        return ShiftCurve(OFFSETS_MS, values, self.agreement.offset_range)

    def estimate_offset_ms(self) -> float | None:
        if self._is_peak_accepted():
            matches = self.score_window(slice(None)) > 0
        else:
            matches = self.score_out_of_range() >= self.calibration.threshold
        return self.compute_shift_curve().find_peak_ms() if matches else None

    def score_out_of_range(self) -> float:
        if self._is_peak_accepted():
            return -math.inf
        return self._score_offsets(slice(None), ~self._accepted_offsets)

    def align_frames(self) -> tuple[float, FloatArray]:
        """Return the best accepted offset in ms, and each frame's log-ratio at that offset."""
        values = np.where(self._accepted_offsets, self.compute_shift_curve().values, -np.inf)
        index = values.argmax()
        return float(OFFSETS_MS[index]), self.agreement.log_ratios[:, index]

    @property
    def _accepted_offsets(self) -> BoolArray:
        return create_offset_mask(self.agreement.offset_range)

    def _score_offsets(self, window: slice, offset_mask: BoolArray) -> float:
        mean_log_ratio, warp_gap = self.agreement.compute_evidence(window, offset_mask)
        frame_count = len(self.agreement.log_ratios[window])
        # A search over more offsets finds a better match by chance, so it needs more evidence.
        search_penalty = math.log(max(1, offset_mask.sum() / _CALIBRATED_OFFSET_COUNT))
        return self.calibration.compute_score(mean_log_ratio, warp_gap, frame_count, search_penalty)

    def _is_peak_accepted(self) -> bool:
        return bool(self._accepted_offsets[self.compute_shift_curve().values.argmax()])


@dataclass(frozen=True)
class LearnedMeasure:
    encoders: SyncEncoders
    calibration: Calibration
    threshold_source = "validation speakers"
    needs_dense_landmarks = False

    @property
    def threshold(self) -> float:
        return self.calibration.threshold

    @property
    def windows(self) -> SlidingWindows:
        return SlidingWindows(WINDOW_SIZES, self.calibration.window_margin)

    def compare_streams(
        self, track: FaceTrack, speech: Speech, offset_range: OffsetRange = DEFAULT_OFFSET_RANGE
    ) -> LearnedComparison:
        agreement = self.encoders.compute_agreement(track, speech, offset_range)
        return LearnedComparison(agreement, self.calibration)


@cache
def load_learned_measure() -> LearnedMeasure:
    models = (OnnxModel(read_bundled_file(f"sync_{name}.onnx")) for name in ("lips", "voice"))
    calibration = Calibration.from_json(read_bundled_file("sync.json"))
    return LearnedMeasure(SyncEncoders(*models), calibration)
