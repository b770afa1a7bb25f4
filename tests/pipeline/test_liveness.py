import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import talkproof
from talkproof.attacks.audio import delay_audio, dub_speech
from talkproof.audio.vad import detect_speech
from talkproof.config import get_runtime_settings
from talkproof.media.recording import decode_audio
from talkproof.pad.sync.learned import load_learned_measure
from talkproof.pipeline.liveness import evaluate_liveness
from talkproof.pipeline.preprocessing import preprocess_recording
from talkproof.pipeline.scoring import PipelineConfig
from tests.helpers import (
    concatenate_clips,
    decode_clip,
    encode_clip,
)


@pytest.fixture(scope="module")
def presentation(sample):
    return preprocess_recording(sample)


def check_with_audio(presentation, audio):
    audio = np.pad(audio, (0, max(0, len(presentation.audio) - len(audio))))
    return evaluate_liveness(
        presentation.replace_audio(audio.astype(np.float32)), PipelineConfig()
    ).result


def test_path_bytes_and_file_give_equal_results_on_any_thread(sample):
    with sample.open("rb") as file, ThreadPoolExecutor(3) as threads:
        results = list(threads.map(talkproof.check, [str(sample), sample.read_bytes(), file]))
        assert not file.closed
    assert [result.path for result in results] == [str(sample), None, str(sample)]
    assert all(result.passed and result.cues == results[0].cues for result in results)


def test_speaking_face_is_identified(presentation):
    result = check_with_audio(presentation, presentation.audio)
    assert (result.speaker.number, result.speaker.faces_in_view) == (2, 2)
    assert "face 2 of 2" in result.message


def test_result_has_no_truth_value_and_is_json_serializable():
    result = talkproof.check(b"")
    with pytest.raises(TypeError, match="passed"):
        bool(result)
    decoded = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (decoded["score"], decoded["cues"], decoded["reason"]) == (None, {}, "unreadable")


def test_invalid_arguments_raise():
    with pytest.raises(talkproof.SetupError, match="coia"):
        talkproof.check(b"", method="best")
    with pytest.raises(TypeError):
        talkproof.check(7)


@pytest.mark.parametrize("offset_ms", [-990, -450, -150, -30, 10, 170, 330, 990])
def test_offset_has_subframe_precision(presentation, offset_ms):
    baseline_ms = check_with_audio(presentation, presentation.audio).offset_ms
    result = check_with_audio(
        presentation, delay_audio(presentation.audio, (offset_ms - baseline_ms) / 1000)
    )
    assert result.offset_ms == pytest.approx(offset_ms, abs=15)
    assert result.reason == (None if abs(offset_ms) < 200 else "out_of_sync")
    assert result.speaker.number == 2


def test_steady_noise_and_hum_are_not_speech(presentation):
    count = len(presentation.audio)
    for audio in (np.random.default_rng(0).normal(0, 0.1, count), np.sin(np.arange(count) / 5)):
        assert check_with_audio(presentation, audio).reason == "no_speech"


def test_faint_background_audio_is_not_speech(presentation):
    faint = np.r_[np.zeros(16_000), presentation.audio[::-1][:48_000] / 60, np.zeros(32_000)]
    assert not detect_speech(np.r_[faint, presentation.audio].astype("f4")).active[:150].any()


def test_silent_listener_is_not_the_speaker(presentation):
    listener = [track for track in presentation.tracks if track.box[0] < 100]
    (speaker,) = [track for track in presentation.tracks if track.box[0] > 150]
    frozen = replace(speaker, mouths=speaker.mouths[:1].repeat(len(speaker.mouths), axis=0))
    for tracks in (listener, [frozen]):
        result = evaluate_liveness(replace(presentation, tracks=tracks), PipelineConfig()).result
        assert result.score <= 0 and result.reason != "out_of_sync"


def test_one_word_is_too_short(presentation):
    audio = np.zeros_like(presentation.audio)
    audio[32_000:38_000] = presentation.audio[32_000:38_000]
    assert check_with_audio(presentation, audio).reason == "too_short"


def test_speech_without_a_face_is_inconclusive(presentation):
    result = check_with_audio(presentation, np.tile(presentation.audio, 2))
    assert (result.verdict, result.reason) == ("inconclusive", "no_face")


@pytest.fixture(scope="module")
def long_clip(grid):
    return [decode_clip(clip) for clip in sorted((grid / "s4").glob("*.mp4"))[:8]]


def test_long_clip_with_cuts_is_live(long_clip):
    result = talkproof.check(encode_clip(*concatenate_clips(long_clip)))
    assert result.passed and not result.stretches


def test_dubbed_segment_is_located(grid, long_clip):
    clips = list(long_clip)
    for index, donor in ((4, "s29/bgiq6n.webm"), (5, "s29/brax4p.webm")):
        images, audio = clips[index]
        clips[index] = (
            images,
            dub_speech(detect_speech(decode_audio(grid / donor)), detect_speech(audio)),
        )
    result = talkproof.check(encode_clip(*concatenate_clips(clips)))
    assert result.reason == "mismatch"
    first, last = result.stretches[0], result.stretches[-1]
    assert 10.5 < first.start_s < 14 and 16 < last.end_s < 19.5
    assert f"{first.start_s:.1f}" in result.message


def test_chunked_comparison_matches_unchunked(presentation, monkeypatch):
    track, speech = (
        max(presentation.tracks, key=lambda t: t.box[0]),
        detect_speech(presentation.audio),
    )
    unchunked = load_learned_measure().compare_streams(track, speech).agreement.log_ratios
    monkeypatch.setattr("talkproof.pad.sync.learned._COMPARISON_CHUNK_FRAMES", 70)
    clips = load_learned_measure().compare_streams(track, speech).agreement.log_ratios
    assert np.corrcoef(unchunked.ravel(), clips.ravel())[0, 1] > 0.97


def test_single_thread_gives_the_same_result(sample, monkeypatch):
    expected = talkproof.check(sample)
    monkeypatch.setenv("TALKPROOF_THREADS", "1")
    get_runtime_settings.cache_clear()
    assert talkproof.check(sample) == expected
    monkeypatch.setenv("TALKPROOF_THREADS", "many")
    get_runtime_settings.cache_clear()
    with pytest.raises(talkproof.SetupError, match="TALKPROOF_THREADS"):
        talkproof.check(sample)
