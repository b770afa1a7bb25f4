"""Dynamic time warping (DTW)."""

import numpy as np
from scipy.spatial.distance import cdist

from talkproof.types import FloatArray, IntArray


def align_sequences(first: FloatArray, second: FloatArray) -> tuple[IntArray, IntArray]:
    """Return the row indices of both sequences along the minimum-cost warping path."""
    totals = np.full((len(first) + 1, len(second) + 1), np.inf)
    totals[0, 0] = 0
    for i, costs in enumerate(cdist(first, second)):
        # A cumulative minimum over prefix sums computes all horizontal steps of a row at once.
        entry_costs, prefix_sums = np.minimum(totals[i, :-1], totals[i, 1:]) + costs, costs.cumsum()
        totals[i + 1, 1:] = np.minimum.accumulate(entry_costs - prefix_sums) + prefix_sums
    path = [(len(first), len(second))]
    while path[-1] != (1, 1):
        i, j = path[-1]
        path.append(min((i - 1, j - 1), (i - 1, j), (i, j - 1), key=totals.__getitem__))
    rows, columns = np.array(path[::-1]).T - 1
    return rows, columns
