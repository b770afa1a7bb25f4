import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from talkproof.evaluation.calibration import compute_fmr_threshold


@given(st.lists(st.floats(-9, 9), min_size=30, max_size=200), st.floats(0.001, 0.1))
def test_threshold_does_not_exceed_the_false_match_rate(scores, fmr):
    scores = np.array(scores)
    assert (scores.round(4) >= compute_fmr_threshold(scores, fmr)).mean() <= fmr
