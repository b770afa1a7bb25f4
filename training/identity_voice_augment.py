"""Speech augmentation: slow steps on waveforms, done once, and fast steps on every batch."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import interpolate

SAMPLE_RATE, WINDOW_LENGTH, HOP_LENGTH, MEL_BANDS = 16000, 400, 160, 80
_BIN_COUNT = 256
_ENVELOPE_QUEFRENCY = 32  # samples; below the period of a 450 Hz voice
_PITCH_STD = 0.12
"""Of the log pitch factor within one speaker, which simulates raised and acted speech."""


def _sample_uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def _sample_mask(probability: float, *shape: int) -> Tensor:
    return torch.rand(shape) < probability


def _sample_curve(count: int, knot_count: int, length: int) -> Tensor:
    """(count, 1, length) piecewise linear curves through standard normal knots."""
    return interpolate(torch.randn(count, 1, knot_count), length, mode="linear", align_corners=True)


@cache
def _get_mel_filters() -> Tensor:
    """(256, 80) Kaldi's triangular filters."""
    mels = torch.log1p(torch.arange(_BIN_COUNT) * SAMPLE_RATE / 512 / 700)
    low, high = torch.log1p(torch.tensor([20, SAMPLE_RATE / 2]) / 700).tolist()
    edges = torch.linspace(low, high, MEL_BANDS + 2)
    return (1 - (mels[:, None] - edges[1:-1]).abs() / (edges[1] - edges[0])).clamp(min=0)


def _compute_power_spectra(audio: Tensor, fft_size: int) -> Tensor:
    """(batch, frames, fft_size / 2 + 1), with Kaldi's pre-emphasis and window."""
    frames = (audio - 0.97 * audio.roll(1, -1)).unfold(-1, WINDOW_LENGTH, HOP_LENGTH)
    spectra = torch.fft.rfft(frames * torch.hamming_window(WINDOW_LENGTH, periodic=False), fft_size)
    return spectra.real.square() + spectra.imag.square()


@cache
def _get_white_noise() -> Tensor:
    """(frames, 80) mel power of a minute of white noise with unit variance."""
    noise = torch.randn(60 * SAMPLE_RATE)
    return _compute_power_spectra(noise, 512)[:, :_BIN_COUNT] @ _get_mel_filters()


def _add_reverberation(audio: Tensor) -> Tensor:
    count, length = audio.shape
    time_s = torch.arange(int(0.4 * SAMPLE_RATE)) / SAMPLE_RATE
    decay = 10 ** (-3 * time_s / _sample_uniform(0.08, 0.7, count, 1))
    is_reflection = torch.rand(count, len(time_s)) < 0.02 + 10 * time_s  # sparse at first
    tail = torch.randn(count, len(time_s)) * decay * is_reflection
    response = 10 ** _sample_uniform(-1, 0, count, 1) * tail / tail.norm(dim=1, keepdim=True)
    response[:, 0] = 1
    size = length + len(time_s)
    product = torch.fft.rfft(audio, size) * torch.fft.rfft(response, size)
    return torch.fft.irfft(product, size)[:, :length]


def _warp_frequency(log_power: Tensor, factors: Tensor) -> Tensor:
    """From 513 bins to 256, with every frequency multiplied by its factor."""
    positions = 2 * torch.arange(_BIN_COUNT) / factors
    positions = torch.minimum(positions, 980 - positions).clamp(min=0)  # reflect at 7.7 kHz
    lower = positions.long()
    indices = lower.expand(*log_power.shape[:2], -1)
    return log_power.gather(2, indices).lerp(
        log_power[..., 1:].gather(2, indices), positions - lower
    )


def perturb_speech(audio: Tensor, speaker_factors: Tensor) -> Tensor:
    """(batch, frames, 80) mel power of (batch, samples) audio, in a room and at another pitch.

    `speaker_factors` scale pitch and formants together, which makes another speaker. Scaling
    the harmonics under a fixed cepstral envelope changes the pitch alone, which does not.
    """
    count = len(audio)
    audio = audio / (audio.std(dim=1, keepdim=True) + 1e-9)
    if (is_saturated := _sample_mask(0.08, count)).any():
        audio[is_saturated] = 2 * torch.tanh(audio[is_saturated] / 2)
    if (is_reverberant := _sample_mask(0.35, count)).any():
        audio[is_reverberant] = _add_reverberation(audio[is_reverberant])
    log_power = (_compute_power_spectra(audio, 1024) + 1e-9).log()
    quefrencies = torch.arange(_ENVELOPE_QUEFRENCY)
    basis = torch.cos(torch.pi / 513 * (torch.arange(513)[:, None] + 0.5) * quefrencies)
    basis /= basis.norm(dim=0)
    envelope = log_power @ basis @ basis.T
    formant_factors = speaker_factors[:, None, None] * (0.01 * torch.randn(count, 1, 1)).exp()
    intonation = torch.randn(count, 1, 1) + 0.6 * _sample_curve(count, 5, log_power.shape[1]).mT
    intonation *= _PITCH_STD * _sample_mask(0.6, count, 1, 1)
    harmonics = _warp_frequency(log_power - envelope, formant_factors * intonation.exp())
    return (_warp_frequency(envelope, formant_factors) + harmonics).exp() @ _get_mel_filters()


def _add_noise(power: Tensor, probability: float) -> Tensor:
    """Coloured, modulated noise, and the speech of another item in the batch."""
    count, frame_count, _ = power.shape
    white = _get_white_noise()
    starts = torch.randint(len(white) - frame_count, (count, 1))
    slope = torch.arange(MEL_BANDS) / MEL_BANDS * _sample_uniform(-7, 0, count, 1, 1)
    colour = (slope + _sample_curve(count, 12, MEL_BANDS)).exp()
    widths = _get_mel_filters().sum(dim=0)
    colour /= (colour * widths).sum(dim=2, keepdim=True) / widths.sum()
    level = 10 ** _sample_uniform(-3.5, -0.9, count, 1, 1) * _sample_mask(probability, count, 1, 1)
    modulation = (_sample_curve(count, 10, frame_count).mT * torch.rand(count, 1, 1) ** 2).exp()
    noise = level * colour * modulation * white[starts + torch.arange(frame_count)]
    babble = 10 ** _sample_uniform(-3, -1.3, count, 1, 1) * _sample_mask(0.2, count, 1, 1)
    return power + noise + babble * power.roll(1, 0)


def apply_channel(power: Tensor, equalizer_std: float, noise_probability: float) -> Tensor:
    """Log filter banks after noise, a microphone's response, band limits and gain control."""
    count, frame_count, _ = power.shape
    hz = _get_mel_filters().argmax(dim=0) * SAMPLE_RATE / 512
    low_hz = 20 + 300 * torch.rand(count, 1, 1) ** 3
    high_hz = _sample_uniform(3400, 7500, count, 1, 1).where(_sample_mask(0.15, count, 1, 1), 9e3)
    passband = 1 / (1 + (low_hz / hz) ** 4) / (1 + (hz / high_hz) ** 40) + 1e-6
    equalizer = _sample_curve(count, 3, MEL_BANDS) + _sample_curve(count, 9, MEL_BANDS)
    equalizer += 0.4 * _sample_curve(count, 24, MEL_BANDS)
    response = passband.log() + equalizer_std * 1.5 * torch.rand(count, 1, 1) * equalizer
    gain = 0.4 * _sample_curve(count, 5, frame_count).mT
    return (_add_noise(power, noise_probability) + 1e-9).log() + response + gain
