"""Simulate other voices, rooms and microphones on (clips, hops, bands) mel power."""

import torch
from torch import Tensor, rand, randn

from talkproof.audio.features import MEL_BANDS
from training.sampling import sample_curves, sample_mask, sample_uniform

_MAX_NOTE_COUNT = 20


def augment_spectra(power: Tensor) -> Tensor:
    power = _add_reverberation(_warp_frequencies(_normalize_power(power)))
    return _change_microphone(_add_background(_normalize_power(power)))


def _warp_frequencies(power: Tensor) -> Tensor:
    """Simulate a longer or shorter vocal tract."""
    count, bands = len(power), torch.arange(MEL_BANDS)
    sources = (bands + 0.5) * (0.04 * randn(count, 1)).exp() - 0.5
    sources += sample_uniform(-2, 2, count, 1) * (bands / 12).clamp(max=1)
    sources += 0.35 * sample_curves(count, 6, MEL_BANDS)[:, 0]
    weights = (1 - (sources.clamp(0, MEL_BANDS - 1)[:, None] - bands[:, None]).abs()).clamp(min=0)
    return ((power + 1e-9).log() @ weights).exp()


def _add_reverberation(power: Tensor) -> Tensor:
    count, hops = len(power), torch.arange(power.shape[1])
    lags, rt60_hops = hops[:, None] - hops, sample_uniform(15, 80, count, 1, 1)
    decay = (lags > 0) * 10 ** (-6 * lags.abs() / rt60_hops)
    tail = (decay / decay[:, :, :1].sum(1, keepdim=True)) @ power
    return power + tail * _sample_fluctuations(power) * _sample_gains(count, -15, 2, 0.315)


def _add_background(power: Tensor) -> Tensor:
    """Add colored noise, another talker, and music as a sequence of decaying random spectra."""
    count, hops = len(power), torch.arange(power.shape[1])
    noise = _normalize_power(_sample_fluctuations(power) * _sample_spectral_shapes(count))
    beats = hops[:, None] / sample_uniform(12, 60, count, 1, 1) + rand(count, 1, 1)
    note_indices = beats.long().clamp(max=_MAX_NOTE_COUNT - 1).expand(-1, -1, MEL_BANDS)
    music = (1.5 * randn(count, _MAX_NOTE_COUNT, MEL_BANDS)).exp().gather(1, note_indices)
    music *= (-beats.frac() * sample_uniform(0, 5, count, 1, 1)).exp()
    music *= _sample_spectral_shapes(count) * _sample_fluctuations(power).sqrt()
    return (
        power
        + noise * _sample_gains(count, -37, -6, 0.42)
        + power.roll(1, 0) * _sample_gains(count, -30, -9, 0.175)
        + _normalize_power(music) * _sample_gains(count, -25, -5, 0.175)
    )


def _change_microphone(power: Tensor) -> Tensor:
    """Apply equalization, gain drift, band limits, a compressor or a noise gate, and a notch."""
    count, hop_count = power.shape[:2]
    shape, bands = (count, 1, 1), torch.arange(MEL_BANDS)
    power = power * (0.9 * sample_curves(count, 7, MEL_BANDS)).exp()
    power *= (0.4 * sample_curves(count, 6, hop_count).mT).exp()
    is_too_high = (bands > sample_uniform(27, 38, *shape)) & sample_mask(0.2, *shape)
    is_too_low = (bands < sample_uniform(0, 5, *shape)) & sample_mask(0.2, *shape)
    power = _normalize_power(power * torch.where(is_too_high | is_too_low, 1e-5, 1))
    power = power ** (0.1 * randn(shape)).exp()
    exponent = sample_uniform(-0.4, 0.4, *shape) * sample_mask(0.21, *shape)
    power = power * (power.mean(2, keepdim=True) + 1e-3) ** exponent
    is_masked = (bands - MEL_BANDS * rand(shape)).abs() < sample_uniform(1, 2.45, *shape)
    is_masked &= sample_mask(0.5, *shape)
    return torch.where(is_masked, power.mean((1, 2), keepdim=True) / 100, power)


def _normalize_power(power: Tensor) -> Tensor:
    return power / (power.mean((1, 2), keepdim=True) + 1e-12)


def _sample_gains(count: int, min_db: float, max_db: float, probability: float) -> Tensor:
    gains = 10 ** (sample_uniform(min_db, max_db, count, 1, 1) / 10)
    return gains * sample_mask(probability, count, 1, 1)


def _sample_fluctuations(power: Tensor) -> Tensor:
    """Return the random variation of a noise's power, which is smaller in the wider bands."""
    return (torch.randn_like(power) * (0.9 - torch.arange(MEL_BANDS) / 80)).exp()


def _sample_spectral_shapes(count: int) -> Tensor:
    tilt = torch.arange(MEL_BANDS) * sample_uniform(0, 0.175, count, 1, 1)
    return (1.2 * sample_curves(count, 5, MEL_BANDS) - tilt).exp()
