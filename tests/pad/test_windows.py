import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from talkproof.pad.windows import SlidingWindows


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=300), st.floats(0, 3))
def test_window_scores_cover_all_frames(values, margin):
    values, is_covered = np.array(values), np.zeros(len(values), bool)

    def score_window(window):
        is_covered[window] = True
        return values[window].mean()

    scores = SlidingWindows((10, 300), margin).compute_scores(
        score_window, len(values), len(values)
    )
    assert is_covered.all()
    assert values.min() - 1e-9 <= scores.score <= values.mean() + 1e-9
    assert scores.find_failures(scores.score + 1e-6)
    assert not scores.find_failures(scores.score)
