"""The languages of prompts, and the grammar and the recognizer of each."""

import logging
import re
from functools import lru_cache

from talkproof.audio.asr import SpeechRecognizer
from talkproof.audio.asr.lexicon import DIGIT_WORDS, NUMERALS, is_digit
from talkproof.audio.asr.sphinx import SphinxRecognizer
from talkproof.challenge.grammar import Grammar
from talkproof.exceptions import SetupError, UnsupportedLanguageError

ENGLISH = "en"
LANGUAGES = tuple(sorted(set(DIGIT_WORDS) - {"ar"}))  # Arabic is recognized too poorly to offer
DIGIT_GRAMMAR = Grammar((NUMERALS,) * 8)
_TAG_PATTERN = re.compile(r"([a-z]{2})(?:[-_][a-z0-9]{1,8})*(?:\.[a-z0-9-]+)?")
_logger = logging.getLogger(__name__)


def normalize_language(tag: str | None) -> str:
    """Return the code of a tag or locale such as `PL`, `pt-BR` or `de_DE.UTF-8`. None is English.

    Raises:
        UnsupportedLanguageError: Prompts are not offered in that language.
    """
    if tag is None:
        return ENGLISH
    match = _TAG_PATTERN.fullmatch(tag.strip().lower()) if isinstance(tag, str) else None
    if not match or match[1] not in LANGUAGES:
        raise UnsupportedLanguageError(
            f"Prompts are not offered in language {tag!r}. Use one of: {', '.join(LANGUAGES)}."
        )
    return match[1]


def select_grammar(language: str, english_grammar: Grammar) -> Grammar:
    return english_grammar if language == ENGLISH else DIGIT_GRAMMAR


@lru_cache(32)
def load_recognizer(grammar: Grammar, language: str = ENGLISH) -> SpeechRecognizer:
    """Return Whisper for digits and PocketSphinx for other English words, ready to use.

    Raises:
        SetupError: The grammar cannot be recognized, or the model cannot be downloaded.
    """
    words = {word for slot in grammar.slots for word in slot}
    recognizer: SpeechRecognizer
    if language != ENGLISH or all(is_digit(word, ENGLISH) for word in words):
        from talkproof.audio.asr.whisper import WhisperRecognizer  # `check` does not need it

        try:
            (recognizer := WhisperRecognizer(language)).check_grammar(grammar.slots)
            return recognizer
        except SetupError as error:
            if language != ENGLISH or words & set(NUMERALS):
                raise
            _logger.warning("Using PocketSphinx, which recognizes digits less well. %s", error)
    (recognizer := SphinxRecognizer()).check_grammar(grammar.slots)
    return recognizer
