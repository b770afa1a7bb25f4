"""Acoustic features. Row `n` of each is centered `n` hops after the start."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from talkproof.media.timeline import SAMPLE_RATE, SAMPLES_PER_FRAME, count_frames
from talkproof.types import FloatArray

HOPS_PER_FRAME = 4
MEL_BANDS = 40
_FFT_SIZE = 512
_WINDOW = np.hanning(400).astype(np.float32)
_BLOCK_SIZE = 512  # rows at a time, which bounds the memory for a long clip


def _iterate_windows(audio: FloatArray, length: int, hops_per_frame: int) -> Iterator[FloatArray]:
    """Yield blocks of (rows, length) windows, zero-padded beyond both ends of `audio`."""
    hop, row_count = SAMPLES_PER_FRAME // hops_per_frame, hops_per_frame * count_frames(audio)
    for first_row in range(0, row_count, _BLOCK_SIZE):
        start = first_row * hop - length // 2
        size, padding = (min(_BLOCK_SIZE, row_count - first_row) - 1) * hop + length, max(0, -start)
        samples = audio[start + padding : start + size]
        padded = np.pad(samples, (padding, size - padding - len(samples)))
        yield sliding_window_view(padded, length)[::hop]


def get_band_edges_hz() -> FloatArray:
    """Return the mel filters' edges. Filter `n` spans edges `n` to `n + 2`."""
    low, high = np.log1p(np.array([60, 7600]) / 700)
    return 700 * np.expm1(np.linspace(low, high, MEL_BANDS + 2))


@cache
def _create_mel_filters() -> FloatArray:
    bins_hz, edges = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE), get_band_edges_hz()
    filters = [np.interp(bins_hz, edges[n : n + 3], [0, 1, 0]) for n in range(MEL_BANDS)]
    return np.array(filters, np.float32).T


def compute_mel_power(audio: FloatArray) -> FloatArray:
    """Return the (4 * frames, 40) mel power spectrogram, from 25 ms windows every 10 ms."""
    blocks = []
    for block in _iterate_windows(audio, len(_WINDOW), HOPS_PER_FRAME):
        spectrum = np.fft.rfft((block - block.mean(axis=1, keepdims=True)) * _WINDOW, _FFT_SIZE)
        power = spectrum.real**2 + spectrum.imag**2
        # Small products stay on one thread. A large one would leave BLAS threads spinning.
        mel_power = power.reshape(-1, HOPS_PER_FRAME, power.shape[1]) @ _create_mel_filters()
        blocks.append(mel_power.reshape(-1, MEL_BANDS))
    return np.concatenate(blocks)


def compute_fbank(audio: FloatArray) -> FloatArray:
    """Return (hops, 80) Kaldi log filter-bank energies, exactly as WeSpeaker computes them."""
    import kaldi_native_fbank as kaldi  # `check` does not need it

    options = kaldi.FbankOptions()
    options.mel_opts.num_bins = 80
    options.frame_opts.window_type, options.frame_opts.dither = "hamming", 0
    fbank = kaldi.OnlineFbank(options)
    for start in range(0, len(audio), SAMPLE_RATE):  # one list of all samples would be huge
        fbank.accept_waveform(SAMPLE_RATE, (audio[start : start + SAMPLE_RATE] * 2**15).tolist())
    fbank.input_finished()
    return np.array([fbank.get_frame(n) for n in range(fbank.num_frames_ready)], np.float32)


def map_windows(function: Callable[[FloatArray], FloatArray], audio: FloatArray) -> FloatArray:
    """Apply `function` to blocks of 80 ms Hamming windows, one centered on each frame."""
    length = 2 * SAMPLES_PER_FRAME
    blocks = _iterate_windows(audio, length, 1)
    return np.concatenate([function(block * np.hamming(length)) for block in blocks])


def compute_lpc(audio: FloatArray, order: int = 5) -> FloatArray:
    """Return (frames, order) linear prediction coefficients."""
    return map_windows(lambda windows: solve_yule_walker(windows, order), audio)


def solve_yule_walker(windows: FloatArray, order: int) -> FloatArray:
    """Return each window's prediction coefficients. A silent window gives zeros."""
    length = windows.shape[1]
    lags = [np.vecdot(windows[:, lag:], windows[:, : length - lag]) for lag in range(order + 1)]
    autocorrelation = np.stack(lags, axis=1)
    distance = np.abs(np.subtract.outer(np.arange(order), np.arange(order)))
    ridge = (1e-10 * autocorrelation[:, :1, None] + 1e-30) * np.eye(order)
    toeplitz = autocorrelation[:, distance] + ridge
    return np.asarray(np.linalg.solve(toeplitz, autocorrelation[:, 1:, None])[..., 0])
