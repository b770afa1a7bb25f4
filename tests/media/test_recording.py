"""Decoding: a simultaneous flash and beep must stay simultaneous in every format."""

import errno
import io
import os
import socket
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice
from unittest import mock

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import talkproof
from talkproof.attacks.photos import decode_images
from talkproof.config import get_runtime_settings
from talkproof.exceptions import AcquisitionError
from talkproof.media import decoder, limits
from talkproof.media.frame import create_crop_transform, crop_image
from talkproof.media.recording import decode_audio, open_recording
from talkproof.media.timeline import SAMPLE_RATE
from tests.helpers import (
    encode_clip,
)

EVENT_S = 1.0


def create_test_signal(
    container="matroska",
    video="libx264",
    pixel_format="yuv420p",
    audio="flac",
    layout="mono",
    rate=48_000,
    gains=(1,),
    size=(96, 64),
    frame_times=range(50),
    configure=lambda output, video: None,
):
    """Encode a flash and a beep at EVENT_S. The top left corner is always white."""
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        video_stream = output.add_stream(video, 25)
        video_stream.cctx.width, video_stream.cctx.height, video_stream.cctx.pix_fmt = (
            *size,
            pixel_format,
        )
        configure(output, video_stream)
        audio_stream = output.add_stream(audio, rate, layout=layout)
        audio_stream.disposition = av.stream.Disposition.default
        for frame_index in frame_times:
            image = np.full((size[1], size[0], 3), 255 * (frame_index == 25), np.uint8)
            image[:16, :16] = 255
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = frame_index, Fraction(1, 25)
            output.mux(video_stream.encode(frame))
        output.mux(video_stream.encode())
        time_s = np.arange(2 * rate) / rate
        beep = 0.5 * np.sin(2 * np.pi * 700 * time_s) * (np.abs(time_s - EVENT_S) < 0.05)
        channels = np.outer(np.resize(gains, av.AudioLayout(layout).nb_channels), beep)
        for start in range(0, 2 * rate, rate // 10):
            block = channels[:, start : start + rate // 10].astype("f4")
            frame = av.AudioFrame.from_ndarray(block, "fltp", layout)
            frame.sample_rate, frame.pts = rate, start
            output.mux(audio_stream.encode(frame))
        output.mux(audio_stream.encode())
    return file.getvalue()


def measure_offset_ms(source):
    with open_recording(source) as recording:
        flash = max(recording.decode_frames(), key=lambda frame: frame.to_rgb(64).mean())
        power = recording.audio**2
    assert power.max() > 0.002
    return 1000 * (np.average(np.arange(len(power)), weights=power) / SAMPLE_RATE - flash.time_s)


def get_error_reason(source):
    with pytest.raises(AcquisitionError) as error_info, open_recording(source) as recording:
        list(recording.decode_frames())
    return error_info.value.reason


@pytest.mark.parametrize(
    "options",
    [
        {"container": "mp4", "audio": "aac", "layout": "5.1", "gains": (0, 0, 1, 0, 0, 0)},
        {"container": "mp4", "video": "libx265", "pixel_format": "yuv420p10le", "audio": "aac"},
        {"container": "webm", "video": "libvpx-vp9", "audio": "libopus"},
        {
            "container": "mov",
            "video": "prores",
            "pixel_format": "yuv422p10le",
            "audio": "pcm_s24le",
        },
        {"container": "mov", "video": "png", "pixel_format": "rgba", "audio": "pcm_f32le"},
        {"container": "avi", "video": "mjpeg", "pixel_format": "yuvj422p", "audio": "pcm_u8"},
        {"container": "avi", "audio": "pcm_s16le"},
        {"container": "mpegts", "video": "mpeg2video", "audio": "ac3"},
        {"video": "ffv1", "pixel_format": "gray", "size": (95, 63), "rate": 8000},
        {"video": "ffv1", "size": (95, 63), "rate": 96_000},
        {"pixel_format": "yuv444p", "layout": "7.1"},
        {"layout": "stereo", "gains": (1, -1)},
        {"layout": "5.1", "gains": (0, 0, 0, 1, 0, 0)},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_audio_and_video_share_a_timeline(options):
    assert abs(measure_offset_ms(create_test_signal(**options))) < 10


def test_default_audio_stream_is_selected():
    def add_silent_track(output, _):
        output.add_stream("flac", 48_000, layout="mono").disposition = av.stream.Disposition(0)

    assert abs(measure_offset_ms(create_test_signal(configure=add_silent_track))) < 10


def test_stream_without_decoder_is_skipped():
    def add_default_track(output, _):
        output.add_stream("ac3", 48_000, layout="mono").disposition = av.stream.Disposition.default

    contents = create_test_signal(configure=add_default_track)
    assert b"A_AC3" in contents
    assert abs(measure_offset_ms(contents.replace(b"A_AC3", b"A_XYZ"))) < 10


@pytest.mark.parametrize(
    ("degrees", "mirrored", "corner"),
    [(0, False, (0, 0)), (90, False, (-1, 0)), (180, False, (-1, -1)), (0, True, (0, -1))],
)
def test_display_matrix_is_applied(degrees, mirrored, corner):
    def set_rotation(_, video_stream):
        video_stream.set_display_rotation(degrees, hflip=mirrored)

    with open_recording(
        create_test_signal("mp4", audio="aac", configure=set_rotation)
    ) as recording:
        image = next(recording.decode_frames()).to_rgb(96)
    assert image.shape[:2] == ((96, 64) if degrees == 90 else (64, 96))
    assert image[corner].min() > 200


@pytest.mark.parametrize("name", ["a b%03d.jpg", "http:x.mp4", "-ü📹.m3u8", "concat:a|b", "\udcff"])
def test_file_name_does_not_affect_decoding(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(create_test_signal())
    assert abs(measure_offset_ms(name)) < 10


def test_unseekable_stream_is_decoded():
    reader, writer = os.pipe()
    os.write(writer, create_test_signal())
    os.close(writer)
    with os.fdopen(reader, "rb") as stream:
        assert abs(measure_offset_ms(stream)) < 10


def test_playlist_opens_no_file_or_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "real.ts").write_bytes(create_test_signal("mpegts", audio="aac"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/real.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
        texts = ["ffconcat version 1.0\nfile real.ts\n", *map(playlist.format, ["real.ts", url])]
        for text in texts:
            (tmp_path / "list.m3u8").write_text(text)
            assert get_error_reason("list.m3u8") == "unreadable"
        assert get_error_reason(url) == "unreadable"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_non_regular_or_invalid_file_is_unreadable(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for source in (tmp_path, tmp_path / "pipe", tmp_path / "missing", "nul\0", b"", b"text" * 999):
        assert get_error_reason(source) == "unreadable"


def test_concatenated_or_truncated_file_is_unreadable():
    assert get_error_reason(2 * create_test_signal("mpegts", audio="aac")) == "unreadable"
    complete = create_test_signal(video="ffv1", frame_times=range(200))
    assert get_error_reason(complete[: len(complete) * 2 // 3]) == "unreadable"


def test_audio_with_digital_silence_is_encoded(sample):
    audio = np.pad(decode_audio(sample)[:48_000], (16_000, 0))
    written = decode_audio(encode_clip([np.zeros((16, 16, 3), np.uint8)] * 100, audio))
    assert np.corrcoef(written[: len(audio)], audio)[0, 1] > 0.95


def test_limits_are_enforced(tmp_path):
    with (tmp_path / "huge.mp4").open("wb") as file:
        file.truncate(limits.BYTES.max_value + 1)
    assert get_error_reason(tmp_path / "huge.mp4") == "too_large"
    assert get_error_reason(create_test_signal(frame_times=[0, 25 * 3600])) == "too_large"
    assert (
        get_error_reason(
            create_test_signal(
                video="mjpeg", pixel_format="yuvj420p", size=(8000, 6000), frame_times=[0]
            )
        )
        == "too_large"
    )


VALID_FILES = [
    create_test_signal(),
    create_test_signal("mp4", audio="aac"),
    create_test_signal("avi", audio="mp2"),
]


@given(st.sampled_from(VALID_FILES), st.floats(0, 1), st.integers(0, 40), st.integers(0, 2**32))
def test_corrupt_file_is_inconclusive(contents, kept_fraction, flip_count, seed):
    corrupted = np.frombuffer(contents, np.uint8).copy()
    rng = np.random.default_rng(seed)
    corrupted[rng.integers(len(corrupted), size=flip_count)] = rng.integers(256, size=flip_count)
    result = talkproof.check(corrupted[: int(len(corrupted) * min(1, 2 * kept_fraction))].tobytes())
    assert result.verdict == "inconclusive"
    assert result.reason and result.message


@given(st.floats(20, 250), st.floats(-3, 3), st.floats(-20, 20))
def test_crop_is_centered_at_any_scale(side, angle, shift):
    y, x = np.mgrid[:400, :400]
    center = np.array([200 + shift, 190.0])
    blob = (255 * np.exp(-((x - center[0]) ** 2 + (y - center[1]) ** 2) / (side / 6) ** 2)).round()
    crop = crop_image(blob.astype(np.uint8), create_crop_transform(center, side, angle, 32), 32, 32)
    for axis in (0, 1):
        assert np.average(np.arange(32), weights=crop.sum(axis)) == pytest.approx(15.5, abs=0.1)


def test_unwritable_temporary_directory_is_a_setup_error(sample, tmp_path, monkeypatch):
    monkeypatch.setattr("talkproof.media.buffer._MAX_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(talkproof.SetupError, match="TMPDIR"):
        talkproof.check(sample)


@pytest.mark.parametrize("thread_count", ["1", "2"])
@pytest.mark.parametrize(("container", "fps"), [("mp4", 50), ("matroska", 60)])
def test_frame_skipping_does_not_change_output(sample, container, fps, thread_count, monkeypatch):
    file, images = io.BytesIO(), [image for _, image in islice(decode_images(sample), 60)]
    with av.open(file, "w", container) as output:
        video_stream, audio_stream = (
            output.add_stream("libx264", fps),
            output.add_stream("aac", SAMPLE_RATE),
        )
        video_stream.cctx.height, video_stream.cctx.width = images[0].shape[:2]
        for image in images:
            output.mux(video_stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        output.mux(video_stream.encode())
        frame = av.AudioFrame.from_ndarray(np.zeros((1, SAMPLE_RATE), "f4"), "fltp", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        output.mux(audio_stream.encode(frame) + audio_stream.encode())

    def decode_file():
        with (
            open_recording(file) as recording,
            mock.patch.object(limits, "PIXELS", wraps=limits.PIXELS) as pixel_limit,
        ):
            frames = [(p.time_s, p.to_rgb(640).tobytes()) for p in recording.decode_frames()]
        return frames, pixel_limit.check_value.call_count

    monkeypatch.setenv("TALKPROOF_THREADS", thread_count)
    get_runtime_settings.cache_clear()
    frames, decoded_count = decode_file()
    monkeypatch.setattr("talkproof.media.decoder._can_skip_frames", lambda *_: False)
    all_frames, total_count = decode_file()
    assert frames == all_frames
    assert decoded_count < total_count


@pytest.mark.parametrize("name", ["MEMORY_BYTES", "DECODE_TIME_S"])
def test_resource_limits_apply_without_a_worker(name, monkeypatch):
    contents = create_test_signal(
        video="mjpeg", pixel_format="yuvj420p", size=(4096, 2304), frame_times=[0, 1]
    )
    assert talkproof.check(contents).reason == "no_speech"
    monkeypatch.setattr(limits, name, replace(getattr(limits, name), max_value=-(2**40)))
    assert talkproof.check(contents).reason == "aborted"


def test_decoder_out_of_memory_is_not_reported_as_corruption(monkeypatch):
    packet = mock.Mock(**{"decode.side_effect": av.MemoryError(errno.ENOMEM, "no memory")})
    monkeypatch.setattr(
        decoder, "decode_packet", partial(lambda f, _: f(packet), decoder.decode_packet)
    )
    result = talkproof.check(VALID_FILES[0])
    assert (result.verdict, result.reason) == ("inconclusive", "aborted")
    assert "memory" in result.message
