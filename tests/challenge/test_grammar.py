import unicodedata

import pytest

from talkproof import Grammar
from talkproof.challenge.grammar import DEFAULT_GRAMMAR
from talkproof.challenge.language import load_recognizer

PADDING = "\n" + "a b c d e f g h i j\n" * 3


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("twenty-one, twenty\u2011two", ("twenty-one", "twenty-two")),
        (unicodedata.normalize("NFD", "Café naïve"), ("café", "naïve")),
        ("- don\u2019t - stop # comment", ("don't", "stop")),
    ],
)
def test_parse_keeps_words_whole(line, expected):
    assert Grammar.parse(line + PADDING).slots[0] == expected


def test_hyphenated_dictionary_words_can_be_recognized():
    assert load_recognizer(Grammar.parse("twenty-one twenty-two" + PADDING)).language == "en"


def test_default_grammar_is_large_and_recognizable():
    phrases = {DEFAULT_GRAMMAR.generate_phrase() for _ in range(50)}
    assert DEFAULT_GRAMMAR.phrase_count > 10**6 and len(phrases) >= 48
    assert all(phrase in DEFAULT_GRAMMAR for phrase in phrases)
    assert load_recognizer(DEFAULT_GRAMMAR).language == "en"
