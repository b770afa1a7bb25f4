import pickle
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from talkproof.media.buffer import SpooledArray, SpooledBuffer


@given(st.lists(st.integers(0, 1), min_size=1, max_size=30), st.slices(30), st.integers(1, 400))
def test_spooled_array_indexes_like_an_array(array_indices, rows, in_memory_bytes):
    with mock.patch("talkproof.media.buffer._MAX_IN_MEMORY_BYTES", in_memory_bytes):
        buffer = SpooledBuffer()
    values = np.random.default_rng(0).normal(size=(len(array_indices), 3, 2))
    arrays = [SpooledArray(buffer, values[0]), SpooledArray(buffer, values[0])]
    for array_index, row in zip(array_indices, values, strict=True):
        arrays[array_index].append(row)
    arrays[0].extend(arrays[1])
    expected = values[np.argsort(array_indices, kind="stable")]
    for index in (rows, -1, np.array([0, 0, len(array_indices) - 1])):
        assert np.array_equal(arrays[0][index], expected[index])
    assert np.array_equal(pickle.loads(pickle.dumps(arrays[0])), expected)
