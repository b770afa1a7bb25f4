"""The audio and visual features of Abboud et al., 4.1. Each has one row per frame."""

from collections.abc import Callable
from typing import TypeVar

import cv2
import numpy as np
from scipy import fft, ndimage

from talkproof.audio.features import HOPS_PER_FRAME, compute_lpc, map_windows
from talkproof.audio.vad import Speech
from talkproof.face.track import FaceTrack
from talkproof.pad.sync.eveno import extract_lip_geometry
from talkproof.types import FloatArray

_MOUTH_SIZE = (16, 16)
_TREND_SIGMA_FRAMES = 4
_MIN_STD = 1e-6  # smaller variation is rounding error
_Source = TypeVar("_Source", Speech, FaceTrack)


def extract_energy(speech: Speech) -> FloatArray:
    return _to_log_power(map_windows(lambda w: np.mean(w**2, axis=1)[:, None], speech.samples))


def extract_periodogram(speech: Speech, band_count: int = 32) -> FloatArray:
    """Return the log power in bands of equal width."""

    def compute_band_power(windows: FloatArray) -> FloatArray:
        power = np.abs(fft.rfft(windows)[:, 1:]) ** 2
        return np.asarray(power.reshape(len(power), band_count, -1).mean(axis=2))

    return _to_log_power(map_windows(compute_band_power, speech.samples))


def extract_mfcc(speech: Speech, count: int = 8) -> FloatArray:
    power = ndimage.convolve1d(speech.mel_power, [0.5, 1, 1, 1, 0.5], axis=0)[::HOPS_PER_FRAME]
    return np.asarray(fft.dct(_to_log_power(power), norm="ortho")[:, :count])


def extract_lsf(speech: Speech, order: int = 6) -> FloatArray:
    return convert_lpc_to_lsf(compute_lpc(speech.samples, order))


def convert_lpc_to_lsf(lpc: FloatArray) -> FloatArray:
    """Return the line spectral frequencies: the sorted root angles of A(z) ± its reversal."""
    count, order = lpc.shape
    a = np.column_stack([np.ones(count), -lpc, np.zeros(count)])
    companions = np.tile(np.eye(order + 1, k=-1), (2, count, 1, 1))
    companions[:, :, 0] = -np.stack([a + a[:, ::-1], a - a[:, ::-1]])[:, :, 1:]
    angles = np.sort(np.abs(np.angle(np.hstack(list(np.linalg.eigvals(companions))))))
    return angles[:, 1:-1:2]  # the roots are 1, -1 and conjugate pairs


def _to_log_power(power: FloatArray) -> FloatArray:
    """Take the logarithm with a floor, so that digital silence does not dominate the variance."""
    return np.asarray(np.log(power.astype(float) + 1e-3 * power.mean() + 1e-20))


def extract_pixels(track: FaceTrack) -> FloatArray:
    """Return the (frames, 256) gray levels of the mouth crops, downscaled to 16 by 16."""
    mouths = (track.mouths[row] for row in range(len(track.visible)))  # one in memory at a time
    images = [cv2.resize(mouth, _MOUTH_SIZE, interpolation=cv2.INTER_AREA) for mouth in mouths]
    return np.reshape(images, (len(images), -1)).astype(float)


def extract_dct(track: FaceTrack) -> FloatArray:
    """Return the low DCT coefficients, except the horizontally odd ones, which encode pose."""
    spectra = fft.dctn(extract_pixels(track).reshape(-1, *_MOUTH_SIZE), axes=(1, 2))
    return np.asarray(spectra[:, :6, :4:2].reshape(len(spectra), -1))


def extract_eigenlips(axes: FloatArray, track: FaceTrack) -> FloatArray:
    """Project the pixels onto their trained principal `axes`."""
    return extract_pixels(track) @ axes


def extract_lip_ratio(track: FaceTrack) -> FloatArray:
    width, height, _ = extract_lip_geometry(track).T
    return np.asarray(height / np.maximum(width, _MIN_STD))[:, None]


def remove_trend(rows: FloatArray) -> FloatArray:
    trend = ndimage.gaussian_filter1d(rows.astype(float), _TREND_SIGMA_FRAMES, axis=0)
    return np.asarray(rows - trend)


def normalize_feature(extract: Callable[[_Source], FloatArray]) -> Callable[[_Source], FloatArray]:
    """Wrap `extract` so that its output is detrended and has unit variance.

    The trend encodes the speaker, the illumination and the speech endpoints. A dub matches those
    too, and a model trained on them would not generalize to a new face.
    """

    def extract_normalized(source: _Source) -> FloatArray:
        std = (rows := remove_trend(extract(source))).std(axis=0)
        return np.asarray(rows / np.where(std > _MIN_STD, std, np.inf))

    return extract_normalized
