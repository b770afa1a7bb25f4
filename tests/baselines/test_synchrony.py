"""The baseline synchrony methods: their registration, and their scores on real speech."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from talkproof import check
from talkproof.audio.vad import detect_speech
from talkproof.baselines.synchrony import create_method_specs
from talkproof.pad.sync.methods import METHODS, load_sync_measure
from talkproof.pipeline.preprocessing import preprocess_recording

BASELINES = list(create_method_specs(np.empty(0)))


@pytest.fixture(scope="module")
def clips(grid):
    """The (track, audio) of GRID clips. Adjacent files share most words, so they are skipped."""
    paths = sorted((grid / "s1").iterdir())[::14]
    presentations = (preprocess_recording(path, dense_landmarks=True) for path in paths)
    return [(presentation.tracks[0], presentation.audio) for presentation in presentations]


def compute_score_and_offset(method, track, speech):
    comparison = load_sync_measure(method).compare_streams(track, speech)
    return comparison.score_window(slice(0, len(track.visible))), comparison.estimate_offset_ms()


def score_delayed_clips(method, clips, delay_samples):
    """Return the scores, and the offsets in ms."""
    pairs = ((track, detect_speech(np.roll(audio, delay_samples))) for track, audio in clips)
    return np.array([compute_score_and_offset(method, *pair) for pair in pairs]).T


def test_bundled_thresholds_match_method_specs():
    assert list(METHODS) == ["learned", "coia", "cancor", "coia-zero", "cancor-zero", *BASELINES]


@pytest.mark.parametrize("method", BASELINES)
def test_threshold_source_is_validation_speakers(method):
    assert load_sync_measure(method).threshold_source == "validation speakers"


def test_only_baselines_require_lab_extra():
    code = (
        "import sys; sys.modules.update(scipy=None, sklearn=None, hmmlearn=None)\n"
        "from talkproof.pad.sync.methods import load_sync_measure\n"
        "print(load_sync_measure('coia').threshold); load_sync_measure('hmm')"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.stdout == "0.69\n"
    assert "SetupError: This needs the baselines extra" in process.stderr


@pytest.mark.slow
@pytest.mark.parametrize("method", BASELINES)
def test_bona_fide_audio_scores_above_delayed_audio(clips, method):
    # The delay is 160 ms, because at a whole syllable this speaker's rhythm would match again.
    bona_fide, delayed = (score_delayed_clips(method, clips, delay)[0] for delay in (0, 2560))
    assert stats.wilcoxon(bona_fide, delayed, alternative="greater").pvalue < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("method", ["facesync", "joint-gmm", "hmm"])
def test_trained_method_estimates_offset(clips, method):
    _, offsets_ms = score_delayed_clips(method, clips[:5], 3200)
    assert np.median(offsets_ms) == pytest.approx(200, abs=40)


@pytest.mark.slow
@pytest.mark.parametrize("method", BASELINES)
def test_frozen_video_or_silent_audio_fails_with_finite_score(clips, method):
    track, audio = clips[0]
    speech, rows = detect_speech(audio), np.zeros(len(track.visible), int)
    frozen = replace(track, points=track.points[rows], mouths=track.mouths[rows])
    silent = replace(detect_speech(0 * audio), active=speech.active)
    for pair in ((frozen, speech), (track, silent)):
        score, offset_ms = compute_score_and_offset(method, *pair)
        assert score < load_sync_measure(method).threshold
        assert np.isfinite([score, offset_ms]).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", BASELINES)
def test_shortest_track_has_finite_deterministic_score(clips, method):
    track, audio = clips[0]
    rows = {name: getattr(track, name)[28:46] for name in ("visible", "points", "mouths")}
    short_track, speech = replace(track, start=28, **rows), detect_speech(audio)
    result = compute_score_and_offset(method, short_track, speech)
    assert np.isfinite(result).all()
    assert compute_score_and_offset(method, short_track, speech) == result


def test_check_uses_named_method(grid):
    result = check(grid / "s1" / "bbaf2n.mp4", method="facesync")
    assert (result.method, result.verdict) == ("facesync", "live")
    assert result.threshold == load_sync_measure("facesync").threshold
    assert result.cues["sync"].threshold_source == "validation speakers"
