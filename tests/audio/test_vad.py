import numpy as np
import pytest

from talkproof.audio.vad import compute_speech_probabilities, detect_speech
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import FPS, SAMPLE_RATE
from tests.helpers import IMPOSTOR, OWNER


def synthesize_music(duration_s):
    """Plucked chords with harmonics, four notes per second."""
    rng, time_s = np.random.default_rng(0), np.arange(SAMPLE_RATE // 4) / SAMPLE_RATE
    notes = []
    for root_hz in 220 * 2 ** (rng.choice([0, 2, 4, 7, 9, 12], 4 * duration_s) / 12):
        partials = np.outer([1, 1.25, 1.5], np.arange(1, 5)).ravel()
        chord = (np.sin(2 * np.pi * root_hz * np.outer(time_s, partials)) / partials).sum(axis=1)
        notes.append(0.05 * chord * np.exp(-10 * time_s))
    return np.concatenate(notes).astype(np.float32)


@pytest.fixture(scope="module")
def audio(grid):
    return decode_audio(grid / OWNER[0])


def test_music_is_not_speech(audio):
    assert not detect_speech(synthesize_music(4)).active.any()
    active = detect_speech(np.r_[synthesize_music(4), audio]).active
    assert not active[: 4 * FPS].any() and active.sum() > FPS


def test_background_speaker_is_ignored(audio, grid):
    background = decode_audio(grid / IMPOSTOR)
    background *= 0.1 * audio.std() / background.std()
    active = detect_speech(np.r_[background, audio]).active
    assert not active[: 3 * FPS].any() and active.sum() > FPS


@pytest.mark.parametrize("gain", [0.03, 3])
def test_activity_does_not_depend_on_the_gain(audio, gain):
    assert np.mean(detect_speech(gain * audio).active == detect_speech(audio).active) > 0.95


def test_probabilities_stay_aligned_across_blocks(audio):
    offset = 40 * FPS
    padded = np.r_[np.zeros(40 * SAMPLE_RATE, np.float32), audio]
    actual = compute_speech_probabilities(padded, offset + 70)[offset:] > 0.5
    assert np.mean(actual == (compute_speech_probabilities(audio, 70) > 0.5)) > 0.9
