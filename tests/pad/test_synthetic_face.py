import io
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

import talkproof
from talkproof.face.bursts import BURST_SHAPE
from talkproof.face.track import FaceCrops
from talkproof.media.encoder import write_mp4
from talkproof.pad.synthetic_face import SyntheticFaceScorer, load_synthetic_face_model
from talkproof.pipeline.preprocessing import preprocess_recording
from talkproof.pipeline.scoring import PipelineConfig, run_pipeline
from tests.helpers import OWNER, decode_clip

CONFIG = PipelineConfig(scorers=(SyntheticFaceScorer(),))
FILTERS = {
    "none": lambda image: image,
    "beauty": lambda image: cv2.bilateralFilter(image, 7, 40, 3),
    "dim": lambda image: cv2.convertScaleAbs(image, alpha=0.3),
    "720p": lambda image: cv2.resize(image, (900, 720)),
    "small": lambda image: cv2.resize(image, (216, 172), interpolation=cv2.INTER_AREA),
}


def encode_video(images, audio, fps=25, crf=20):
    """Resample 25 fps `images` to `fps`."""
    times_s = np.arange(0, len(images) / 25 - 0.01, 1 / fps)
    write_mp4(file := io.BytesIO(), ((t, images[int(t * 25)]) for t in times_s), audio, crf=crf)
    return file.getvalue()


@pytest.fixture(scope="module")
def studio_clip(grid):
    return decode_clip(grid / OWNER[0])


@pytest.mark.parametrize("name", ["diff2lip/wav2lip-01.mp4", "diff2lip/diff2lip-01.mp4"])
def test_published_lip_sync_is_flagged(shared, name):
    decision = run_pipeline(shared / "deepfakes" / name, CONFIG).decision
    assert (decision.passed, decision.reason) == (False, "synthetic_face")
    assert decision.message.startswith("The face looks computer-generated from ")


def test_check_reports_the_cue_for_a_webcam_clip(shared):
    assert talkproof.check(shared / "corpus/chalearn/anon02/01.mp4").cues["synthetic_face"].passed


def test_small_face_passes(sample):
    assert run_pipeline(sample, CONFIG).cues["synthetic_face"].passed


@pytest.mark.parametrize("name", FILTERS)
def test_filtered_studio_clip_passes(studio_clip, name):
    images, audio = studio_clip
    video = encode_video([FILTERS[name](image) for image in images], audio)
    assert run_pipeline(video, CONFIG).cues["synthetic_face"].passed


@pytest.mark.parametrize("options", [{"fps": 10}, {"fps": 60}, {"crf": 34}], ids=str)
def test_frame_rate_and_bit_rate_do_not_fail_a_studio_clip(studio_clip, options):
    assert run_pipeline(encode_video(*studio_clip, **options), CONFIG).cues["synthetic_face"].passed


def test_burst_count_is_independent_of_the_frame_rate(studio_clip):
    for fps in (25, 60):
        (track,) = preprocess_recording(encode_video(*studio_clip, fps=fps)).tracks
        assert track.bursts.images[:].shape == (6, *BURST_SHAPE)


def test_track_without_bursts_is_inconclusive(grid):
    presentation = preprocess_recording(grid / OWNER[0])
    bursts = FaceCrops(np.zeros(0, int), np.zeros((0, *BURST_SHAPE), np.uint8), np.zeros((0, 0, 2)))
    tracks = [replace(track, bursts=bursts) for track in presentation.tracks]
    output = run_pipeline(replace(presentation, tracks=tracks), CONFIG)
    assert (output.decision.passed, output.cues) == (None, {})


@pytest.mark.parametrize("level", [0, 255])
def test_uniform_burst_has_finite_log_odds(level):
    burst = np.full(BURST_SHAPE, level, np.uint8)
    assert math.isfinite(load_synthetic_face_model().compute_log_odds(burst))
