"""Detects a frame rate in audio, from spectral lines at its multiples.

A neural vocoder repeats the same upsampling in every frame, so the mean and the covariance of its
output are periodic: the output is cyclostationary. Natural speech follows no such clock.
"""

from collections.abc import Sequence
from typing import Any, Final

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from talkproof.media.timeline import SAMPLE_RATE
from talkproof.types import BoolArray, FloatArray, IntArray

_WINDOW = np.hanning(129)[:-1].astype(np.float32)
_OVERLAP = 4
_NORM: Final = "ortho"  # unscaled float32 transforms are up to three times slower in NumPy
_MIN_POWER = 4e-9
_SMOOTHING_SIZE = (3, 10)
"""In bins and hops. Over 20 ms, the gains cannot follow the pulses of a mains buzz."""
_NOISE_PERCENTILE = 10
_MIN_SNR = 6
"""The power ratio to the noise floor at which a time-frequency cell is attenuated by 6 dB."""
_SIZE_STEP = 12800
"""In an FFT whose size is a multiple of this, most frame rates fall exactly on a bin."""
_BAND_COUNT = 8
_OPUS_FRAME_RATE_HZ = 50
_MEAN_RANGE_HZ, _COVARIANCE_RANGE_HZ = (1000, 7950), (150, 7900)
_MAX_LINE_POWER, _MAX_LINE_Z = 8, 5
"""Each line's evidence is bounded, so that a few tones do not make a comb."""
_NOISE_RADIUS_BINS, _LINE_RADIUS_BINS = 16, 2
_MAX_CHANCE_Z = 2
_MAX_SHIFT_HZ = 11  # sixteenth notes at 165 beats per minute
_SHIFTED_RATIO_RANGE, _MIN_REFERENCE_Z = (0.45, 0.6), 9
"""The score falls to 0 as a shifted comb's z-score approaches the comb's own, or exceeds chance."""

_Spectra = NDArray[np.complexfloating[Any, Any]]


