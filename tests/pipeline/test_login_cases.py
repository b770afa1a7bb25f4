"""Honest logins under capture faults, and edited replays, with the allowed verdicts of each."""

import csv
from functools import cache

import pytest

from talkproof import ChallengeRules, Verifier
from tests.helpers import GRID, SHARED

pytestmark = pytest.mark.slow
EXPECTED_REASONS = {
    "dropped-320ms.mp4": "dropped_frames",
    "freeze-500ms.mp4": "frozen_video",
    "brow-cut.mp4": "face_cropped",
    "mic-over-mouth.mp4": "mouth_covered",
    "turn-portrait.webm": "camera_rotated",
    "sunlight.mp4": "overexposed",
    "7fps.mp4": "low_frame_rate",
    "clipped.mp4": "audio_clipped",
    "restart-late.mp4": "extra_speech",
}


def read_cases():
    path = SHARED / "logins" / "cases.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else [{"file": ""}]


@pytest.fixture(scope="module")
def verify_case(shared, tmp_path_factory):
    prompts, rules = [], ChallengeRules(most_unpassed=100)
    options = {"matchers": "builtin", "grammar": GRID, "rules": rules, "prompt_source": prompts.pop}
    with Verifier(tmp_path_factory.mktemp("home"), **options) as verifier:

        @cache
        def enroll_person(clips):
            enrollment = verifier.enroll(clips, [shared / "corpus" / c for c in clips.split()])
            assert all(clip.passed for clip in enrollment.clips)
            return enrollment.person

        def verify(case):
            person = enroll_person(case["enrollment_clips"])
            prompts.append(case["prompt"])
            challenge = verifier.challenge(person)
            return verifier.verify(person, shared / "logins" / case["file"], challenge=challenge.id)

        yield verify


@pytest.mark.parametrize("case", read_cases(), ids=lambda case: case["file"])
def test_case_has_an_allowed_verdict(verify_case, case):
    result = verify_case(case)
    assert result.verdict in case["allowed_verdicts"].split(), result
    if case["file"] in EXPECTED_REASONS and not result.accepted:
        assert result.reason == EXPECTED_REASONS[case["file"]]
