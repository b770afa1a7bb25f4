"""The decision policy, on synthetic cue results."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkproof.exceptions import Reason
from talkproof.pad.quality import CaptureFault
from talkproof.pad.registry import get_cue_scorers
from talkproof.pipeline.decision import make_decision
from talkproof.results import CueResult

SCORERS = get_cue_scorers()
NAMES = [scorer.name for scorer in SCORERS]
PASS, FAIL = CueResult.from_score(1, 0, "test"), CueResult.from_score(-1, 0, "test")
ALL_PASS = dict.fromkeys(NAMES, PASS)
FAULTS = st.builds(
    CaptureFault,
    st.just(Reason.NO_FACE),
    st.just(""),
    st.sets(st.sampled_from(NAMES)),
    st.booleans(),
)


def test_all_cues_passing_is_a_pass():
    decision = make_decision(SCORERS, ALL_PASS)
    assert (decision.passed, decision.reason) == (True, None)


@pytest.mark.parametrize("scorer", SCORERS, ids=NAMES)
def test_any_failed_cue_fails_and_any_missing_cue_is_inconclusive(scorer):
    failed = make_decision(SCORERS, ALL_PASS | {scorer.name: FAIL})
    assert (failed.passed, failed.reason) == (False, scorer.failure_reason)
    missing = make_decision(SCORERS, {name: PASS for name in NAMES if name != scorer.name})
    assert (missing.passed, missing.reason) == (None, "cue_missing")


def test_unregistered_failed_cue_fails():
    decision = make_decision(SCORERS, ALL_PASS | {"unknown": FAIL})
    assert (decision.passed, decision.reason) == (False, "cue_failed")


def test_no_cues_is_inconclusive():
    assert make_decision((), {}).passed is None


@pytest.mark.parametrize("score", [math.nan, math.inf, -math.inf])
def test_non_finite_score_fails(score):
    result = CueResult.from_score(score, 0, "test")
    assert not result.passed and math.isfinite(result.score)


def test_identity_failure_is_reported_last():
    cues = ALL_PASS | {"face": FAIL, "voice": FAIL, "prompt": FAIL}
    assert make_decision(SCORERS, cues).reason == "wrong_prompt"


def test_fault_must_explain_every_failed_cue():
    faults = [CaptureFault(Reason.NO_FACE, "", {"sync"}, is_blocking=False)]
    assert make_decision(SCORERS, ALL_PASS, faults).passed is True
    assert make_decision(SCORERS, ALL_PASS | {"sync": FAIL}, faults).passed is None
    decision = make_decision(SCORERS, ALL_PASS | {"sync": FAIL, "face": FAIL}, faults)
    assert (decision.passed, decision.reason) == (False, "wrong_face")


@given(st.sets(st.sampled_from(NAMES)), st.sets(st.sampled_from(NAMES)), st.lists(FAULTS))
def test_no_fault_turns_a_failed_or_missing_cue_into_a_pass(failed, missing, faults):
    cues = {name: FAIL if name in failed else PASS for name in NAMES if name not in missing}
    expected = not failed and not missing and not any(fault.is_blocking for fault in faults)
    assert (make_decision(SCORERS, cues, faults).passed is True) == expected
