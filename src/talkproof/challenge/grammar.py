"""Slot grammars, from which prompts are generated."""

import math
import re
import secrets
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from talkproof.exceptions import SetupError

MIN_PHRASE_COUNT = 1000
"""Its inverse is the highest allowed probability that an unrelated recording passes."""
_WORD_PATTERN = re.compile(r"[\w'\u0300-\u036f]+(?:-[\w'\u0300-\u036f]+)*")
_PUNCTUATION_TO_ASCII = str.maketrans("\u2019\u2010\u2011", "'--")


@dataclass(frozen=True)
class Grammar:
    """Phrases with one word from each slot.

    Raises:
        SetupError: The grammar has fewer than 1,000 phrases.
    """

    slots: tuple[tuple[str, ...], ...]

    def __post_init__(self) -> None:
        if self.phrase_count < MIN_PHRASE_COUNT:
            raise SetupError(
                f"Grammar has {self.phrase_count} phrases; at least {MIN_PHRASE_COUNT} are "
                "required, or an old recording could pass by chance. Add slots or words."
            )

    @classmethod
    def parse(cls, text: str) -> "Grammar":
        """Parse one slot per line, of words separated by spaces or commas. `#` starts a comment."""
        lines = unicodedata.normalize("NFC", text.lower()).translate(_PUNCTUATION_TO_ASCII)
        slots = (_WORD_PATTERN.findall(line.partition("#")[0]) for line in lines.splitlines())
        return cls(tuple(tuple(dict.fromkeys(slot)) for slot in slots if slot))

    @classmethod
    def read(cls, path: str | Path) -> "Grammar":
        """Parse a UTF-8 file. Raises SetupError if it cannot be read."""
        try:
            return cls.parse(Path(path).read_text("utf-8-sig"))
        except (OSError, UnicodeDecodeError) as error:
            raise SetupError(f"Cannot read the grammar {path} as UTF-8 text: {error}") from error

    @property
    def phrase_count(self) -> int:
        return math.prod(len(slot) for slot in self.slots)

    @property
    def min_correct_words(self) -> int:
        """All words, or all but one if the grammar is large enough to allow a recognition error."""
        neighbor_count = 1 + sum(len(slot) - 1 for slot in self.slots)
        return len(self.slots) - (neighbor_count * MIN_PHRASE_COUNT <= self.phrase_count)

    def generate_phrase(self) -> str:
        """Return a cryptographically random phrase."""
        return " ".join(secrets.choice(slot) for slot in self.slots)

    def __contains__(self, phrase: str) -> bool:
        words = phrase.split()
        return len(words) == len(self.slots) and all(map(tuple.__contains__, self.slots, words))


# Common words that are acoustically distinct within a slot, most with a labial consonant.
DEFAULT_GRAMMAR = Grammar.parse(
    """
    five twelve twenty eleven fourteen many several sixty
    happy famous polite wonderful busy powerful sleepy brave
    purple yellow silver orange white crimson brown pink
    monkeys rabbits dolphins pandas puppies butterflies elephants spiders
    bring borrow discover remember prefer move deliver wash
    empty wooden beautiful heavy modern expensive small frozen
    bottles umbrellas pianos tomatoes maps windows bananas computers
    tomorrow forever upstairs outside tonight everywhere overseas calmly
    """
)
