"""Beam search over the slots of a grammar, with Whisper's decoder and its attention.

On a list of digits, Whisper skips words and repeats patterns with high probability. So a hypothesis
is also scored on its alignment: each word must move the attention on by about one word's duration.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from talkproof.audio.asr.alignment import Aligner, Alignment
from talkproof.audio.asr.whisper_model import TokenNode, create_branch
from talkproof.audio.asr.whisper_tokenizer import COMMA, END_OF_TEXT, PERIOD

_BEAM_SIZE, _BEAM_MARGIN = 3, 8.0  # hypotheses, and log probability below the best
_BATCH_SIZE, _MAX_BATCHES_PER_SLOT = 4, 2


@dataclass(frozen=True)
class Spelling:
    """One spoken form of a word of the grammar."""

    word: str
    tokens: tuple[int, ...]
    log_prior: float


@dataclass(frozen=True)
class Hypothesis:
    words: tuple[str, ...]
    node: TokenNode
    log_probability: float
    alignment: Alignment
    score: float
    """The sum of `log_probability` and the alignment's estimated score."""


class BeamSearch:
    """One search of one recording. `decode_tokens` runs the decoder on new nodes."""

    def __init__(self, decode_tokens: Callable[[list[TokenNode]], None], aligner: Aligner) -> None:
        self._decode_tokens, self._aligner = decode_tokens, aligner

    def find_best_hypothesis(
        self, prefix: TokenNode, slots: Sequence[Sequence[Spelling]]
    ) -> Hypothesis:
        alignment = self._aligner.start_alignment(prefix.attention)
        beam = [Hypothesis((), prefix, 0, alignment, self._aligner.estimate_score(alignment))]
        for spellings in slots:
            beam = self._extend_beam(beam, spellings)
        return beam[0]

    def _extend_beam(
        self, beam: list[Hypothesis], spellings: Sequence[Spelling]
    ) -> list[Hypothesis]:
        candidates = [
            (_compute_upper_bound(parent, spelling), parent, spelling)
            for parent in beam
            for spelling in spellings
        ]
        candidates.sort(key=lambda candidate: -candidate[0])
        extended: list[Hypothesis] = []
        for _ in range(_MAX_BATCHES_PER_SLOT):
            min_bound = _get_min_score(extended) if extended else candidates[0][0] - _BEAM_MARGIN
            batch = [
                (parent, spelling, create_branch(parent.node, (*spelling.tokens, COMMA)))
                for bound, parent, spelling in candidates[:_BATCH_SIZE]
                if bound > min_bound
            ]
            if not batch:
                break
            del candidates[: len(batch)]
            self._decode_tokens([node for *_, branch in batch for node in branch])
            extended = _prune_beam(extended + [self._append_word(*item) for item in batch])
        return extended

    def _append_word(
        self, parent: Hypothesis, spelling: Spelling, branch: list[TokenNode]
    ) -> Hypothesis:
        *word_nodes, comma = branch
        log_probability = parent.log_probability + spelling.log_prior
        log_probability += sum(
            float(node.log_probabilities[child.token])
            for node, child in pairwise([parent.node, *word_nodes])
        )
        separators = word_nodes[-1].log_probabilities[[COMMA, PERIOD, END_OF_TEXT]]
        log_probability += float(np.logaddexp.reduce(separators))
        alignment = self._aligner.append_word(parent.alignment, comma.attention)
        score = log_probability + self._aligner.estimate_score(alignment)
        return Hypothesis((*parent.words, spelling.word), comma, log_probability, alignment, score)


def _compute_upper_bound(parent: Hypothesis, spelling: Spelling) -> float:
    """Score the first token alone, which needs no decoding and rules out most candidates."""
    first_token_score = float(parent.node.log_probabilities[spelling.tokens[0]])
    return parent.score + spelling.log_prior + first_token_score


def _prune_beam(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    """Keep the best hypotheses, with one spelling for each sequence of words."""
    distinct: dict[tuple[str, ...], Hypothesis] = {}
    for hypothesis in sorted(hypotheses, key=lambda hypothesis: -hypothesis.score):
        distinct.setdefault(hypothesis.words, hypothesis)
    beam = list(distinct.values())[:_BEAM_SIZE]
    return [hypothesis for hypothesis in beam if hypothesis.score > beam[0].score - _BEAM_MARGIN]


def _get_min_score(beam: list[Hypothesis]) -> float:
    """Return the score that a new hypothesis needs to enter `beam`."""
    return beam[-1].score if len(beam) == _BEAM_SIZE else beam[0].score - _BEAM_MARGIN
