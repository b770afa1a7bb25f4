from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from talkproof.audio.vad import detect_speech
from talkproof.baselines.sync_features import (
    convert_lpc_to_lsf,
    extract_energy,
    extract_mfcc,
    extract_periodogram,
    extract_pixels,
)


@given(st.integers(0, 2**32), st.integers(2, 9))
def test_lsf_are_roots_of_symmetric_and_antisymmetric_polynomials(seed, order):
    a = np.ones(1)
    for reflection in np.random.default_rng(seed).uniform(-0.9, 0.9, order):
        a = np.append(a, 0) + reflection * np.append(a, 0)[::-1]
    (angles,) = convert_lpc_to_lsf(-a[None, 1:])
    assert len(angles) == order
    assert (np.diff(angles, prepend=0, append=np.pi) > 0).all()
    a = np.append(a, 0)
    for polynomial, roots in ((a + a[::-1], angles[::2]), (a - a[::-1], angles[1::2])):
        assert np.polyval(polynomial, np.exp(1j * roots)) == pytest.approx(0, abs=1e-7)


def test_periodogram_matches_scipy_up_to_scale():
    audio = signal.lfilter([1, 0.5], [1], np.random.default_rng(0).normal(size=16_000))
    _, power = signal.periodogram(audio[5760:7040], window=np.hamming(1280), detrend=False)
    expected = np.log(power[1:].reshape(32, -1).mean(axis=1))
    assert np.ptp((extract_periodogram(detect_speech(audio))[10] - expected)[:-1]) < 0.02


@pytest.mark.parametrize("extract_feature", [extract_energy, extract_periodogram, extract_mfcc])
def test_noise_burst_peaks_at_its_frame_index(extract_feature):
    audio = np.zeros(16_000, np.float32)
    audio[6400 - 100 : 6400 + 100] = np.random.default_rng(0).normal(size=200)
    log_power = extract_feature(detect_speech(audio))[:, 0]
    assert (len(log_power), log_power.argmax()) == (25, 10)


def test_pixels_are_block_means_of_every_crop():
    mouths = np.random.default_rng(0).integers(0, 256, (600, 64, 64), np.uint8)
    pixels = extract_pixels(SimpleNamespace(mouths=mouths, visible=np.ones(600, bool)))
    expected = mouths.reshape(600, 16, 4, 16, 4).mean(axis=(2, 4)).reshape(600, -1)
    assert np.abs(pixels - expected).max() <= 0.5
