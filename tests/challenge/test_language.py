"""A challenge's language, through the library and the command."""

import json
import re

import pytest

from talkproof import Grammar, SetupError, Verifier
from talkproof.audio.asr.sphinx import SphinxRecognizer
from talkproof.audio.asr.whisper import WhisperRecognizer
from talkproof.challenge.grammar import DEFAULT_GRAMMAR
from talkproof.challenge.language import load_recognizer, normalize_language
from talkproof.exceptions import UnsupportedLanguageError
from tests.digits import LANGUAGES_TARGET, PROMPT, encode_digit_clip
from tests.helpers import GRID, OWNER, run_command
from tests.storage.helpers import create_templates

ENGLISH_DIGITS = Grammar.parse("zero one two three four five six seven eight nine\n" * 8)


@pytest.fixture
def verifier(grid):
    with Verifier(matchers="builtin", prompt_source=lambda: PROMPT) as verifier:
        assert verifier.enroll("ada", [grid / OWNER[0]]).passed
        yield verifier


@pytest.fixture
def disable_whisper(monkeypatch):
    """Return a function after which the model fails to load, as on a host without it."""

    def raise_error():
        raise SetupError("Could not download the model.")

    def disable():
        monkeypatch.setattr("talkproof.audio.asr.whisper.load_whisper_model", raise_error)
        load_recognizer.cache_clear()

    yield disable
    load_recognizer.cache_clear()


@pytest.mark.parametrize(
    ("tag", "expected"),
    [(None, "en"), ("en-GB", "en"), ("PL", "pl"), (" pt-BR ", "pt"), ("de_DE.UTF-8", "de")],
)
def test_tags_are_normalized(tag, expected):
    assert normalize_language(tag) == expected


@pytest.mark.parametrize("tag", ["", "xx", "ar", "polish", "pl-", "pl,de", "fry", 7])
def test_other_tags_are_refused(tag):
    with pytest.raises(UnsupportedLanguageError, match="de, en, es, fr"):
        normalize_language(tag)


def test_only_digit_grammars_use_whisper():
    assert load_recognizer(ENGLISH_DIGITS) == WhisperRecognizer("en")
    assert isinstance(load_recognizer(DEFAULT_GRAMMAR), SphinxRecognizer)
    assert isinstance(load_recognizer(GRID), SphinxRecognizer)


def test_english_digits_work_without_the_model(disable_whisper, caplog):
    disable_whisper()
    assert isinstance(load_recognizer(ENGLISH_DIGITS), SphinxRecognizer)
    assert "Could not download" in caplog.text


def test_missing_model_costs_no_attempt_and_language_is_stored(
    verifier, grid, disable_whisper, monkeypatch
):
    monkeypatch.setattr(LANGUAGES_TARGET, ("ar", "pl"))
    challenge, clip = verifier.challenge("ada", language="AR"), encode_digit_clip(grid / OWNER[0])
    assert (challenge.prompt, challenge.language) == (PROMPT, "ar")
    disable_whisper()
    for _ in range(6):  # more than the lock-out allows
        with pytest.raises(SetupError, match="download"):
            verifier.challenge("ada", language="pl")
    with pytest.raises(SetupError, match="download"):
        verifier.verify("ada", clip, challenge=challenge.id)
    monkeypatch.undo()
    result = verifier.verify("ada", clip, challenge=challenge.id)
    assert result.cues["prompt"].passed and not result.accepted


def test_command():
    with Verifier() as verifier:
        verifier.store.people.add_person("ada", create_templates(0))
    issued = json.loads(run_command("challenge", "ada", "--language", "pt-BR", "--json").stdout)
    assert issued["language"] == "pt" and re.fullmatch(r"\d( \d){7}", issued["prompt"])
    process = run_command("challenge", "ada", "--language", "xx")
    assert process.returncode == 2 and "'xx'" in process.stderr
