"""Viterbi alignment of a growing word sequence, from attention and a prior on word durations."""

from dataclasses import dataclass

import numpy as np

from talkproof.types import BoolArray, FloatArray, IntArray

_ATTENTION_WEIGHT, _DURATION_WEIGHT = 3.0, 6.0
_ATTENTION_DELAY_FRAMES = 5  # its peak is this far after the start of a word
_PAUSE_WEIGHT = 0.1  # of a frame of speech, so that a word too faint to be active has a duration
_MIN_RELATIVE_DURATION = 0.05


@dataclass(frozen=True)
class Alignment:
    start_scores: FloatArray
    """For each frame, the best score of the words so far if the next word starts there."""
    backpointers: tuple[IntArray, ...]
    """For each word so far, its start frame by the start frame of its successor."""


class Aligner:
    """Aligns `word_count` words of similar duration to the frames of `active`."""

    def __init__(self, active: BoolArray, word_count: int) -> None:
        speech_frames = np.cumsum(np.where(active, 1, _PAUSE_WEIGHT), dtype=np.float32)
        self._word_count = word_count
        self._elapsed_words = speech_frames * (word_count / speech_frames[-1])
        durations = self._elapsed_words[:, None] - self._elapsed_words  # (end, start)
        self._transition_scores = np.where(durations > 0, _score_duration(durations), -np.inf)

    def start_alignment(self, attention: FloatArray) -> Alignment:
        skip_costs = _DURATION_WEIGHT * self._elapsed_words
        return Alignment(self._score_attention(attention) - skip_costs, ())

    def append_word(self, alignment: Alignment, attention: FloatArray) -> Alignment:
        """`attention` is that of the token which predicts the following word, if there is one."""
        scores = self._transition_scores + alignment.start_scores
        starts = scores.argmax(axis=1)
        end_scores = scores[np.arange(len(starts)), starts]
        if len(alignment.backpointers) + 1 < self._word_count:
            end_scores += self._score_attention(attention)
        return Alignment(end_scores, (*alignment.backpointers, starts))

    def estimate_score(self, alignment: Alignment) -> float:
        """Return the best score if the remaining words share the remaining speech equally."""
        if not (remaining_count := self._word_count - len(alignment.backpointers)):
            return float(alignment.start_scores[-1])
        durations = (self._word_count - self._elapsed_words) / remaining_count
        return float((alignment.start_scores + remaining_count * _score_duration(durations)).max())

    def trace_word_starts(self, alignment: Alignment) -> list[int]:
        frames = [len(self._elapsed_words) - 1]
        for starts in reversed(alignment.backpointers):
            frames.insert(0, int(starts[frames[0]]))
        return frames[:-1]

    def _score_attention(self, attention: FloatArray) -> FloatArray:
        smoothed = np.convolve(attention, np.ones(5, np.float32), "same")[_ATTENTION_DELAY_FRAMES:]
        log_attention: FloatArray = np.log(smoothed[: len(self._elapsed_words)] + 1e-3)
        return _ATTENTION_WEIGHT * log_attention


def _score_duration(relative_durations: FloatArray) -> FloatArray:
    """A log-normal prior around the mean word duration."""
    log_durations: FloatArray = np.log(relative_durations.clip(_MIN_RELATIVE_DURATION))
    return -_DURATION_WEIGHT * log_durations**2
