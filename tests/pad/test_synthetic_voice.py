import numpy as np
import pytest

import talkproof
from talkproof.audio.vad import detect_speech
from talkproof.exceptions import AcquisitionError
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import FPS, SAMPLE_RATE, count_frames
from talkproof.pad import synthetic_voice
from talkproof.pad.base import Presentation
from talkproof.pad.synthetic_voice import (
    MAX_WINDOWS,
    SyntheticVoiceScorer,
    compute_voice_scores,
    load_voice_threshold,
)
from tests.helpers import OWNER, decode_clip, encode_clip


def score_audio(audio):
    presentation = Presentation(detect_speech(audio.astype(np.float32)), tracks=[])
    return SyntheticVoiceScorer().compute_score(presentation)


def mix_audio(audio, interference, snr_db):
    return audio + interference * audio.std() / interference.std() * 10 ** (-snr_db / 20)


@pytest.fixture(scope="module")
def bona_fide(grid):
    return np.concatenate([decode_audio(grid / name) for name in OWNER[:2]])


@pytest.fixture(scope="module")
def synthetic(shared):
    return decode_audio(shared / "voices/e1tts/cosyvoice-20.opus")


@pytest.mark.parametrize(
    "name", ["cosyvoice-01", "styletts2-01", "e1-tts-01", "vall-e-01", "uniaudio-01", "voicebox-01"]
)
def test_cloned_voices_fail(shared, name):
    assert not score_audio(decode_audio(shared / f"voices/e1tts/{name}.opus")).passed


@pytest.mark.parametrize(
    "path",
    [
        "corpus/lombard/s15/p_bgwd6n.mp4",
        "corpus/chalearn/anon21/01.mp4",
        "corpus/hdtf/anon02/01.webm",  # resampled without a filter
        "voices/e1tts/genuine-86.opus",  # mains hum at 50 Hz
        "voices/e1tts/genuine-98.opus",  # mains hum at 60 Hz
    ],
)
def test_bona_fide_voices_pass(shared, path):
    assert score_audio(decode_audio(shared / path)).passed


@pytest.mark.parametrize("fundamental_hz", [50, 60, 1000])
def test_hum_and_usb_whine_pass(bona_fide, fundamental_hz):
    period = np.random.default_rng(0).standard_normal(SAMPLE_RATE // fundamental_hz)
    hum = np.resize(period, len(bona_fide))
    assert score_audio(mix_audio(bona_fide, hum, snr_db=40)).passed


@pytest.mark.parametrize("beats_per_minute", [100, 120, 150])
def test_drum_loop_passes(bona_fide, beats_per_minute):
    time_s = np.arange(SAMPLE_RATE * 30 // beats_per_minute) / SAMPLE_RATE
    beat = np.random.default_rng(0).standard_normal(len(time_s)) * np.exp(-40 * time_s)
    assert score_audio(mix_audio(bona_fide, np.resize(beat, len(bona_fide)), snr_db=15)).passed


def test_score_is_independent_of_gain(synthetic):
    frame_indices = np.arange(count_frames(synthetic))
    expected = compute_voice_scores(synthetic, frame_indices).score
    actual = compute_voice_scores(synthetic / 1000, frame_indices).score
    assert actual == pytest.approx(expected, abs=0.01)


def test_synthetic_segment_in_long_clip_fails(bona_fide, synthetic):
    speech = [np.roll(bona_fide, 4999 * index**2) for index in range(8)]
    assert score_audio(np.concatenate(speech)).passed
    assert not score_audio(np.concatenate([*speech[:4], synthetic, *speech[4:]])).passed


def test_window_count_is_bounded(monkeypatch):
    calls = []
    monkeypatch.setattr(
        synthetic_voice, "compute_comb_scores", lambda *_: calls.append(1) or np.zeros(1)
    )
    compute_voice_scores(np.zeros(3600 * SAMPLE_RATE, np.float32), np.arange(3600 * FPS))
    assert MAX_WINDOWS / 2 <= len(calls) <= MAX_WINDOWS


@pytest.mark.parametrize("level", [0, 1])
def test_constant_audio_has_finite_score(level):
    scores = compute_voice_scores(np.full(SAMPLE_RATE, level, np.float32), np.arange(FPS))
    assert load_voice_threshold() <= scores.score <= 0


def test_silence_is_not_scored():
    with pytest.raises(AcquisitionError):
        score_audio(np.zeros(3 * SAMPLE_RATE))


def test_check_reports_synthetic_voice(grid):
    images, audio = decode_clip(grid / OWNER[0])
    # A vocoder's trace: a pattern of one hop, at the level of the speech, in every hop.
    pattern = np.resize(np.random.default_rng(0).standard_normal(200), len(audio))
    envelope = np.convolve(np.abs(audio), np.hanning(401), "same")
    result = talkproof.check(encode_clip(images, mix_audio(audio, pattern * envelope, snr_db=30)))
    assert (result.verdict, result.reason) == ("not_live", "synthetic_voice")
    assert result.message.startswith("The voice sounds computer-generated from ")