def compute_comb_scores(audio: FloatArray, frame_rates_hz: Sequence[float]) -> FloatArray:
    """Return the evidence for each frame rate in a few seconds of `audio`, as a z-score."""
    size = -(-len(audio) // _SIZE_STEP) * _SIZE_STEP
    spectrum = np.fft.rfft(_whiten_audio(audio), size, norm=_NORM)[: size // 2]
    correlations, first_bins = _correlate_bands(spectrum)
    scores = []
    for rate_hz in frame_rates_hz:
        lines_hz = rate_hz * np.arange(1, SAMPLE_RATE / 2 / rate_hz)
        bins = lines_hz * size / SAMPLE_RATE
        # USB microphones whine at multiples of 1 kHz. Poor resamplers and 10 ms filter blocks
        # modulate the signal at multiples of 100 Hz.
        mean_bins = bins[_select_lines(lines_hz, _MEAN_RANGE_HZ, excluded_rate_hz=1000)]
        covariance_bins = bins[_select_lines(lines_hz, _COVARIANCE_RANGE_HZ, excluded_rate_hz=100)]
        mean_z, shifted_z = _test_periodic_mean(spectrum, mean_bins)
        covariance_z = _test_periodic_covariance(correlations, first_bins, covariance_bins)
        # The 20 ms frames of Opus can make the covariance periodic, but not the mean.
        if 2 * rate_hz % _OPUS_FRAME_RATE_HZ == 0:
            covariance_z = min(covariance_z, mean_z)
        score = np.hypot(max(0, mean_z), max(0, covariance_z))
        # A music loop has lines every few hertz, so a shifted comb matches it as well.
        shifted_ratio = shifted_z / max(_MIN_REFERENCE_Z, mean_z)
        scores.append(score * np.interp(shifted_ratio, _SHIFTED_RATIO_RANGE, [1, 0]))
    return np.array(scores)


def _whiten_audio(audio: FloatArray) -> FloatArray:
    """Filter `audio` in the short-time Fourier domain, so that all speech counts equally."""
    size, hop = len(_WINDOW), len(_WINDOW) // _OVERLAP
    padded = np.pad(((audio - audio.mean()) / (audio.std() + 1e-12)).astype(np.float32), size)
    spectra = np.fft.rfft(sliding_window_view(padded, size)[::hop] * _WINDOW, norm=_NORM)
    power = cv2.blur(spectra.real**2 + spectra.imag**2, _SMOOTHING_SIZE).clip(0) + _MIN_POWER
    spectra *= _compute_gains(power)
    frames = (np.fft.irfft(spectra, norm=_NORM) * _WINDOW).reshape(len(spectra), _OVERLAP, hop)
    output = np.zeros((len(frames) + _OVERLAP - 1, hop), np.float32)
    for index in range(_OVERLAP):
        output[index : index + len(frames)] += frames[:, index]
    return output.ravel()[size : size + len(audio)]


def _compute_gains(power: FloatArray) -> FloatArray:
    """Return (hops, bins) gains that flatten the speech, and suppress what is added to it."""
    levels = power[:, 3:].mean(1)  # without any DC offset
    is_audible = levels >= min(10 * _MIN_POWER, levels.max())  # not digital silence
    rows = np.sort(power[is_audible][::_OVERLAP], 0)
    noise_floor = rows[len(rows) * _NOISE_PERCENTILE // 100]
    gains = np.sqrt(power) / (power + _MIN_SNR * noise_floor)
    # With a zero mean over time, the gains cancel any tone of constant amplitude, such as hum.
    # The negative gains go to the quietest cells, where they add the least noise.
    quietness = is_audible[:, None] / (power + 2 * noise_floor)
    return np.asarray(gains - quietness * (gains.sum(0) / quietness.sum(0)))


def _correlate_bands(spectrum: _Spectra) -> tuple[_Spectra, IntArray]:
    """Return the spectrum of the product of each pair of bands, and the lag of its first bin."""
    width = len(spectrum) // _BAND_COUNT
    bands = np.fft.ifft(spectrum.reshape(_BAND_COUNT, width), 2 * width, norm=_NORM)
    lower, upper = np.triu_indices(_BAND_COUNT)
    conjugates = bands.conj()
    conjugates[:, 1::2] *= -1  # centers the zero frequency
    return np.fft.fft(bands[upper] * conjugates[lower], norm=_NORM), (upper - lower - 1) * width


def _select_lines(
    lines_hz: FloatArray, range_hz: tuple[int, int], excluded_rate_hz: int
) -> BoolArray:
    is_in_range = (lines_hz > range_hz[0]) & (lines_hz < range_hz[1])
    return np.asarray(is_in_range & (lines_hz % excluded_rate_hz != 0))


def _test_periodic_mean(spectrum: _Spectra, bins: FloatArray) -> tuple[float, float]:
    """Return the z-score of the power at `bins`, and the highest at any nearby shift of them."""
    radius = round(_MAX_SHIFT_HZ * 2 * len(spectrum) / SAMPLE_RATE)
    half_steps = np.concatenate([bins, bins + 0.5])
    power = _measure_line_power(spectrum[None], np.zeros(len(half_steps), int), half_steps, radius)
    excess = (power.clip(max=_MAX_LINE_POWER) - 1).reshape(2, len(bins), -1)
    z_scores = excess.sum(1) / np.sqrt(len(bins))
    return z_scores[0, radius], _find_shifted_peak(z_scores)


def _test_periodic_covariance(
    correlations: _Spectra, first_bins: IntArray, bins: FloatArray
) -> float:
    """Return the z-score of the correlation between frequencies that are `bins` apart."""
    if not len(bins):
        return 0
    radius, offsets = _NOISE_RADIUS_BINS, bins[:, None] - first_bins
    is_measurable = (offsets > radius) & (offsets < correlations.shape[1] - radius - 2)
    power = _measure_line_power(
        correlations, is_measurable.nonzero()[1], offsets[is_measurable], radius
    )
    counts = is_measurable.sum(1)
    line_z = np.add.reduceat(power - 1, counts.cumsum() - counts) / np.sqrt(counts)[:, None]
    z_scores = line_z.clip(max=_MAX_LINE_Z).sum(0) / np.sqrt(len(bins))
    # A few clicks make broad ripples instead of lines, which a shifted comb matches as well.
    return float(z_scores[radius] - max(0, _find_shifted_peak(z_scores) - _MAX_CHANCE_Z))


def _find_shifted_peak(z_scores: FloatArray) -> float:
    """Return the highest of (..., shifts) `z_scores`, apart from those near the central shift."""
    shifts = np.arange(z_scores.shape[-1]) - z_scores.shape[-1] // 2
    return float(z_scores[..., np.abs(shifts) > _LINE_RADIUS_BINS].max())


def _measure_line_power(
    spectra: _Spectra, rows: IntArray, bins: FloatArray, radius: int
) -> FloatArray:
    """Return (lines, 2 * radius + 1) power around fractional `bins`, over its local mean."""
    fraction = (bins % 1).astype(np.float32)[:, None]
    windows = sliding_window_view(spectra, 2 * radius + 2, axis=1)[rows, bins.astype(int) - radius]
    values = windows[:, :-1]
    if fraction.any():  # a tone between two bins appears in them with opposite signs
        values = (1 - fraction) * values - fraction * windows[:, 1:]
    power = np.square(np.abs(values))
    return np.asarray(power / (power.mean(1, keepdims=True) + 1e-20))
