"""Resamples decoded audio and positions it on the timeline by its timestamps."""

from collections.abc import Iterator
from dataclasses import dataclass

import av
import numpy as np

from talkproof.exceptions import AcquisitionError, Reason
from talkproof.media import limits
from talkproof.media.buffer import SpooledBuffer
from talkproof.media.timeline import SAMPLE_RATE
from talkproof.types import FloatArray

_MAX_JITTER_S = 0.04
"""Only a larger timestamp error means that audio was lost or repeated."""
_MAX_BACKWARD_STEP_S = 1
_BLOCK_SIZE = 2**16


def check_monotonic(previous_s: float, current_s: float) -> None:
    """Raise AcquisitionError if timestamps restart, since overlapping media would go unscored."""
    if current_s < previous_s - _MAX_BACKWARD_STEP_S:
        raise AcquisitionError(
            Reason.UNREADABLE,
            "The file's timestamps start again, as when recordings are joined. Check the parts, "
            "or encode it again.",
        )


@dataclass
class _Segment:
    """Contiguous audio frames of one format, and the location of their samples in the buffer."""

    start_s: float
    end_s: float
    audio_format: tuple[str, str, int]
    buffer_offset: int
    sample_count: int = 0


class AudioAssembler:
    def __init__(self) -> None:
        self._segments: list[_Segment] = []
        self._total_duration_s = 0.0
        self._resampler: av.AudioResampler | None = None
        self._stereo_buffer = SpooledBuffer()

    def add_frame(self, frame: av.AudioFrame) -> None:
        audio_format = (frame.format.name, frame.layout.name, frame.sample_rate)
        last = self._segments[-1] if self._segments else None
        expected_s = last.end_s if last else 0.0
        time_s = expected_s if frame.time is None else frame.time
        if last:
            check_monotonic(expected_s, time_s)
        has_gap = abs(time_s - expected_s) > _MAX_JITTER_S
        if last is None or last.audio_format != audio_format or has_gap:
            limits.AUDIO_GAPS.check_value(len(self._segments))
            self._resample_frame(None)
            self._resampler = av.AudioResampler("flt", rate=SAMPLE_RATE)
            last = _Segment(time_s, time_s, audio_format, self._stereo_buffer.size)
            self._segments.append(last)
        duration_s = frame.samples / frame.sample_rate
        self._total_duration_s += duration_s
        limits.DURATION_S.check_value(self._total_duration_s)
        last.end_s += duration_s
        frame.pts = None
        self._resample_frame(frame)

    def _resample_frame(self, frame: av.AudioFrame | None) -> None:
        """Append the resampled `frame` to the buffer. None flushes the resampler."""
        for output in self._resampler.resample(frame) if self._resampler else []:
            samples = np.asarray(output.to_ndarray(), np.float32).reshape(output.samples, -1)
            if samples.shape[1] != 2:  # any channel may hold the voice, whatever its label
                samples = samples.sum(axis=1).repeat(2)
            self._stereo_buffer.write_array(samples)
            self._segments[-1].sample_count += output.samples

    @property
    def boundaries_s(self) -> list[float]:
        """The start and end time of each segment. Empty if nothing was decoded."""
        return [time_s for s in self._segments for time_s in (s.start_s, s.end_s)]

    @property
    def end_s(self) -> float:
        """The end time of the last frame."""
        return self._segments[-1].end_s

    def flush(self) -> None:
        """Append the samples that the resampler holds back. Call this after the last frame."""
        self._resample_frame(None)

    def mix_to_mono(self, origin_s: float, duration_s: float) -> FloatArray:
        """Return `duration_s` of samples from `origin_s`, with zeros in the gaps."""
        # A miswired microphone inverts one channel, and a plain sum would cancel the voice.
        sign = -1 if sum(left @ right for _, left, right in self._read_blocks(origin_s)) < 0 else 1
        mono = np.zeros(round(duration_s * SAMPLE_RATE), np.float32)
        for start, left, right in self._read_blocks(origin_s):
            target = mono[start : start + len(left)]
            target[:] = (left + sign * right)[: len(target)] / 2
        return mono

    def _read_blocks(self, origin_s: float) -> Iterator[tuple[int, FloatArray, FloatArray]]:
        """Yield each block's sample index and channels. Earlier segments come last, to win."""
        for segment in reversed(self._segments):
            for start in range(0, segment.sample_count, _BLOCK_SIZE):
                block = np.empty((min(_BLOCK_SIZE, segment.sample_count - start), 2), np.float32)
                self._stereo_buffer.read_into(
                    segment.buffer_offset + start * block[0].nbytes, block
                )
                left, right = np.nan_to_num(block.clip(-1e5, 1e5), copy=False).T
                yield round((segment.start_s - origin_s) * SAMPLE_RATE) + start, left, right
