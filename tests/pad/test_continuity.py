import cv2
import pytest

from talkproof.attacks.splicing import splice_clips
from talkproof.challenge.phrase_verification import Prompt
from talkproof.pipeline.scoring import PipelineConfig, run_pipeline
from tests.helpers import GRID, OWNER, decode_clip, encode_clip, get_sentence


def score_continuity(video):
    prompt = Prompt(get_sentence(OWNER[0]), GRID)
    return run_pipeline(video, PipelineConfig(for_identity=True), prompt).cues["continuity"]


@pytest.mark.parametrize("gain", [0.7, 1.25])
def test_exposure_step_is_not_a_splice(grid, gain):
    images, audio = decode_clip(grid / OWNER[0])
    images[35:] = [cv2.convertScaleAbs(image, alpha=gain) for image in images[35:]]
    assert score_continuity(encode_clip(images, audio)).passed


@pytest.mark.parametrize("fade_frames", [0, 3])
def test_cut_or_cross_fade_is_a_splice(grid, fade_frames):
    spans_s = [(0.6, 1.2), (1.2, 1.6), (1.6, 2.2)]
    segments = [(grid / name, *span_s) for name, span_s in zip(OWNER[::3], spans_s, strict=True)]
    assert not score_continuity(splice_clips(segments, fade_frames)).passed
