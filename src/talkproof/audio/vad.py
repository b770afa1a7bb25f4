"""Voice activity detection (VAD).

An energy gate gives the precise boundaries. It keeps only what Silero VAD classifies as speech and
what is close to the level of the foreground speaker.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from talkproof.audio.features import HOPS_PER_FRAME, compute_mel_power
from talkproof.media.timeline import FPS, SAMPLES_PER_FRAME, find_runs
from talkproof.models.catalog import SILERO_VAD
from talkproof.models.runtime import create_onnx_session
from talkproof.types import BoolArray, FloatArray

_VOICE_BANDS = slice(3, 32)  # about 200 Hz to 4 kHz
_MIN_ENERGY_DB = -45  # about -85 dBFS
_MIN_DYNAMIC_RANGE_DB = 6
_SPEECH_RANGE_DB = 28
_MAX_PAUSE_FRAMES = 6  # stop closures and short breaths belong to the surrounding speech
_MIN_SEGMENT_FRAMES = 4
_FOREGROUND_RANGE_DB = 15
_PEAK_RADIUS_FRAMES = 8 * FPS  # the peak is local, so that a quiet scene is scored too
_MIN_SPEECH_PROBABILITY = 0.3
_HANGOVER_FRAMES = 7  # a weak onset or coda is this close to its vowel
_SILERO_HOP, _SILERO_CONTEXT, _SILERO_BLOCK = 512, 64, 512


@dataclass(frozen=True)
class Speech:
    """Audio with its spectrogram and its voice activity."""

    samples: FloatArray
    mel_power: FloatArray
    energy_db: FloatArray
    """One value per frame, as in `active`."""
    active: BoolArray

    @property
    def span_s(self) -> tuple[float, float]:
        """The start of the first speech and the end of the last."""
        indices = np.flatnonzero(self.active)
        return max(0, indices[0] - 0.5) / FPS, (indices[-1] + 0.5) / FPS

    def advance(self, frame_count: int) -> "Speech":
        """Move the speech earlier. The first `frame_count` frames wrap around as non-speech."""
        return Speech(
            np.roll(self.samples, -frame_count * SAMPLES_PER_FRAME),
            np.roll(self.mel_power, -frame_count * HOPS_PER_FRAME, axis=0),
            np.roll(self.energy_db, -frame_count),
            np.pad(self.active[frame_count:], (0, frame_count)),
        )


def detect_speech(audio: FloatArray) -> Speech:
    """Compute the features and the voice activity of mono 16 kHz `audio`."""
    mel_power = compute_mel_power(audio if len(audio) else np.zeros(1, np.float32))
    centered = np.pad(mel_power[:, _VOICE_BANDS].sum(axis=1), (1, 0), "edge")[:-1]
    energy_db = 10 * np.log10(centered.reshape(-1, HOPS_PER_FRAME).mean(axis=1) + 1e-12)
    is_speech = compute_speech_probabilities(audio, len(energy_db)) > _MIN_SPEECH_PROBABILITY
    return Speech(audio, mel_power, energy_db, _apply_energy_gate(energy_db, is_speech))


@cache
def load_vad_model() -> Any:
    return create_onnx_session(SILERO_VAD.fetch_file().read_bytes())


def compute_speech_probabilities(audio: FloatArray, frame_count: int) -> FloatArray:
    """Return Silero VAD's probability of speech at each timeline frame."""
    hidden = cell = np.zeros((1, 1, 128), np.float32)
    probabilities, block_size = [], _SILERO_BLOCK * _SILERO_HOP
    for start in range(0, max(1, len(audio)), block_size):
        block = audio[max(0, start - _SILERO_CONTEXT) : start + block_size]
        # The model misses speech far below full scale.
        block = block * (0.5 / np.abs(block).max(initial=1e-4))
        padded = np.pad(block.astype(np.float32), (_SILERO_CONTEXT * (start == 0), _SILERO_HOP))
        windows = sliding_window_view(padded, _SILERO_CONTEXT + _SILERO_HOP)[::_SILERO_HOP]
        inputs = {"input": np.array(windows[:_SILERO_BLOCK]), "h": hidden, "c": cell}
        values, hidden, cell = load_vad_model().run(None, inputs)
        probabilities.append(values)
    rows = np.arange(frame_count) * SAMPLES_PER_FRAME // _SILERO_HOP
    return np.concatenate(probabilities).take(rows, mode="clip")


def _dilate(values: FloatArray | BoolArray, radius: int) -> FloatArray:
    kernel = np.ones((2 * radius + 1, 1), np.uint8)
    return np.asarray(cv2.dilate(values.astype(np.float32)[:, None], kernel)[:, 0])


def _apply_energy_gate(energy_db: FloatArray, is_speech: BoolArray) -> BoolArray:
    audible = energy_db > _MIN_ENERGY_DB
    if not audible.any():
        return audible
    floor_db = np.percentile(energy_db[audible], 10)
    filtered_db = cv2.medianBlur(energy_db.astype(np.float32)[:, None], 3)[:, 0]  # removes clicks
    speech_db = np.where(_dilate(is_speech, 1), filtered_db, _MIN_ENERGY_DB)
    peak_db = _dilate(speech_db, _PEAK_RADIUS_FRAMES)
    range_db = peak_db - floor_db
    gate_db = np.maximum(peak_db - _SPEECH_RANGE_DB, floor_db + np.maximum(0.3 * range_db, 3))
    active: BoolArray = audible & (energy_db > gate_db) & (range_db >= _MIN_DYNAMIC_RANGE_DB)
    active &= _dilate(speech_db > peak_db - _FOREGROUND_RANGE_DB, _HANGOVER_FRAMES) > 0
    for start, stop in find_runs(~active):
        if start > 0 and stop < len(active) and stop - start <= _MAX_PAUSE_FRAMES:
            active[start:stop] = True
    for start, stop in find_runs(active):
        if stop - start < _MIN_SEGMENT_FRAMES:
            active[start:stop] = False
    return active
