"""Tests that a response was committed while its prompt was being revealed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from talkproof.audio.asr import Word
from talkproof.types import FloatArray


@dataclass(frozen=True)
class CommitmentTiming:
    """When words were revealed and chunks were committed, in seconds on the server's clock."""

    reveal_times_s: Sequence[float]
    """One for each word that was revealed. Any other word was a guess, and has no deadline."""
    commit_times_s: FloatArray
    chunk_spans_s: FloatArray
    """(chunks, 2) the earliest and latest media time of each chunk, or (inf, -inf) for none."""
    window_s: float

    def get_commit_time_s(self, media_time_s: float) -> float:
        """Return when the last chunk that affects the media up to `media_time_s` was committed."""
        is_relevant = self.chunk_spans_s[:, 0] <= media_time_s
        return float(self.commit_times_s.max(where=is_relevant, initial=-np.inf))

    def measure_word_delay_s(self, words: Sequence[Word]) -> float:
        """Return the longest time from a word's reveal to the commitment of its end."""
        pairs = zip(words, self.reveal_times_s, strict=False)
        return max((self.get_commit_time_s(w.end_s) - shown_s for w, shown_s in pairs), default=0)

    def measure_lag_spread_s(self) -> float:
        """Return the range of the lag from media time to commitment, which is steady when live."""
        lags_s = self.commit_times_s[:, None] - self.chunk_spans_s
        return float(lags_s[:, 0].max() - lags_s[:, 1].min())

    def is_in_time(self, words: Sequence[Word]) -> bool:
        return max(self.measure_word_delay_s(words), self.measure_lag_spread_s()) <= self.window_s
