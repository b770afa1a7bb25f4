"""Audio for replay attacks: time-warped, delayed and spliced speech."""

from collections.abc import Sequence

import numpy as np

from talkproof.audio.vad import Speech
from talkproof.media.timeline import SAMPLE_RATE
from talkproof.types import FloatArray

_WINDOW_SAMPLES = 400
_SEARCH_SAMPLES = 100
_FADE_SAMPLES = 80


def warp_time(audio: FloatArray, new_s: Sequence[float], old_s: Sequence[float]) -> FloatArray:
    """Map each time in `old_s` to its counterpart in `new_s`, preserving the pitch (WSOLA)."""
    length, size, hop = round(new_s[-1] * SAMPLE_RATE), _WINDOW_SAMPLES, _WINDOW_SAMPLES // 2
    centers = np.arange(0, length + size, hop)
    sources = (np.interp(centers / SAMPLE_RATE, new_s, old_s) * SAMPLE_RATE).clip(0, len(audio))
    padded, window = np.pad(audio, 2 * size), np.hanning(size + 1)[:-1]
    output, previous = np.zeros(centers[-1] + size, np.float32), None
    for center, start in zip(centers, sources.round().astype(int) + 2 * size - hop, strict=True):
        if previous is not None:  # select the nearby window that best continues the previous one
            candidates = padded[start - _SEARCH_SAMPLES : start + _SEARCH_SAMPLES + size]
            correlation = np.correlate(candidates, padded[previous + hop : previous + hop + size])
            start += int(correlation.argmax()) - _SEARCH_SAMPLES
        previous = start
        output[center : center + size] += window * padded[start : start + size]
    return output[hop : hop + length]


def dub_speech(voice: Speech, target: Speech) -> FloatArray:
    """Return the audio of `voice`, time-warped to the speech span and the length of `target`.

    If the durations differ by more than a factor of 2, the speech is truncated or repeated,
    because an unnatural tempo would be detectable.
    """
    start, stop = (round(time_s * SAMPLE_RATE) for time_s in voice.span_s)
    speech, length = voice.samples[start:stop], round(np.ptp(target.span_s) * SAMPLE_RATE)
    if not 0.5 <= len(speech) / length <= 2:
        speech = np.resize(speech, length)
    speech = warp_time(speech, [0, length / SAMPLE_RATE], [0, len(speech) / SAMPLE_RATE])
    audio = np.concatenate([voice.samples[:start], speech, voice.samples[stop:]])
    return fit_length(delay_audio(audio, target.span_s[0] - voice.span_s[0]), len(target.samples))


def delay_audio(audio: FloatArray, delay_s: float) -> FloatArray:
    """Prepend `delay_s` of silence, or trim the start if `delay_s` is negative."""
    shift = round(delay_s * SAMPLE_RATE)
    return np.pad(audio, (shift, 0)) if shift >= 0 else audio[-shift:]


def fit_length(audio: FloatArray, length: int) -> FloatArray:
    """Truncate or zero-pad `audio` to `length` samples."""
    return np.pad(audio[:length], (0, max(0, length - len(audio))))


def splice_audio(segments: Sequence[tuple[FloatArray, float, float]]) -> FloatArray:
    """Concatenate (audio, start_s, end_s) segments, with a 5 ms fade at each boundary."""
    faded = []
    for audio, start_s, end_s in segments:
        segment = audio[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)]
        ramp = np.minimum(1, np.arange(len(segment)) / _FADE_SAMPLES).astype(np.float32)
        faded.append(segment * np.minimum(ramp, ramp[::-1]))
    return np.concatenate(faded)
