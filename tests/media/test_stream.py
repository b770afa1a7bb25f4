import gc
import io
import threading
import weakref
from functools import partial
from itertools import pairwise

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.capture_client import split_recording
from benchmarks.clips import ClipFormat
from talkproof.exceptions import AcquisitionError
from talkproof.media import limits
from talkproof.media.recording import open_recording
from talkproof.media.stream import END_OF_STREAM, StreamDecoder
from tests.helpers import wait_until

FRAGMENTED = {"movflags": "empty_moov+default_base_moof", "frag_duration": "500000"}


@pytest.fixture(scope="module", params=["webm", "mp4"])
def content(request, sample):
    is_webm, file = request.param == "webm", io.BytesIO()
    with av.open(
        file, "w", request.param, container_options={} if is_webm else FRAGMENTED
    ) as output:
        ClipFormat(180, 2, 0, 200_000, is_webm).encode_clip(sample, output)
    return b"".join(split_recording(file.getvalue())) if is_webm else file.getvalue()


def describe_frames(frames):
    return [(round(frame.time_s, 4), frame.to_rgb(32).tobytes()) for frame in frames]


def decode_stream(chunks):
    decoder = StreamDecoder()
    frames = [describe_frames(decoder.decode_chunk(chunk)) for chunk in [*chunks, END_OF_STREAM]]
    return decoder, frames


@settings(max_examples=12)
@given(fractions=st.lists(st.floats(0, 1), max_size=12))
def test_any_chunking_gives_the_frames_and_audio_of_the_whole_file(content, fractions):
    offsets = sorted({0, len(content), *(int(f * len(content)) for f in fractions)})
    decoder, frames = decode_stream(content[start:stop] for start, stop in pairwise(offsets))
    with open_recording(content) as recording:
        assert [frame for chunk in frames for frame in chunk] == describe_frames(
            recording.decode_frames()
        )
        np.testing.assert_array_equal(decoder.get_audio(is_final=True), recording.audio)


def test_each_chunk_is_decoded_without_waiting_for_the_next(sample):
    decoder, _ = decode_stream(split_recording(sample.read_bytes())[:8])
    ends_s = decoder.get_chunk_spans_s()[:8, 1]
    assert ends_s == pytest.approx(0.25 * np.arange(1, 9), abs=0.1)


@settings(max_examples=25)
@given(data=st.data())
def test_corrupt_stream_decodes_or_raises_acquisition_error(content, data):
    corrupt = bytearray(content[: data.draw(st.integers(1, len(content)))])
    for index in data.draw(st.lists(st.integers(0, min(3000, len(corrupt) - 1)), max_size=8)):
        corrupt[index] = data.draw(st.integers(0, 255))
    try:
        decoder, _ = decode_stream([bytes(corrupt)])
    except AcquisitionError as error:
        assert error.reason in ("unreadable", "no_audio", "no_video", "too_large")
    else:
        assert np.isfinite(decoder.get_audio(is_final=True)).all()


@pytest.mark.parametrize("name", ["STREAM_DURATION_S", "STREAM_PIXELS", "STREAM_PACKETS"])
def test_limits_apply(content, monkeypatch, name):
    monkeypatch.setattr(limits, name, limits.Limit(1, name))
    with pytest.raises(AcquisitionError, match=name):
        decode_stream([content])


@pytest.mark.parametrize("is_complete", [False, True])
def test_discarded_decoder_ends_its_thread(content, is_complete):
    other_threads, decoder = set(threading.enumerate()), StreamDecoder()
    (thread,) = set(threading.enumerate()) - other_threads
    for chunk in [content, END_OF_STREAM] if is_complete else [content[:5000]]:
        list(decoder.decode_chunk(chunk))
    del decoder
    gc.collect()
    wait_until(lambda: not thread.is_alive())


def test_failed_decoder_is_freed():
    reference = weakref.ref(decoder := StreamDecoder())
    with pytest.raises(AcquisitionError):
        list(decoder.decode_chunk(bytes(2**20)))
    del decoder
    gc.collect()
    assert reference() is None


def test_audio_that_cannot_be_resampled_is_unreadable(content, monkeypatch):
    monkeypatch.setattr(av, "AudioResampler", partial(av.AudioResampler, layout="65c"))
    with pytest.raises(AcquisitionError, match="cannot be read"):
        decode_stream([content])
