"""A cue that one module defines and registers. tests/evaluation and tests/service do likewise."""

import json

import pytest
from typer.testing import CliRunner

import talkproof
from talkproof.cli import app
from talkproof.media.timeline import SAMPLE_RATE
from talkproof.pad import registry
from talkproof.results import CueResult


class DurationScorer:
    name = "duration"
    description = "Is the recording a minute long?"
    required_features = frozenset()
    failure_reason = "under_a_minute"
    failure_message = "The recording is too short. Speak for a minute."

    def compute_score(self, presentation):
        return CueResult.from_score(len(presentation.audio) / SAMPLE_RATE, 60, "a test")


@pytest.fixture(autouse=True)
def register_cue(monkeypatch):
    monkeypatch.setattr(registry, "_SCORERS", list(registry.get_cue_scorers()))
    registry.register_cue_scorer(DurationScorer())


def test_cue_applies_to_check_and_enrollment(sample):
    result = talkproof.check(sample)
    assert (result.verdict, result.reason) == ("not_live", "under_a_minute")
    with talkproof.Verifier(matchers="builtin") as verifier:
        assert verifier.enroll("ada", [sample]).clips[0].reason == "under_a_minute"


def test_cue_reaches_workers_json_and_report(sample, tmp_path):
    report = tmp_path / "report.html"
    arguments = ["check", str(sample), "missing.mp4", "--json", "--jobs=1", f"--report={report}"]
    output = CliRunner().invoke(app, arguments).stdout
    result = json.loads(output.splitlines()[0])
    assert (result["reason"], result["cues"]["duration"]["passed"]) == ("under_a_minute", False)
    assert DurationScorer.description in report.read_text()


def test_duplicate_name_is_refused():
    with pytest.raises(talkproof.SetupError, match="duration"):
        registry.register_cue_scorer(DurationScorer())
