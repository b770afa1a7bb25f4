"""Cues to register in tests. Worker processes import this module."""

import os
import signal

from talkproof.results import CueResult
from tests.helpers import wait_until


class FailingScorer:
    name = "blink"
    description = "Do the eyes blink?"
    required_features = frozenset()
    failure_reason = "no_blink"
    failure_message = "The eyes did not blink. Record again."

    def compute_score(self, presentation):
        return CueResult.from_score(0, 1, "test")


class BuggyScorer(FailingScorer):
    def compute_score(self, presentation):
        raise ZeroDivisionError("bug in a cue")


class CrashingScorer(FailingScorer):
    def compute_score(self, presentation):
        os.kill(os.getpid(), signal.SIGKILL)


class BlockingScorer(FailingScorer):
    """Passes once `path` exists."""

    def __init__(self, path):
        self.path = path

    def compute_score(self, presentation):
        wait_until(self.path.exists)
        return CueResult.from_score(1, 1, "test")
