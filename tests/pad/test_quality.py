import cv2
import numpy as np
import pytest

import talkproof
from talkproof.attacks.audio import delay_audio
from talkproof.pad.base import DetailedCueResult
from talkproof.pad.quality import find_quality_faults, find_weak_evidence
from talkproof.pad.registry import get_cue_scorers
from talkproof.pipeline.scoring import PipelineConfig, run_pipeline
from tests.helpers import GRID, IMPOSTOR, OWNER, decode_clip, encode_clip, get_sentence


def scale_images(images, gain):
    return [cv2.convertScaleAbs(image, alpha=gain) for image in images]


def add_noise(audio):
    return audio + np.random.default_rng(0).normal(0, 1.2 * audio.std(), len(audio))


DEGRADATIONS = {
    None: lambda images, audio: (images, audio),
    "overexposed": lambda images, audio: (scale_images(images, 2.2), audio),
    "underexposed": lambda images, audio: (scale_images(images, 0.15), audio),
    "face_cropped": lambda images, audio: ([image[130:] for image in images], audio),
    "face_too_small": lambda images, audio: ([cv2.resize(i, (100, 80)) for i in images], audio),
    "low_frame_rate": lambda images, audio: (np.repeat(images[::4], 4, axis=0)[:75], audio),
    "frozen_video": lambda images, audio: (images[:30] + [images[30]] * 12 + images[42:], audio),
    "audio_clipped": lambda images, audio: (images, (20 * audio).clip(-0.9, 0.9)),
    "noisy_audio": lambda images, audio: (images, add_noise(audio)),
}


@pytest.fixture(scope="module")
def clip(grid):
    return decode_clip(grid / OWNER[-1])


@pytest.fixture(scope="module")
def home(grid, tmp_path_factory):
    with talkproof.Verifier(
        path := tmp_path_factory.mktemp("home"), matchers="builtin"
    ) as verifier:
        verifier.enroll("ada", [grid / name for name in OWNER[:4]])
    return path


@pytest.mark.parametrize("reason", DEGRADATIONS)
def test_each_fault_is_measured_alone(clip, reason):
    output = run_pipeline(encode_clip(*DEGRADATIONS[reason](*clip)), PipelineConfig())
    faults = find_quality_faults(output.presentation, get_cue_scorers(), for_enrollment=False)
    assert [fault.reason for fault in faults] == [reason] * bool(reason)


@pytest.mark.parametrize("reason", ["overexposed", "audio_clipped"])
def test_poor_clip_is_not_enrolled(clip, reason):
    with talkproof.Verifier(matchers="builtin") as verifier:
        (result,) = verifier.enroll("ada", [encode_clip(*DEGRADATIONS[reason](*clip))]).clips
        assert (result.verdict, result.reason, verifier.people()) == ("inconclusive", reason, [])


def test_audio_fault_does_not_explain_a_wrong_face(home, grid):
    video = encode_clip(*DEGRADATIONS["audio_clipped"](*decode_clip(grid / IMPOSTOR)))
    with talkproof.Verifier(home) as verifier:
        result = verifier.verify("ada", video, no_prompt=True)
    assert (result.verdict, result.reason) == ("reject", "wrong_face")
    assert result.capture_faults == ["audio_clipped"]


def test_still_image_is_an_attack_and_not_a_frozen_camera(clip):
    images, audio = clip
    assert talkproof.check(encode_clip(images[:1] * len(images), audio)).reason == "still_face"


def test_headset_delay_is_accepted_by_verify_and_not_by_check(home, clip, monkeypatch):
    def verify():
        options = {"grammar": GRID, "prompt_source": lambda: get_sentence(OWNER[-1])}
        with talkproof.Verifier(home, **options) as verifier:
            return verifier.verify("ada", video, challenge=verifier.challenge("ada").id)

    video = encode_clip(clip[0], delay_audio(clip[1], 0.42))
    assert verify().accepted and talkproof.check(video).reason == "out_of_sync"
    monkeypatch.setenv("TALKPROOF_MAX_AUDIO_DELAY_MS", "200")
    monkeypatch.setenv("TALKPROOF_CHECK_MAX_AUDIO_DELAY_MS", "450")
    assert verify().reason == "out_of_sync" and talkproof.check(video).passed


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_video_with_no_display_matrix_is_live(clip, quarter_turns):
    assert talkproof.check(
        encode_clip([np.rot90(i, quarter_turns) for i in clip[0]], clip[1])
    ).passed


@pytest.mark.parametrize(
    ("score", "reason", "expected"),
    [(1.5, "mismatch", ["weak_evidence"]), (0, "mismatch", []), (1, "out_of_sync", [])],
)
def test_only_a_partial_match_is_weak_evidence(grid, score, reason, expected):
    presentation = run_pipeline(grid / OWNER[0], PipelineConfig(scorers=())).presentation
    sync = DetailedCueResult(score, 2, False, "", reason, "")
    assert [fault.reason for fault in find_weak_evidence(presentation, sync)] == expected
