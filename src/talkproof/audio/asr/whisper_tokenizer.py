"""Whisper's byte-pair encoding, and its special tokens."""

import json
from functools import cache
from itertools import pairwise

from talkproof.models.catalog import WHISPER_VOCABULARY

COMMA, PERIOD, END_OF_TEXT = 11, 13, 50257
_START_OF_TRANSCRIPT, _TRANSCRIBE, _START_OF_PREVIOUS, _NO_TIMESTAMPS = 50258, 50359, 50361, 50363
# The language tokens follow _START_OF_TRANSCRIPT in this order. The model has 71 more.
_LANGUAGES = "en zh de es ru ko fr ja pt tr pl ca nl ar sv it id hi fi vi he uk el ms cs ro da hu"


@cache
def _load_token_ids() -> dict[bytes, int]:
    # The file writes each printable byte as itself, and the others as U+0100 onwards.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    to_byte = dict(enumerate(sorted(set(range(256)) - set(printable)), start=256))
    vocabulary = json.loads(WHISPER_VOCABULARY.fetch_file().read_bytes())
    return {text.translate(to_byte).encode("latin-1"): i for text, i in vocabulary.items()}


@cache
def encode_word(word: str) -> tuple[int, ...]:
    """Return the tokens of one word, with its leading space."""
    ids, parts = _load_token_ids(), [bytes([byte]) for byte in f" {word}".encode()]
    # A token's id is also the rank of the merge that creates it.
    while merges := [(ids[a + b], i) for i, (a, b) in enumerate(pairwise(parts)) if a + b in ids]:
        _, index = min(merges)
        parts[index : index + 2] = [parts[index] + parts[index + 1]]
    return tuple(ids[part] for part in parts)


def encode_prefix(context_words: list[str], language: str) -> list[int]:
    """Return the tokens before a transcript whose previous sentence lists `context_words`."""
    context = [token for word in context_words for token in (*encode_word(word), COMMA)]
    language_token = _START_OF_TRANSCRIPT + 1 + _LANGUAGES.split().index(language)
    task = [_START_OF_TRANSCRIPT, language_token, _TRANSCRIBE, _NO_TIMESTAMPS]
    return [_START_OF_PREVIOUS, *context[:-1], PERIOD, *task]
