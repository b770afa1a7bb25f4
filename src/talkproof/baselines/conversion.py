"""Voice conversion with a joint-density GMM: the attack of Abboud et al., 3.2.

The GMM is fitted to two speakers' aligned spectra. It gives the conversion F that minimizes
E|y - F(x)|^2, for the impostor's spectrum x and the client's spectrum y.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from scipy.stats import iqr, multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from talkproof.attacks.audio import fit_length
from talkproof.audio.vad import Speech, detect_speech
from talkproof.baselines.dtw import align_sequences
from talkproof.exceptions import AcquisitionError, Reason
from talkproof.media.timeline import FPS, SAMPLE_RATE, SAMPLES_PER_FRAME
from talkproof.types import FloatArray

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    import pyworld

MAX_TRAINING_SPEECH_S = 20  # per recording, since DTW needs memory for every pair of frames
MAX_AUDIO_DURATION_S = 120  # the vocoder holds all spectra at once, about 2 MB per second
_HOP_MS, _FFT_SIZE, _CEPSTRUM_SIZE = 10, 1024, 40
_ALIGNMENT_CEPSTRUM_SIZE = 12  # the low orders depend more on the phoneme than on the speaker
_ALIGNMENT_GAIN_WEIGHT = 0.3  # two speakers stress different words
_MIN_VOICED_FRAMES, _MAX_TRAINING_FRAMES = 10, 6000
_FRAMES_PER_COMPONENT, _MAX_COMPONENTS, _PRIOR_FRAMES = 150, 16, 100
_COVARIANCE_FLOOR = 0.03  # overlapping components make the posteriors vary smoothly over time
_MAX_STD_RATIO = 2
_MAX_AMPLITUDE = 0.99


@dataclass(frozen=True)
class _VocoderFeatures:
    f0: FloatArray
    """In hertz, and 0 where unvoiced."""
    gain: FloatArray
    cepstrum: FloatArray
    """(frames, coefficients) the coded spectral envelope, without the gain."""

    @classmethod
    def from_audio(cls, audio: FloatArray, role: str) -> "_VocoderFeatures":
        coarse_f0, times_s = pyworld.dio(audio, SAMPLE_RATE, frame_period=_HOP_MS, speed=4)
        f0 = pyworld.stonemask(audio, coarse_f0, times_s, SAMPLE_RATE)
        if np.count_nonzero(f0) < _MIN_VOICED_FRAMES:
            message = f"The {role}'s recording has no voiced speech. Record it without whispering."
            raise AcquisitionError(Reason.NO_SPEECH, message)
        envelope = pyworld.cheaptrick(audio, f0, times_s, SAMPLE_RATE, fft_size=_FFT_SIZE)
        coded = pyworld.code_spectral_envelope(envelope, SAMPLE_RATE, _CEPSTRUM_SIZE)
        return cls(f0, coded[:, :1], coded[:, 1:])

    def get_alignment_features(self) -> FloatArray:
        """Return mean-normalized low-order coefficients, which are nearly speaker-independent."""
        columns = _ALIGNMENT_GAIN_WEIGHT * self.gain, self.cepstrum[:, :_ALIGNMENT_CEPSTRUM_SIZE]
        return np.hstack([values - values.mean(axis=0) for values in columns])


@dataclass(frozen=True)
class _GmmRegression:
    weights: FloatArray
    means: FloatArray
    covariances: FloatArray
    shifts: FloatArray
    slopes: FloatArray

    @classmethod
    def fit(cls, x: FloatArray, y: FloatArray, frame_count: int) -> "_GmmRegression":
        """`frame_count` is the number of the client's distinct frames, which DTW repeats in `y`."""
        count = int(np.clip(frame_count // _FRAMES_PER_COMPONENT, 1, _MAX_COMPONENTS))
        gmm = GaussianMixture(count, reg_covar=1e-4, max_iter=3, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            gmm.fit(np.hstack([x, y]))  # early stopping prevents overfitting
        (mean_x, mean_y), eye = np.hsplit(gmm.means_, 2), np.eye(x.shape[1])
        xx, xy = np.split(gmm.covariances_[:, : len(eye)], 2, axis=2)
        # The ridge is on y - x, so that a component with few frames shifts x and keeps its detail.
        ridge = _PRIOR_FRAMES / (frame_count * gmm.weights_[:, None, None] + 1) * x.var(0).mean()
        slopes = np.linalg.solve(xx + ridge * eye, xy - xx)
        return cls(gmm.weights_, mean_x, xx + _COVARIANCE_FLOOR * eye, mean_y - mean_x, slopes)

    def compute_posteriors(self, x: FloatArray) -> FloatArray:
        components = zip(self.means, self.covariances, strict=True)
        log_densities = np.column_stack([multivariate_normal.logpdf(x, *c) for c in components])
        return np.asarray(softmax(log_densities + np.log(self.weights), axis=1))

    def __call__(self, x: FloatArray) -> FloatArray:
        """F(x) = x + sum over k of p(k | x) (shift_k + (x - mean_k) slope_k)."""
        terms = zip(self.compute_posteriors(x).T, self.means, self.shifts, self.slopes, strict=True)
        return np.asarray(x + sum(p[:, None] * (b + (x - m) @ a) for p, m, b, a in terms))


@dataclass(frozen=True)
class _MeanVarianceScaler:
    source_mean: FloatArray
    scale: FloatArray
    target_mean: FloatArray

    @classmethod
    def fit(cls, source: FloatArray, target: FloatArray) -> "_MeanVarianceScaler":
        std_ratio = (target.std(axis=0) + 1e-9) / (source.std(axis=0) + 1e-9)
        scale = np.clip(std_ratio, 1 / _MAX_STD_RATIO, _MAX_STD_RATIO)
        return cls(source.mean(axis=0), scale, target.mean(axis=0))

    def __call__(self, values: FloatArray) -> FloatArray:
        return np.asarray((values - self.source_mean) * self.scale + self.target_mean)


@dataclass(frozen=True)
class VoiceConverter:
    """Converts one impostor's voice to resemble one client's. All audio is mono, at 16 kHz."""

    regression: _GmmRegression
    postfilter: _MeanVarianceScaler
    """Restores the client's global variance, because least squares over-smooths the spectra."""
    log_f0_scaler: _MeanVarianceScaler

    @classmethod
    def fit(cls, pairs: Sequence[tuple[FloatArray, FloatArray]]) -> "VoiceConverter":
        """Fit on (impostor, client) recordings, where each pair has the same sentence.

        Raises:
            AcquisitionError: `pairs` is empty, or a recording is invalid, unvoiced or too long.
        """
        if not pairs:
            raise AcquisitionError(Reason.NO_SPEECH, "At least one pair of recordings is required.")
        sources, targets, xs, ys = [], {}, [], []
        for impostor_audio, client_audio in pairs:
            # A client recording that occurs in several pairs is counted once.
            if (key := hash(client_audio.tobytes())) not in targets:
                targets[key] = _extract_speech_features(client_audio, "client")
            sources.append(source := _extract_speech_features(impostor_audio, "impostor"))
            path = align_sequences(*(f.get_alignment_features() for f in (source, targets[key])))
            xs.append(source.cepstrum[path[0]])
            ys.append(targets[key].cepstrum[path[1]])
        stride = -(-sum(map(len, xs)) // _MAX_TRAINING_FRAMES)
        x, y = np.concatenate(xs)[::stride], np.concatenate(ys)[::stride]
        regression = _GmmRegression.fit(x, y, min(len(y), sum(len(t.f0) for t in targets.values())))
        f0_scaler = _MeanVarianceScaler.fit(_pool_log_f0(sources), _pool_log_f0(targets.values()))
        return cls(regression, _MeanVarianceScaler.fit(regression(x), y), f0_scaler)

    def convert_audio(self, audio: FloatArray) -> FloatArray:
        """Return `audio` in the client's voice, with the same words, timing and energy.

        Raises:
            AcquisitionError: `audio` is invalid, unvoiced or longer than MAX_AUDIO_DURATION_S.
        """
        if len(audio) > MAX_AUDIO_DURATION_S * SAMPLE_RATE:
            message = f"At most {MAX_AUDIO_DURATION_S} s can be converted. Split the recording."
            raise AcquisitionError(Reason.TOO_LARGE, message)
        audio = np.ascontiguousarray(_require_speech(audio, "impostor").samples, np.float64)
        source = _VocoderFeatures.from_audio(audio, "impostor")
        times_s = np.arange(len(source.f0)) * _HOP_MS / 1000
        aperiodicity = pyworld.d4c(audio, source.f0, times_s, SAMPLE_RATE, fft_size=_FFT_SIZE)
        f0, is_voiced = np.zeros_like(source.f0), source.f0 > 0
        f0[is_voiced] = np.exp(self.log_f0_scaler(np.log(source.f0[is_voiced])))
        power = _decode_envelope(source.gain, source.cepstrum).sum(axis=1, keepdims=True)
        envelope = _decode_envelope(source.gain, self.postfilter(self.regression(source.cepstrum)))
        envelope *= power / envelope.sum(axis=1, keepdims=True)
        output = pyworld.synthesize(f0, envelope, aperiodicity, SAMPLE_RATE, _HOP_MS)
        output = fit_length(output, len(audio))
        return np.asarray(output / max(1, np.abs(output).max() / _MAX_AMPLITUDE), np.float32)


def _decode_envelope(gain: FloatArray, cepstrum: FloatArray) -> FloatArray:
    coded = np.ascontiguousarray(np.hstack([gain, cepstrum]))
    return np.asarray(pyworld.decode_spectral_envelope(coded, SAMPLE_RATE, _FFT_SIZE))


def _pool_log_f0(recordings: Iterable[_VocoderFeatures]) -> FloatArray:
    """Return the log F0 of all voiced frames, without outliers, which are mostly octave errors."""
    log_f0 = np.log(np.concatenate([features.f0[features.f0 > 0] for features in recordings]))
    return np.asarray(log_f0[np.abs(log_f0 - np.median(log_f0)) <= 2 * iqr(log_f0)])


def _extract_speech_features(audio: FloatArray, role: str) -> _VocoderFeatures:
    """Return the features of `audio` with its pauses removed."""
    active = _require_speech(audio, role).active
    if (duration_s := active.sum() / FPS) > MAX_TRAINING_SPEECH_S:
        raise AcquisitionError(
            Reason.TOO_LARGE,
            f"The {role}'s recording has {duration_s:.1f} s of speech, and at most "
            f"{MAX_TRAINING_SPEECH_S} s can be aligned. Split the pair into sentences.",
        )
    mask = np.repeat(active, SAMPLES_PER_FRAME)[SAMPLES_PER_FRAME // 2 :]
    return _VocoderFeatures.from_audio(fit_length(audio, len(mask))[mask].astype(np.float64), role)


def _require_speech(audio: FloatArray, role: str) -> Speech:
    if audio.ndim != 1 or not np.isfinite(audio).all():
        raise AcquisitionError(Reason.UNREADABLE, f"The {role}'s audio must be mono and finite.")
    if len(audio) < SAMPLES_PER_FRAME or not (speech := detect_speech(audio)).active.any():
        message = f"The {role}'s recording has no speech. Record a whole sentence."
        raise AcquisitionError(Reason.NO_SPEECH, message)
    return speech
