"""A long clip reaches the matchers in chunks, with nothing left out."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkproof import Sample, Verifier
from talkproof.identity.sampling import rechunk_audio
from talkproof.media.timeline import SAMPLES_PER_FRAME
from talkproof.pipeline.scoring import PipelineConfig, run_pipeline
from tests.helpers import (
    IMPOSTOR,
    OWNER,
    concatenate_clips,
    decode_clip,
    encode_clip,
)


def set_chunk_size(frame_count):
    return mock.patch("talkproof.identity.sampling._CHUNK_FRAMES", frame_count)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8))
def test_audio_chunks_have_bounded_length(turn_lengths):
    ends, size = np.cumsum(turn_lengths) * SAMPLES_PER_FRAME, 5 * SAMPLES_PER_FRAME
    voice = np.arange(ends[-1])
    with set_chunk_size(5):
        turns = (Sample(None, None, turn) for turn in np.split(voice, ends[:-1]))
        chunks = [sample.sound for sample in rechunk_audio(turns)]
    assert np.array_equal(np.concatenate(chunks), voice)
    assert all(min(size, len(voice)) <= len(chunk) < 2 * size for chunk in chunks)


def test_chunks_contain_all_portraits_and_audio(sample):
    samples = run_pipeline(sample, PipelineConfig(for_identity=True)).presentation.get_samples()
    (whole,) = samples
    with set_chunk_size(25):
        chunks = list(samples)
    assert len(chunks) > 3
    assert np.array_equal(np.concatenate([s.sound for s in chunks]), whole.sound)
    portraits = {portrait.tobytes() for s in chunks for portrait in s.portraits}
    assert portraits == {portrait.tobytes() for portrait in whole.portraits}


@pytest.mark.parametrize(("last", "verdict"), [(OWNER[6], "accept"), (IMPOSTOR, "reject")])
def test_impostor_in_the_last_chunk_is_rejected(grid, last, verdict):
    clip = encode_clip(
        *concatenate_clips([decode_clip(grid / name) for name in [*OWNER[3:6], last]])
    )
    with Verifier(matchers="builtin") as verifier, set_chunk_size(50):
        verifier.enroll("ada", [grid / name for name in OWNER[:3]])
        result = verifier.verify("ada", clip, no_prompt=True)
    assert result.cues["face"].passed == (verdict == "accept")
    assert result.verdict == verdict
