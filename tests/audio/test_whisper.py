"""The digit recognizer, with the real model on real speakers."""

import numpy as np
import pytest

from talkproof.audio.asr.lexicon import DIGIT_WORDS
from talkproof.audio.asr.whisper import WhisperRecognizer
from talkproof.audio.asr.whisper_tokenizer import encode_prefix, encode_word
from talkproof.audio.vad import detect_speech
from talkproof.challenge.language import DIGIT_GRAMMAR
from talkproof.challenge.phrase_verification import Prompt, transcribe_response
from talkproof.models.runtime import read_bundled_file
from tests.digits import ARABIC_SPEAKER, ENGLISH_SPEAKER, PROMPT, join_digits
from training import whisper_graph


def test_bundled_graphs_match_their_builder():
    for model in (whisper_graph.build_encoder(), whisper_graph.build_decoder()):
        assert read_bundled_file(f"{model.graph.name}.onnx") == model.SerializeToString()


def test_tokens_match_the_reference_tokenizer():
    assert encode_word("dziewięć") == (9758, 1093, 5034, 2162)
    assert encode_prefix(["one"], "pl")[-4:] == [50258, 50269, 50359, 50363]


@pytest.mark.parametrize("language", DIGIT_WORDS)
def test_lexicon_has_ten_distinct_digits(language):
    forms = [form for digit_forms in DIGIT_WORDS[language] for form in digit_forms]
    assert len(DIGIT_WORDS[language]) == 10 and len(set(forms)) == len(forms)
    assert encode_prefix(forms, language)


@pytest.mark.parametrize(
    ("language", "speaker", "text", "pause_s"),
    [
        ("en", ENGLISH_SPEAKER, PROMPT, 0),
        ("en", ENGLISH_SPEAKER, "3 3 3 5 5 1 3 3", 0.15),
        ("en", ENGLISH_SPEAKER, PROMPT, 4),  # longer than Whisper's 30 s
        ("ar", ARABIC_SPEAKER, PROMPT, 0.15),
    ],
)
def test_words_and_times(shared, language, speaker, text, pause_s):
    audio, spans_s = join_digits(speaker, text, pause_s)
    words = WhisperRecognizer(language).transcribe(audio, DIGIT_GRAMMAR.slots)
    assert [word.text for word in words] == text.split()
    errors_s = np.abs(np.array([(word.start_s, word.end_s) for word in words]) - spans_s)
    assert np.median(errors_s) < 0.06 and errors_s.max() < 0.25


@pytest.mark.parametrize("pause_s", [0, 0.15])
@pytest.mark.parametrize("text", [f"{PROMPT} 6 3 5 1 9 0 4 7", f"6 3 5 1 9 0 4 7 {PROMPT}"])
def test_two_prompts_in_one_recording_fail(shared, text, pause_s):
    audio, _ = join_digits(ENGLISH_SPEAKER, text, pause_s)
    assert not transcribe_response(
        detect_speech(audio), Prompt(PROMPT, DIGIT_GRAMMAR)
    ).matches_prompt


@pytest.mark.parametrize("sample_count", [0, 100, 5000, 10_400, 16_000])
@pytest.mark.parametrize("amplitude", [0, 0.1])
def test_silence_and_noise_give_ordered_words_or_none(sample_count, amplitude):
    audio = np.random.default_rng(0).normal(0, amplitude, sample_count).astype(np.float32)
    words = WhisperRecognizer("de").transcribe(audio, DIGIT_GRAMMAR.slots)
    times_s = [time_s for word in words for time_s in (word.start_s, word.end_s)]
    assert len(words) in (0, 8) and times_s == sorted(times_s)
    assert all(word.start_s < word.end_s <= sample_count / 16_000 for word in words)
