"""One clip saved in many ways, with the expected result for each."""

import csv

import pytest

import talkproof
from tests.helpers import (
    SHARED,
)


def read_cases():
    path = SHARED / "media" / "cases.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else [{"file": ""}]


@pytest.fixture(scope="module")
def reference_ms(shared):
    return talkproof.check(shared / "media" / "reference.mp4").offset_ms


@pytest.mark.parametrize("case", read_cases(), ids=lambda case: case["file"])
def test_case_has_expected_result(shared, reference_ms, case):
    result = talkproof.check(shared / "media" / case["file"])
    assert result.verdict == case["verdict"], result
    assert (result.reason is None) == result.passed
    if case["reason"]:
        assert result.reason == case["reason"]
    if case["offset_ms"]:
        assert result.offset_ms - reference_ms == pytest.approx(int(case["offset_ms"]), abs=40)
