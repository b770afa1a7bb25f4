import pytest

from talkproof.pad.sync.learned import load_learned_measure
from talkproof.pad.sync.scorer import raise_out_of_sync_score


@pytest.fixture
def calibration():
    return load_learned_measure().calibration


@pytest.mark.parametrize("frame_count", [18, 45, 160])
def test_motionless_lips_fail_at_any_length(calibration, frame_count):
    assert calibration.compute_score(0.05, 0, frame_count) < calibration.threshold


def test_warp_gap_fails_a_match_but_ranks_it_above_other_speech(calibration):
    genuine, same_words = (calibration.compute_score(1.5, gap, 45) for gap in (0.2, 1.5))
    other_speech = calibration.compute_score(-1, 0.5, 45)
    assert other_speech < 0 < same_words < calibration.threshold < genuine


def test_weak_match_passes_only_with_enough_speech(calibration):
    short_score, long_score = (calibration.compute_score(0.4, 0.5, count) for count in (30, 110))
    assert short_score < calibration.threshold < long_score


@pytest.mark.parametrize("threshold", [-1, 2])
def test_out_of_sync_score_stays_below_threshold(threshold):
    assert -10 < raise_out_of_sync_score(-10, threshold) < threshold
