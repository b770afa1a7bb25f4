from importlib.util import find_spec

import av
import cv2
import numpy as np
import pytest
from scipy.io import wavfile

import talkproof
from talkproof.attacks.photos import Photo
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import SAMPLE_RATE
from tests.helpers import require_resource, run_command


@pytest.fixture
def photo_path(target_photo, tmp_path):
    cv2.imwrite(str(path := tmp_path / "photo.png"), target_photo.image[..., ::-1])
    return path


@pytest.fixture
def voice_path(grid, tmp_path):
    wavfile.write(path := tmp_path / "voice.wav", SAMPLE_RATE, decode_audio(grid / "s4/srah4a.mp4"))
    return path


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "attack.mp4"


@pytest.fixture
def pair_options(driving_clip, voice_path):
    return ["--impostor", driving_clip, "--client", voice_path]


def forge_and_check(output_path, *arguments):
    """Run `forge`, assert that its output is tagged, and return the result of `check`."""
    process = run_command("forge", *arguments, "--out", output_path)
    assert process.returncode == 0, process.stderr
    with av.open(output_path) as container:
        assert "Synthetic" in container.metadata["comment"]
    return talkproof.check(output_path)


@pytest.mark.slow
def test_output_is_tagged_and_never_overwritten(sample, tmp_path, output_path):
    cv2.imwrite(str(photo := tmp_path / "photo.png"), Photo.from_clip(sample).image[..., ::-1])
    result = forge_and_check(output_path, "clone-lips", photo, sample, "--hand-held")
    assert result.verdict == "not_live"
    original = output_path.read_bytes()
    assert run_command("forge", "cut-out", photo, sample, "--out", output_path).returncode == 2
    assert output_path.read_bytes() == original


def test_errors_identify_invalid_input(sample, output_path):
    for arguments, message in [
        (["clone-lips", sample, sample], "JPEG or PNG"),
        (["dub", sample, "missing.wav"], "missing.wav: The file cannot be read"),
        (["delay", sample, "--ms", 60_000], "smaller delay"),
    ]:
        process = run_command("forge", *arguments, "--out", output_path)
        assert process.returncode == 3 and message in process.stderr
    assert not output_path.exists()


def test_photo_fails_motion(photo_path, voice_path, output_path):
    assert forge_and_check(output_path, "photo", photo_path, voice_path).reason == "still_face"


def test_dub_fails_sync(driving_clip, voice_path, output_path):
    result = forge_and_check(output_path, "dub", driving_clip, voice_path)
    assert [name for name, cue in result.cues.items() if not cue.passed] == ["sync"]


def test_delay_is_out_of_sync(driving_clip, output_path):
    result = forge_and_check(output_path, "delay", driving_clip, "--ms", -400)
    assert result.reason == "out_of_sync"
    assert result.offset_ms == pytest.approx(-400, abs=60)


@pytest.mark.parametrize("convert_voice", [False, True])
def test_aam_cloned_lips_fail_motion(
    photo_path, driving_clip, pair_options, output_path, convert_voice
):
    arguments = ["clone-lips", photo_path, driving_clip, "--tracker", "aam"]
    if convert_voice:
        require_resource(find_spec("pyworld"), "pyworld, from the `lab` extra")
        arguments += pair_options
    assert forge_and_check(output_path, *arguments).reason == "still_face"
    assert (compute_audio_correlation(output_path, driving_clip) < 0.5) == convert_voice


def test_converted_voice_passes_liveness(driving_clip, pair_options, output_path):
    require_resource(find_spec("pyworld"), "pyworld, from the `lab` extra")
    assert forge_and_check(output_path, "convert-voice", driving_clip, *pair_options).reason is None
    assert compute_audio_correlation(output_path, driving_clip) < 0.5


def compute_audio_correlation(*clips):
    return abs(np.corrcoef([decode_audio(clip)[:40_000] for clip in clips])[0, 1])


def test_convert_voice_rejects_unpaired_recordings(driving_clip, pair_options, output_path):
    options = [*pair_options, *pair_options[:2], "--out", output_path]
    process = run_command("forge", "convert-voice", driving_clip, *options)
    assert process.returncode == 2 and "in pairs" in process.stderr


def test_convert_voice_without_pyworld_names_extra(
    driving_clip, pair_options, output_path, tmp_path
):
    (tmp_path / "pyworld.py").write_text("raise ModuleNotFoundError('pyworld')")
    arguments = ["convert-voice", driving_clip, *pair_options, "--out", output_path]
    process = run_command("forge", *arguments, PYTHONPATH=str(tmp_path))
    assert process.returncode == 2 and "the lab extra" in process.stderr
