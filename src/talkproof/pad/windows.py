"""Scores a long clip in sliding windows, so that a forged segment is not averaged away."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from talkproof.media.timeline import find_runs
from talkproof.types import FloatArray


def compute_multiple_testing_penalty(total_frames: int, window_size: int) -> float:
    """Return how far the lowest of so many normal scores falls by chance: 0 for one window."""
    return math.sqrt(math.log(total_frames / window_size))


@dataclass(frozen=True)
class WindowScores:
    """A cue's scores at each speech frame."""

    longest: FloatArray
    """The score of the longest window around the frame."""
    worst: FloatArray
    """The lowest score of any window around the frame, after its margin."""
    shortest: FloatArray
    """The score of the shortest window, which localizes a failure best."""

    @property
    def score(self) -> float:
        return float(min(self.longest.mean(), self.worst.min()))

    def find_failures(self, threshold: float) -> list[tuple[int, int]]:
        """Return the runs of frames that cause a score below `threshold`."""
        failed = self.worst < threshold
        if self.longest.mean() < threshold:
            failed |= self.longest < threshold
        localized = failed & (self.shortest < threshold)
        return find_runs(localized if localized.any() else failed)


@dataclass(frozen=True)
class SlidingWindows:
    sizes: tuple[int, ...]
    """In speech frames, ascending."""
    margin: float
    """Each window's score is raised by this multiple of its multiple-testing penalty."""
    hops_per_window: int = 8

    def compute_scores(
        self, score_window: Callable[[slice], float], frame_count: int, total_frames: int
    ) -> WindowScores:
        """Score one face's `frame_count` frames, in a clip with `total_frames` of speech."""
        by_size, worst = [], np.full(frame_count, np.inf)
        max_size = min(self.sizes[-1], frame_count)
        # A window nearly as long as the longest adds only noise.
        for size in [*(size for size in self.sizes if 2 * size <= max_size), max_size]:
            hop_count = math.ceil((frame_count - size) * self.hops_per_window / size)
            starts = np.unique(
                np.linspace(0, frame_count - size, hop_count + 1).round().astype(int)
            )
            scores = np.array([score_window(slice(start, start + size)) for start in starts])
            centers = starts + (size - 1) / 2
            nearest = np.searchsorted((centers[1:] + centers[:-1]) / 2, np.arange(frame_count))
            by_size.append(scores[nearest])
            penalty = compute_multiple_testing_penalty(total_frames, size)
            worst = np.minimum(worst, by_size[-1] + self.margin * penalty)
        return WindowScores(by_size[-1], worst, by_size[0])
