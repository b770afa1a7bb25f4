import csv

import numpy as np
import pytest

from talkproof.attacks.audio import delay_audio
from talkproof.audio.vad import detect_speech
from talkproof.challenge.phrase_verification import Prompt
from talkproof.pad.word_sync import score_words
from talkproof.pipeline.scoring import PipelineConfig, run_pipeline
from tests.helpers import GRID, OWNER, decode_clip, encode_clip, get_sentence

WORD_FRAMES = 10
WORD_ROWS = [(WORD_FRAMES * index, WORD_FRAMES * (index + 1)) for index in range(8)]
FOURTH_WORD = slice(*WORD_ROWS[3])


@pytest.fixture
def mouths():
    """A dark opening whose height oscillates."""
    images = np.full((WORD_ROWS[-1][1], 64, 64), 150, np.uint8)
    for index, image in enumerate(images):
        image[28 : 34 + round(5 * np.sin(index)), 22:42] = 30
    return images


@pytest.fixture
def log_ratios(mouths):
    return np.full(len(mouths), 3.0)


def test_matching_words_pass(log_ratios, mouths):
    assert score_words(log_ratios, mouths, WORD_ROWS) == 1


def test_one_contradicting_word_fails(log_ratios, mouths):
    log_ratios[FOURTH_WORD] = -4
    assert score_words(log_ratios, mouths, WORD_ROWS) < 0


def test_disagreement_counts_less_in_a_poor_recording(log_ratios, mouths):
    log_ratios[FOURTH_WORD] = -3
    assert score_words(log_ratios, mouths, WORD_ROWS) < 0
    assert score_words(log_ratios.clip(max=1.5), mouths, WORD_ROWS) > 0


def test_brief_disagreement_passes(log_ratios, mouths):
    log_ratios[32:35] = -5
    assert score_words(log_ratios, mouths, WORD_ROWS) > 0


@pytest.mark.parametrize("noise_std", [0, 3])
def test_one_frozen_word_fails_despite_matching(log_ratios, mouths, noise_std):
    noise = np.random.default_rng(0).normal(0, noise_std, mouths[FOURTH_WORD].shape)
    mouths[FOURTH_WORD], log_ratios[FOURTH_WORD] = mouths[FOURTH_WORD.start] + noise, 1
    assert score_words(log_ratios, mouths, WORD_ROWS) < 0


def test_entirely_frozen_video_fails(log_ratios, mouths):
    mouths[:] = mouths[0]
    assert score_words(log_ratios, mouths, WORD_ROWS) < 0


def test_word_without_frames_is_scored(log_ratios, mouths):
    assert score_words(log_ratios, mouths, [(0, 0), *WORD_ROWS]) == 1


@pytest.mark.slow
def test_cue_applies_only_to_a_recognized_prompt(grid):
    config, clip = PipelineConfig(for_identity=True), grid / OWNER[-1]
    assert (
        run_pipeline(clip, config, Prompt(get_sentence(OWNER[-1]), GRID)).cues["word_sync"].passed
    )
    output = run_pipeline(clip, config, Prompt("bin blue by f two soon", GRID))
    assert "word_sync" not in output.cues
    assert (output.decision.passed, output.decision.reason) == (False, "wrong_prompt")


@pytest.mark.slow
def test_late_audio_may_outlast_the_video(grid):
    images, audio = decode_clip(grid / OWNER[-1])
    last_index = np.flatnonzero(detect_speech(audio).active)[-1]
    video = encode_clip(images[: last_index + 2], delay_audio(audio, 0.4))
    config = PipelineConfig(for_identity=True, offset_range=(-200, 450))
    assert run_pipeline(video, config, Prompt(get_sentence(OWNER[-1]), GRID)).decision.passed


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["frozen-first-half", "frozen-middle", "frozen-last-half", "own-voice-over-similar-sentence"],
)
def test_edited_replay_fails(shared, name):
    with (shared / "logins" / "cases.csv").open() as file:
        (text,) = [row["prompt"] for row in csv.DictReader(file) if row["file"] == f"{name}.mp4"]
    clip = shared / "logins" / f"{name}.mp4"
    cues = run_pipeline(clip, PipelineConfig(for_identity=True), Prompt(text, GRID)).cues
    assert not (cues["sync"].passed and cues["word_sync"].passed)
