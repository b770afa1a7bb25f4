"""Recognizes the response to a prompt, and counts its correct words."""

from dataclasses import dataclass, field

import numpy as np

from talkproof.audio.asr import Word
from talkproof.audio.vad import Speech
from talkproof.challenge.grammar import Grammar
from talkproof.challenge.language import ENGLISH, load_recognizer
from talkproof.media.timeline import FPS, SAMPLE_RATE
from talkproof.types import BoolArray, FloatArray

_MARGIN_S = 0.3
_MAX_WORD_DURATION_S = 1.5
MAX_OTHER_SPEECH_S = 0.8  # enough for a cough or a filler, and not for another phrase
_MAX_SPEECH_PER_SLOT_S = 3


@dataclass(frozen=True)
class Prompt:
    text: str
    grammar: Grammar
    language: str = ENGLISH


@dataclass(frozen=True)
class Excerpt:
    """The audio that a recognizer was given."""

    start: int
    samples: FloatArray

    def covers(self, speech: Speech) -> bool:
        """Return whether it holds all of `speech`, and the samples have not changed since."""
        stop, (start_s, end_s) = self.start + len(self.samples), speech.span_s
        return (
            self.start <= max(0, start_s - _MARGIN_S / 2) * SAMPLE_RATE
            and stop >= (end_s + _MARGIN_S / 2) * SAMPLE_RATE
            and np.array_equal(speech.samples[self.start : stop], self.samples)
        )


@dataclass(frozen=True)
class Transcript:
    prompt: Prompt
    words: list[Word]
    """One for each slot, or none."""
    other_speech_s: float
    excerpt: Excerpt | None = field(default=None, repr=False, compare=False)

    @property
    def correct_word_count(self) -> int:
        """Zero if there is more speech than one phrase, which could contain several guesses."""
        return 0 if self.other_speech_s > MAX_OTHER_SPEECH_S else self._count_matches()

    @property
    def has_prompt_words(self) -> bool:
        """Whether the words match, whatever else was said."""
        return self._count_matches() >= self.prompt.grammar.min_correct_words

    def _count_matches(self) -> int:
        pairs = zip(self.words, self.prompt.text.split(), strict=False)
        return sum(word.text == expected for word, expected in pairs)

    @property
    def matches_prompt(self) -> bool:
        return self.correct_word_count >= self.prompt.grammar.min_correct_words

    def restrict_activity(self, active: BoolArray) -> BoolArray:
        """Return the voice activity from the first word to the last, plus words that VAD missed.

        Otherwise a few loud genuine words could pass for the rest, dubbed in at a low level.
        """
        spans = [slice(round(w.start_s * FPS), round(w.end_s * FPS) + 1) for w in self.words]
        restricted, phrase_span = np.zeros_like(active), slice(spans[0].start, spans[-1].stop)
        restricted[phrase_span] = active[phrase_span]
        for span in spans:
            restricted[span] |= 3 * active[span].sum() < span.stop - span.start
        return restricted


def transcribe_response(
    speech: Speech, prompt: Prompt, previous: Transcript | None = None
) -> Transcript:
    """Recognize the phrase in `speech`, which must have some voice activity.

    `previous` is a transcript of the recording's start. Its words are reused if it had every word.
    """
    slots, words, excerpt = prompt.grammar.slots, [], None
    if (
        previous
        and previous.prompt == prompt
        and previous.excerpt
        and previous.excerpt.covers(speech)
    ):
        words, excerpt = previous.words, previous.excerpt
    elif speech.active.sum() / FPS <= _MAX_SPEECH_PER_SLOT_S * len(slots):
        start_s, end_s = max(0, speech.span_s[0] - _MARGIN_S), speech.span_s[1] + _MARGIN_S
        start, stop = round(start_s * SAMPLE_RATE), round(end_s * SAMPLE_RATE)
        excerpt = Excerpt(start, speech.samples[start:stop])
        recognizer = load_recognizer(prompt.grammar, prompt.language)
        words = [
            Word(word.text, start_s + word.start_s, start_s + word.end_s)
            for word in recognizer.transcribe(excerpt.samples, slots)
        ]
    other_speech = speech.active.copy()
    for word in words:
        end_s = min(word.end_s, word.start_s + _MAX_WORD_DURATION_S)
        other_speech[max(0, round(word.start_s * FPS) - 2) : round(end_s * FPS) + 3] = False
    return Transcript(prompt, words, int(other_speech.sum()) / FPS, excerpt)
