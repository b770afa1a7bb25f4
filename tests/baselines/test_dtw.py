from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkproof.baselines.dtw import align_sequences


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 999))
def test_path_has_minimum_cost(height, width, seed):
    first, second = np.split(np.random.default_rng(seed).normal(size=(height + width, 1)), [height])
    costs, totals = np.abs(first - second.T), {(-1, -1): 0}
    for i, j in product(range(height), range(width)):
        predecessors = (i - 1, j - 1), (i - 1, j), (i, j - 1)
        totals[i, j] = costs[i, j] + min(totals.get(cell, np.inf) for cell in predecessors)
    expected = totals[height - 1, width - 1]
    assert costs[align_sequences(first, second)].sum() == pytest.approx(expected)
