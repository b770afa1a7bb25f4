from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkproof.audio.asr import Word
from talkproof.challenge.timing import CommitmentTiming

WORDS = [Word("word", 0.7 + 0.7 * index, 1.2 + 0.7 * index) for index in range(8)]
REVEAL_TIMES_S = [1.4 * (index // 2) for index in range(8)]


def create_timing(chunk_duration_s, latency_s):
    ends_s = np.arange(chunk_duration_s, 8.0, chunk_duration_s)
    spans_s = np.column_stack([ends_s - chunk_duration_s, ends_s])
    return CommitmentTiming(REVEAL_TIMES_S, ends_s + latency_s, spans_s, 3.5)


@given(st.floats(0.1, 1.1), st.floats(0, 0.45))
def test_live_reader_is_in_time_with_any_browser(chunk_duration_s, latency_s):
    assert create_timing(chunk_duration_s, latency_s).is_in_time(WORDS)


@given(st.floats(0.1, 1.1), st.floats(1.65, 60))
def test_steady_delay_past_the_window_is_late(chunk_duration_s, latency_s):
    assert not create_timing(chunk_duration_s, latency_s).is_in_time(WORDS)


def test_empty_chunks_have_no_deadline():
    timing = create_timing(1, 0)
    spans_s = np.vstack([[np.inf, -np.inf], timing.chunk_spans_s, [np.inf, -np.inf]])
    timing = replace(
        timing, chunk_spans_s=spans_s, commit_times_s=np.r_[0, timing.commit_times_s, 99]
    )
    assert timing.is_in_time(WORDS)
    assert timing.measure_lag_spread_s() == pytest.approx(1)


def test_late_chunk_that_revisits_a_word_delays_it():
    timing = create_timing(1, 0)
    timing.chunk_spans_s[4, 0] = 1.8
    assert timing.measure_word_delay_s(WORDS) == pytest.approx(5)


def test_media_committed_faster_than_real_time_is_refused():
    timing = create_timing(1, 0)
    assert not replace(timing, commit_times_s=timing.commit_times_s / 4).is_in_time(WORDS)
