"""Whisper's log-mel spectrogram."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from talkproof.media.timeline import SAMPLE_RATE
from talkproof.types import FloatArray

FRAME_SIZE = 320
"""Samples per encoder frame, which is two hops."""
FRAMES_PER_S = SAMPLE_RATE // FRAME_SIZE
_FFT_SIZE, _HOP_SIZE, _BAND_COUNT = 400, 160, 80
_WINDOW = np.hanning(_FFT_SIZE + 1)[:-1].astype(np.float32)


@cache
def _create_mel_filters() -> FloatArray:
    """Slaney's filters: linear to 1 kHz, which is 15 mel, logarithmic above, of unit area."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(8) / log_step, _BAND_COUNT + 2)
    edges_hz = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * log_step))
    bins_hz = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
    filters = [
        np.interp(bins_hz, edges, [0, 2 / (edges[2] - edges[0]), 0])
        for edges in sliding_window_view(edges_hz, 3)
    ]
    return np.array(filters, np.float32).T


def compute_log_mel(audio: FloatArray) -> FloatArray:
    """Return (80, 2 * frames) features of `audio`, whose length is a multiple of FRAME_SIZE."""
    padded = np.pad(audio, _FFT_SIZE // 2, "reflect")
    power = np.abs(np.fft.rfft(sliding_window_view(padded, _FFT_SIZE)[::_HOP_SIZE][:-1] * _WINDOW))
    # One small product per frame: a large one would start BLAS threads, which spin afterwards.
    mel_power = (power**2).reshape(-1, 2, power.shape[1]) @ _create_mel_filters()
    log_mel = np.log10(mel_power.reshape(-1, _BAND_COUNT).T.clip(1e-10))
    return np.ascontiguousarray((log_mel.clip(log_mel.max() - 8) + 4) / 4, np.float32)
