"""The protocol of a face or voice matcher, and its input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from talkproof.types import FloatArray, ImageArray


@dataclass(frozen=True)
class Sample:
    """One face while it speaks, and the audio of the same span. It is under a minute long."""

    portraits: ImageArray
    """(portraits, 112, 112, 3) RGB, about three per second, aligned on five points as for SFace."""
    points: FloatArray
    """(portraits, points, 2) landmarks in each portrait's pixels."""
    sound: FloatArray
    """Mono speech at 16 kHz, in [-1, 1], with the pauses removed."""


class Matcher(Protocol):
    """A face or voice recognizer. The service and batch workers require that it can be pickled.

    An optional attribute, `min_segment_duration_s`, sets the shortest part of a probe that is
    scored separately. The default is 0.9 for a face and 1.6 for a voice.
    """

    @property
    def name(self) -> str:
        """The id stored with each template. It must change when templates become incompatible."""

    @property
    def threshold(self) -> float:
        """The lowest score that is a match."""

    @property
    def spread(self) -> float:
        """The standard deviation of impostor scores."""

    def describe(self, sample: Sample) -> FloatArray:
        """Return features with rows in time order. Any slice of rows must describe that part."""

    def enroll(self, descriptions: Sequence[FloatArray]) -> FloatArray:
        """Return a one-dimensional template of fixed length, from the features of each clip."""

    def compare(self, templates: FloatArray, description: FloatArray) -> FloatArray:
        """Return the similarity of a probe's features to each row of `templates`."""


@dataclass(frozen=True)
class Template:
    model: str
    """The name of the matcher that created it. No other matcher may score it."""
    values: FloatArray


@dataclass(frozen=True)
class Threshold:
    value: float
    source: str
    """A description of how the value was chosen."""


def l2_normalize(vectors: FloatArray) -> FloatArray:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))
