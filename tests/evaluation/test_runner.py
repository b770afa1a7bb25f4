"""`evaluate` applies the registered cues and the stored thresholds."""

import csv
import json
from contextlib import closing

import psycopg
import pytest

from talkproof import SetupError
from talkproof.cli.evaluate import evaluate
from talkproof.config import load_settings
from talkproof.evaluation.runner import Evaluation, load_stored_thresholds
from talkproof.identity.matcher import Threshold
from talkproof.identity.registry import MatcherConfig, Matchers
from talkproof.pad import registry
from talkproof.results import CueResult
from talkproof.storage.store import Store
from tests.helpers import OWNER


class DurationScorer:
    name = "duration"
    description = "Is it at least one second long?"
    required_features = frozenset()
    failure_reason = "too_brief"
    failure_message = "The recording is too brief. Record for longer."

    def compute_score(self, presentation):
        return CueResult.from_score(len(presentation.audio) / 16000, 1, "the test")


def store_threshold(settings, name, threshold):
    with closing(Store(settings)) as store:
        store.thresholds.set_threshold(name, threshold)


@pytest.fixture
def manifest(grid, tmp_path):
    rows = "".join(f"{grid / name},s4\n" for name in OWNER[:2])
    (path := tmp_path / "m.csv").write_text(f"path,speaker\n{rows}")
    return path


@pytest.mark.slow
def test_registered_cue_and_stored_threshold_reach_all_outputs(manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_SCORERS", list(registry.get_cue_scorers()))
    registry.register_cue_scorer(DurationScorer())
    matcher = MatcherConfig(Matchers.from_choice("builtin")).get_matcher("voice")
    store_threshold(load_settings(), matcher.name, Threshold(999, "calibrated by the test"))
    evaluate(manifest, method=["learned"], out=(output := tmp_path / "out"), no_cache=True, jobs=1)

    with (output / "scores.csv").open() as file:
        assert all(2 < float(row["duration"]) < 4 for row in csv.DictReader(file))
    passed = json.loads((output / "summary.json").read_text())["decision"]["genuine"]["passed"]
    assert (passed["duration"]["count"], passed["voice"]["count"]) == (2, 0)
    page = (output / "report.html").read_text()
    assert "<th>duration</th>" in page and "voice 999 (calibrated by the test)" in page


def test_model_path_setting_replaces_default_matcher(manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("TALKPROOF_FACE_MODEL", str(tmp_path / "missing.onnx"))
    with pytest.raises(SetupError, match=r"missing\.onnx"):
        Evaluation(manifest, load_settings(), matchers="default")


def test_loading_thresholds_creates_no_sqlite_store():
    settings = load_settings()
    assert load_stored_thresholds(settings) == {}
    assert not settings.home.exists()


def test_loading_thresholds_creates_no_postgresql_store(postgres_url, tmp_path):
    settings = load_settings(tmp_path, postgres_url)
    assert load_stored_thresholds(settings) == {}
    with psycopg.connect(postgres_url) as connection:
        assert not connection.execute("SELECT * FROM pg_stat_user_tables").fetchall()
    store_threshold(settings, "model", threshold := Threshold(1, "the test"))
    assert load_stored_thresholds(settings) == {"model": threshold}
