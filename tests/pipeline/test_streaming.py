from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from benchmarks.capture_client import split_recording
from talkproof.audio.asr.sphinx import SphinxRecognizer
from talkproof.audio.vad import detect_speech
from talkproof.challenge.phrase_verification import Prompt, transcribe_response
from talkproof.media.recording import decode_audio
from talkproof.pipeline import streaming
from talkproof.pipeline.scoring import PipelineConfig, run_pipeline
from tests.helpers import GRID, OWNER, get_sentence, wait_until

PROMPT = Prompt(get_sentence(OWNER[-1]), GRID)


@pytest.fixture
def capture(grid):
    chunks = split_recording((grid / OWNER[-1]).read_bytes())
    return streaming.Capture("id", PROMPT, chunks, 0.25 * np.arange(1, 20), [0] * 6, 3.5)


@pytest.fixture
def transcribe():
    original = SphinxRecognizer.transcribe
    with mock.patch.object(
        SphinxRecognizer, "transcribe", autospec=True, side_effect=original
    ) as spy:
        yield spy


def test_incremental_capture_scores_as_the_whole_file_and_is_recognized_early(capture, transcribe):
    config = PipelineConfig(for_identity=True)
    for count in range(1, len(capture.chunks)):
        streaming.advance_capture(replace(capture, chunks=capture.chunks[:count]))
    early_call_count = transcribe.call_count
    streamed = run_pipeline(capture, config, PROMPT)
    assert transcribe.call_count == early_call_count == 1
    assert streamed.decision.passed and not streaming._cache
    whole = run_pipeline(b"".join(capture.chunks), config, PROMPT)
    assert run_pipeline(capture, config, PROMPT).cues == whole.cues
    for name, cue in whole.cues.items():
        assert streamed.cues[name].score == pytest.approx(cue.score, abs=0.1)


def test_early_words_are_not_reused_for_other_audio(grid):
    audio, other_audio = (decode_audio(grid / clip) for clip in (OWNER[-1], OWNER[0]))
    early = transcribe_response(detect_speech(audio), PROMPT)
    assert early.matches_prompt
    assert not transcribe_response(detect_speech(other_audio), PROMPT, early).matches_prompt
    assert early.excerpt.covers(detect_speech(np.pad(audio, (0, 8000))))
    assert not early.excerpt.covers(detect_speech(np.concatenate([audio, other_audio])))


def test_cache_is_bounded_and_expires(capture, monkeypatch):
    monkeypatch.setattr(streaming, "_MAX_CACHED_CAPTURES", 2)
    monkeypatch.setattr(streaming, "_CACHE_TIMEOUT_S", 2)
    for name in "abc":
        streaming.advance_capture(replace(capture, id=name, chunks=[capture.chunks[0][:100]]))
    assert set(streaming._cache) == {"a", "b"}
    wait_until(lambda: not streaming._cache)
