"""Verifies a person from a few seconds of them talking to a camera."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from talkproof.exceptions import LockedOut, Reason, SetupError

if TYPE_CHECKING:
    from talkproof.challenge.grammar import Grammar
    from talkproof.identity.matcher import Matcher, Sample
    from talkproof.identity.registry import Matchers
    from talkproof.pipeline.liveness import check
    from talkproof.pipeline.verifier import Verifier
    from talkproof.results import CheckResult, IdentifyResult, Verdict, VerifyResult
    from talkproof.storage.repositories.challenges import ChallengeRules

__version__ = "0.2.0"
__all__ = [
    "ChallengeRules",
    "CheckResult",
    "Grammar",
    "IdentifyResult",
    "LockedOut",
    "Matcher",
    "Matchers",
    "Reason",
    "Sample",
    "SetupError",
    "Verdict",
    "Verifier",
    "VerifyResult",
    "check",
]

# Both libraries read these at import, and worker processes inherit them.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# Lazy imports keep NumPy out of `--help`, and SQLAlchemy out of `check`.
_LAZY_EXPORTS = {
    "challenge.grammar": ["Grammar"],
    "identity.matcher": ["Matcher", "Sample"],
    "identity.registry": ["Matchers"],
    "pipeline.liveness": ["check"],
    "pipeline.verifier": ["Verifier"],
    "results": ["CheckResult", "IdentifyResult", "Verdict", "VerifyResult"],
    "storage.repositories.challenges": ["ChallengeRules"],
}


def __getattr__(name: str) -> object:
    for module_name, names in _LAZY_EXPORTS.items():
        if name in names:
            return getattr(import_module(f"talkproof.{module_name}"), name)
    raise AttributeError(f"module 'talkproof' has no attribute '{name}'")
