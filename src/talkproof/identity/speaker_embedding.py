"""The built-in voice matcher: a small network's speaker embedding, with adaptive S-norm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from talkproof.audio.features import compute_fbank
from talkproof.identity.matcher import Sample, l2_normalize
from talkproof.identity.score_normalization import append_cohort_statistics, compute_s_norm
from talkproof.types import FloatArray

_NEAREST_COHORT_COUNT = 200


@dataclass(frozen=True)
class SpeakerEmbeddingMatcher:
    """The embedding of any span is the mean of its rows, so segments need no second inference."""

    name: str
    threshold: float
    spread: float
    network: Callable[[FloatArray], FloatArray]
    """From (1, hops, 80) log filter banks to (1, hops / 4, size) frame embeddings."""
    cohort: FloatArray

    def describe(self, sample: Sample) -> FloatArray:
        return np.asarray(self.network(compute_fbank(sample.sound)[None])[0])

    def enroll(self, descriptions: Sequence[FloatArray]) -> FloatArray:
        embedding = l2_normalize(np.concatenate(descriptions).mean(axis=0))
        return append_cohort_statistics(embedding, self.cohort, _NEAREST_COHORT_COUNT)

    def compare(self, templates: FloatArray, description: FloatArray) -> FloatArray:
        embedding = l2_normalize(description.mean(axis=0))
        return compute_s_norm(templates, embedding, self.cohort, _NEAREST_COHORT_COUNT)
