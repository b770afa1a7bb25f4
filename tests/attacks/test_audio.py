import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkproof.attacks.audio import dub_speech, splice_audio, warp_time
from talkproof.audio.vad import detect_speech
from talkproof.media.recording import decode_audio


@given(st.floats(0.6, 1.7))
def test_warp_time_preserves_pitch(factor):
    tone = np.sin(2 * np.pi * 220 * np.arange(16_000) / 16_000).astype(np.float32)
    warped = warp_time(tone, [0, factor], [0, 1])
    assert len(warped) == round(16_000 * factor)
    assert np.abs(np.fft.rfft(warped, 32_000)).argmax() / 2 == pytest.approx(220, abs=2)


def test_dub_speech_matches_target_span(grid):
    names = "s1/bbaf2n.mp4", "s4/bbie5n.webm"
    target, voice = (detect_speech(decode_audio(grid / name)) for name in names)
    assert voice.span_s != pytest.approx(target.span_s, abs=0.15)
    dubbed = detect_speech(dub_speech(voice, target))
    assert dubbed.span_s == pytest.approx(target.span_s, abs=0.081)


def test_splice_audio_fades_only_at_boundaries():
    ones = np.ones(16_000, np.float32)
    spliced = splice_audio([(ones, 0, 0.1), (-ones, 0.5, 0.7)])
    assert len(spliced) == 4800
    assert spliced[[0, 80, 1519, 1599, 1600, 1680, -1]].tolist() == [0, 1, 1, 0, 0, -1, 0]
