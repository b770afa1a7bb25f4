"""Files made to exhaust time or memory. Each is checked in a worker with limits on both."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

import talkproof
from talkproof.pipeline.scoring import load_pipeline_models
from talkproof.workers.pool import WorkerPool

pytestmark = pytest.mark.slow
TIMEOUT_S, MAX_MEMORY_BYTES = 30, 600 * 2**20


@pytest.fixture(scope="module")
def check():
    """Raises WorkerLostError on a crash, or past a cap."""
    with WorkerPool(1, load_pipeline_models, MAX_MEMORY_BYTES) as pool:
        yield lambda contents: pool.run_task(talkproof.check, contents, timeout_s=TIMEOUT_S)


@pytest.fixture(scope="module")
def clips(grid):
    names = ("s1/bbaf2n.mp4", "s29/swir8p.webm", "s23/priazn.mpg")
    return [(grid / name).read_bytes() for name in names]


def remux_with_timestamps(contents, stream_type, map_time):
    """Copy the packets, with `map_time(index, time_s)` as the timestamps of one stream type."""
    file = io.BytesIO()
    with av.open(io.BytesIO(contents)) as source, av.open(file, "w", "matroska") as output:
        streams = [output.add_stream_from_template(stream) for stream in source.streams]
        packets = [packet for packet in source.demux() if packet.size]
        for index, packet in enumerate(p for p in packets if p.stream.type == stream_type):
            time_s = map_time(index, packet.pts * packet.time_base)
            packet.pts = packet.dts = round(time_s / packet.time_base)
        for packet in packets:
            packet.stream = streams[packet.stream.index]
            output.mux(packet)
    return file.getvalue()


def create_silent_video(duration_s, *, layout="mono", size=(64, 64), frame_count=2):
    """Encode black video and silence, so that hours of it make a small file."""
    file, rate = io.BytesIO(), 8000
    with av.open(file, "w", "matroska") as output:
        video = output.add_stream("libx264", 25, {"preset": "ultrafast"})
        video.cctx.width, video.cctx.height = size
        audio = output.add_stream("flac", rate, layout=layout)
        for frame_index in np.linspace(0, 25 * min(duration_s, 600), frame_count):
            frame = av.VideoFrame.from_ndarray(np.zeros(size[::-1], np.uint8), "gray")
            frame.pts, frame.time_base = round(frame_index), Fraction(1, 25)
            output.mux(video.encode(frame))
        output.mux(video.encode())
        second = np.zeros((1, rate * av.AudioLayout(layout).nb_channels), np.int16)
        for index in range(duration_s):
            frame = av.AudioFrame.from_ndarray(second, "s16", layout)
            frame.sample_rate, frame.pts = rate, index * rate
            output.mux(audio.encode(frame))
        output.mux(audio.encode())
    return file.getvalue()


def create_fragmented_audio(count):
    file = io.BytesIO()
    with (
        av.open(io.BytesIO(create_silent_video(1))) as source,
        av.open(file, "w", "matroska") as output,
    ):
        video = output.add_stream_from_template(source.streams.video[0])
        audio = output.add_stream("pcm_s16le", 8000, layout="mono")
        packet = next(source.demux(video=0))
        packet.stream = video
        output.mux(packet)
        for index in range(count):
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 8), np.int16), "s16", "mono")
            frame.sample_rate, frame.pts = 8000, 400 * index
            output.mux(audio.encode(frame))
    return file.getvalue()


@pytest.mark.parametrize("seed", range(36))
def test_truncated_or_corrupt_clip_gets_a_result(check, clips, seed):
    rng = np.random.default_rng(seed)
    corrupted = np.frombuffer(clips[seed % 3], np.uint8).copy()
    match seed // 3 % 4:
        case 0:
            corrupted = corrupted[: rng.integers(len(corrupted))]
        case 1:
            corrupted[rng.integers(len(corrupted), size=200)] = rng.integers(256, size=200)
        case 2:  # sizes and counts are at the two ends
            for offset in rng.integers(-2000, 2000, size=6):
                corrupted[offset : offset + 4] = 0x7F
        case 3:
            corrupted[rng.integers(len(corrupted)) :][: len(corrupted) // 5] = 0
    result = check(corrupted.tobytes())
    assert result.message and (result.passed or result.reason)
    assert result.score is None or np.isfinite(result.score)


def test_huge_declared_dimensions_are_ignored_or_refused(check, clips):
    mp4, _, mpeg = clips
    offset = mp4.index(b"avc1", mp4.index(b"stsd")) + 28
    forged = mp4[:offset] + struct.pack(">HH", 65_000, 65_000) + mp4[offset + 4 :]
    assert check(forged).reason in (None, "too_large")
    header = mpeg[(offset := mpeg.index(b"\0\0\1\xb3")) : offset + 7]
    assert not check(mpeg.replace(header, header[:4] + b"\xff\xff\xff")).passed
    assert check(create_silent_video(2, size=(8192, 4096))).reason == "too_large"


@pytest.mark.parametrize("stream_type", ["video", "audio"])
@pytest.mark.parametrize(
    ("map_time", "reasons"),
    [
        (lambda n, time_s: time_s + 10**9, {"too_large"}),
        (lambda n, time_s: time_s * 10**5, {"too_large"}),
        (lambda n, time_s: time_s + 10**6 * (n > 40), {"too_large"}),
        (lambda n, time_s: time_s + 800, {"no_face"}),
        (lambda n, time_s: 0, {"no_face", "no_speech", "too_short"}),
    ],
)
def test_invalid_timestamps_never_pass(check, clips, stream_type, map_time, reasons):
    assert check(remux_with_timestamps(clips[1], stream_type, map_time)).reason in reasons


def test_remuxing_with_valid_timestamps_passes(check, clips):
    assert check(remux_with_timestamps(clips[1], "video", lambda n, time_s: time_s)).passed


def test_too_many_audio_gaps_are_refused(check):
    assert "10,000 gaps" in check(create_fragmented_audio(12_000)).message


def test_hours_of_silence_are_refused(check):
    assert check(create_silent_video(3 * 3600)).reason == "too_large"


@pytest.mark.parametrize("layout", ["stereo", "7.1"])
def test_longest_allowed_silence_gets_a_verdict(check, layout):
    assert check(create_silent_video(895, layout=layout, frame_count=30)).reason == "no_speech"
