"""Trials use the policy of `verify`, and failures are counted."""

import os
from dataclasses import dataclass, replace

import pytest

from talkproof.config import load_settings
from talkproof.evaluation.cache import Cache
from talkproof.evaluation.donors import Donor
from talkproof.evaluation.jobs import create_job_runner
from talkproof.evaluation.manifest import Clip
from talkproof.evaluation.plans import Claim, Kind, Plan, TrialSpec
from talkproof.evaluation.results import EvaluationResults
from talkproof.evaluation.runner import run_plans
from talkproof.evaluation.trials import NOT_ENROLLED, UNPROMPTED, System, run_trials
from talkproof.identity.matcher import Threshold
from talkproof.identity.registry import MatcherConfig, Matchers
from talkproof.pipeline import enrollment
from talkproof.pipeline.scoring import PipelineConfig
from talkproof.reporting.tables import create_all_tables
from talkproof.results import CueResult
from tests.helpers import OWNER, decode_clip, encode_clip

MATCHERS = MatcherConfig(Matchers.from_choice("builtin"))


@dataclass(frozen=True)
class ConstantScorer:
    score: float
    name = "constant"
    required_features = frozenset()

    def compute_score(self, presentation):
        return CueResult.from_score(self.score, 0, "the test")


class CrashingDonor(Donor):
    def load_speech(self):
        os._exit(1)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return Cache(tmp_path_factory.mktemp("cache"))


def create_spec(kind, path, enrollment_clips=(), donors=()):
    return TrialSpec(kind, Claim("s4", path, (), tuple(enrollment_clips)), path, None, donors)


def create_verify_system():
    return System(UNPROMPTED, PipelineConfig.for_verification(load_settings()), MATCHERS)


def test_failed_attack_is_not_built_and_later_attacks_run(grid, cache, tmp_path):
    path, donor = grid / OWNER[0], Donor("other", (), tmp_path / "missing.mp4")
    specs = [
        create_spec(Kind.GENUINE, path),
        create_spec(Kind.OTHER_SENTENCE, path, donors=[donor]),
        create_spec(Kind.DELAY, path),
    ]
    systems = [System(name, PipelineConfig()) for name in ("learned", "coia")]
    clip = Clip(path, "s4", "test", (), "clip", {})
    outcomes = [(clip, trial) for trial in run_trials(systems, cache, Plan(specs))]
    results = EvaluationResults([], {}, outcomes, {s.name: s.list_cue_names() for s in systems})
    summary = results.summary
    assert summary.not_built == {Kind.OTHER_SENTENCE: 1}
    assert list(summary.liveness[0].attacks) == [Kind.DELAY]
    tables = {table.title: table.rows for table in create_all_tables(summary)}
    assert tables["Attacks not built"] == [["other sentence", "1"]]


@pytest.mark.slow
def test_lost_worker_loses_only_its_attack(grid, cache):
    path = grid / OWNER[0]
    crash = create_spec(Kind.OTHER_SENTENCE, path, donors=[CrashingDonor("other", (), path)])
    plan = Plan([create_spec(Kind.GENUINE, path), crash, create_spec(Kind.DELAY, path)])
    with create_job_runner(1, 1, None, cache.directory, lambda items, *_: items) as runner:
        (trials,) = run_plans(runner, [System("learned", PipelineConfig())], [plan])
    assert [trial.verdict for trial in trials] == ["live", None, "not_live"]
    assert trials[1].reason == "aborted"


def test_attack_on_clip_without_face_is_not_counted(grid, cache, tmp_path):
    images, audio = decode_clip(grid / OWNER[0])
    (path := tmp_path / "black.mp4").write_bytes(encode_clip([0 * i for i in images], audio))
    plan = Plan([create_spec(kind, path) for kind in (Kind.GENUINE, Kind.DELAY, Kind.PHOTO)])
    (trial,) = run_trials([System("learned", PipelineConfig())], cache, plan)
    assert (trial.kind, trial.reason) == (Kind.GENUINE, "no_face")


def test_only_live_clips_enroll_and_each_is_extracted_once(grid, cache, tmp_path, monkeypatch):
    probe, live = grid / OWNER[0], grid / OWNER[1]
    images, audio = decode_clip(live)
    (photo := tmp_path / "photo.mp4").write_bytes(encode_clip([images[0]] * len(images), audio))
    calls, extract = [], enrollment.extract_enrollment_features
    monkeypatch.setattr(
        enrollment, "extract_enrollment_features", lambda *a: calls.append(a) or extract(*a)
    )
    refused, enrolled = (
        run_trials([create_verify_system()], cache, Plan([create_spec(Kind.GENUINE, probe, clips)]))
        for clips in ([photo], [photo, live])
    )
    assert (refused[0].verdict, refused[0].reason) == ("inconclusive", NOT_ENROLLED)
    assert enrolled[0].cues["face"].passed and len(calls) == 2


def test_fingerprint_covers_offset_range_scorers_and_thresholds():
    system, name = create_verify_system(), MATCHERS.get_matcher("face").name
    configs = [replace(system.config, scorers=(ConstantScorer(score),)) for score in (0, 1)]
    configs.append(replace(system.config, offset_range=(0, 1)))
    variants = [system, *(replace(system, config=config) for config in configs)]
    matchers = replace(MATCHERS, thresholds={name: Threshold(9, "the test")})
    variants.append(replace(system, matcher_config=matchers))
    assert len({variant.fingerprint for variant in variants}) == 5
    assert create_verify_system().fingerprint == system.fingerprint
