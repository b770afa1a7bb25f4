"""Scores a probe whole and in short segments, so that a change of person is not averaged away."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from talkproof.identity.matcher import Matcher, Sample, Threshold
from talkproof.identity.sampling import rechunk_audio
from talkproof.media.timeline import SAMPLE_RATE
from talkproof.results import MIN_SCORE, CueResult
from talkproof.types import FloatArray

_SEGMENT_DURATION_S = {"face": 0.9, "voice": 1.6}
SEGMENT_MARGIN = 1.0
"""A segment is noisier than the whole, so it may score this many impostor deviations lower."""


@dataclass(frozen=True)
class Probe:
    """One matcher's features of one recording."""

    matcher: Matcher
    features: FloatArray
    segments: list[FloatArray]

    def compute_scores(self, templates: FloatArray) -> FloatArray:
        """Return, for each template, the lower of the whole score and the worst segment's."""
        scores = [self.matcher.compare(templates, self.features)]
        for segment in self.segments if len(self.segments) > 1 else []:
            margin = SEGMENT_MARGIN * self.matcher.spread
            scores.append(self.matcher.compare(templates, segment) + margin)
        # A matcher that returns NaN or infinity must not produce a match.
        return np.where(np.isfinite(scores).all(axis=0), np.min(scores, axis=0), MIN_SCORE)


@dataclass(frozen=True)
class Reference:
    """An enrolled template, with the matcher and the threshold that apply to it."""

    matcher: Matcher
    template: FloatArray
    threshold: Threshold

    def score_probe(self, probe: Probe) -> CueResult:
        score = probe.compute_scores(self.template[None])[0]
        return CueResult.from_score(score, self.threshold.value, self.threshold.source)


def extract_probe(modality: str, matcher: Matcher, samples: Iterable[Sample]) -> Probe:
    """Compute the features of `samples`, which must not be empty."""
    segments = []
    min_duration_s = getattr(matcher, "min_segment_duration_s", _SEGMENT_DURATION_S[modality])
    for sample in rechunk_audio(samples) if modality == "voice" else samples:
        features = matcher.describe(sample)
        segment_count = int(len(sample.sound) / SAMPLE_RATE / min_duration_s)
        segments += np.array_split(features, max(1, min(segment_count, len(features))))
    return Probe(matcher, np.concatenate(segments), segments)
