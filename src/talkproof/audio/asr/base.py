"""The interface of a speech recognizer."""

from dataclasses import dataclass
from typing import Protocol

from talkproof.types import FloatArray

Slots = tuple[tuple[str, ...], ...]
"""A grammar: the alternative words at each position of a phrase."""


@dataclass(frozen=True)
class Word:
    text: str
    start_s: float
    end_s: float


class SpeechRecognizer(Protocol):
    language: str

    def check_grammar(self, grammar: Slots) -> None:
        """Load what `grammar` needs. Raise SetupError if it cannot be recognized."""

    def transcribe(self, audio: FloatArray, grammar: Slots) -> list[Word]:
        """Return one word for each slot, timed from the start of `audio`, or no words."""
