"""Animated photos pass the sync cue, and the motion cue rejects them."""

import numpy as np
import pytest

import talkproof
from talkproof.attacks.generation import (
    CameraSimulator,
    create_cloned_lips_attack,
    create_cut_out_attack,
    create_dub_attack,
    create_photo_attack,
)
from talkproof.attacks.lips import LIP_POINTS
from talkproof.attacks.photos import Photo
from talkproof.exceptions import AcquisitionError
from talkproof.face.stabilization import stabilize_faces
from talkproof.media.recording import decode_audio
from talkproof.pipeline.preprocessing import preprocess_recording
from tests.helpers import decode_clip, encode_clip

CAMERAS = [CameraSimulator(), CameraSimulator(hand_held=True, noise=3, seed=1)]


@pytest.fixture(scope="module")
def driver(driving_clip):
    return preprocess_recording(driving_clip, dense_landmarks=True)


@pytest.mark.parametrize("camera", CAMERAS)
def test_untagged_cloned_lips_pass_sync_and_fail_motion(target_photo, driver, camera):
    attack = create_cloned_lips_attack(target_photo, driver, camera)
    result = talkproof.check(encode_clip(*decode_clip(attack, target_photo.image.shape[1::-1])))
    assert len(LIP_POINTS) == 18
    assert result.cues["sync"].passed
    assert (result.verdict, result.reason) == ("not_live", "still_face")


@pytest.mark.parametrize("camera", CAMERAS)
def test_cut_out_passes_sync_and_fails_motion(target_photo, driving_clip, driver, camera):
    result = talkproof.check(create_cut_out_attack(target_photo, driving_clip, driver, camera))
    assert result.cues["sync"].passed
    assert result.reason == "still_face"


def test_stabilization_cancels_photo_motion_but_not_facial_motion(sample):
    def compute_residual_motion(source):
        faces = preprocess_recording(source).tracks[0].faces
        stabilized = stabilize_faces(faces.images[:16], faces.points[:16])
        return stabilized[:, 10:40, 12:52].std(axis=0).mean()

    camera = CameraSimulator(hand_held=True)
    attack = create_photo_attack(Photo.from_clip(sample), np.zeros(40_000), camera)
    assert compute_residual_motion(attack) < compute_residual_motion(sample) / 3


def test_seed_determines_output_bytes(target_photo):
    videos = [
        create_photo_attack(target_photo, np.zeros(32_000), CameraSimulator(True, 2, seed))
        for seed in (1, 2, 1, 1)
    ]
    assert videos[0] == videos[2] == videos[3] != videos[1]


def test_dub_error_names_input_without_speech(target_photo, driving_clip):
    silence = np.zeros(16_000, np.float32)
    with pytest.raises(AcquisitionError, match="The voice has no speech"):
        create_dub_attack(driving_clip, silence)
    silent_clip = create_photo_attack(target_photo, silence, CameraSimulator())
    with pytest.raises(AcquisitionError, match="The clip has no speech"):
        create_dub_attack(silent_clip, decode_audio(driving_clip))
