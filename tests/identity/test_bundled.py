"""The bundled matchers, and the templates that earlier releases stored."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from talkproof import Matchers, Sample, SetupError, Verifier
from talkproof.identity.registry import MatcherConfig
from talkproof.identity.score_normalization import append_cohort_statistics, compute_s_norm
from talkproof.identity.scoring import extract_probe
from talkproof.media.recording import decode_audio
from talkproof.pipeline.scoring import PipelineConfig, run_pipeline
from talkproof.storage.encryption import Key

RELEASED_NAMES = {"face": "builtin-face-d66a3839", "voice": "builtin-voice-c14a1470"}
CURRENT_NAMES = {"face": "builtin-face-2f2c4ec3", "voice": "builtin-voice-22758df9"}
BUILTIN = MatcherConfig(Matchers.from_choice("builtin"))


@pytest.fixture
def released_verifier(tmp_path, monkeypatch):
    script = Path(__file__).with_name("store_builtin_v1.sql").read_text("utf-8")
    with closing(sqlite3.connect(tmp_path / "talkproof.db")) as connection:
        connection.executescript(script)
    monkeypatch.setenv("TALKPROOF_KEY", Key(bytes(range(32))).to_base64())
    with Verifier(tmp_path, matchers="builtin") as verifier:
        yield verifier


def read_voice_sample(*paths):
    """Return the middle of each GRID clip, which is mostly speech."""
    return Sample(None, None, np.concatenate([decode_audio(p)[8_000:36_000] for p in paths]))


def test_current_names_are_stable():
    assert {m: BUILTIN.get_matcher(m).name for m in CURRENT_NAMES} == CURRENT_NAMES
    gmm_ubm = MatcherConfig(Matchers.from_choice("gmm-ubm")).get_matcher("voice")
    assert gmm_ubm.name == "builtin-voice-a20b7c1e"
    assert BUILTIN.get_template_matcher("voice", gmm_ubm.name) is gmm_ubm


def test_bundled_name_of_another_modality_is_unavailable():
    with pytest.raises(SetupError, match="not available"):
        BUILTIN.get_template_matcher("face", RELEASED_NAMES["voice"])


@pytest.mark.parametrize(
    ("modality", "threshold", "expected"), [("face", 10.81, -0.19995), ("voice", 3.95, -0.30857)]
)
def test_released_templates_keep_their_scores(released_verifier, modality, threshold, expected):
    rng = np.random.default_rng(0)
    sample = Sample(
        rng.integers(0, 256, (3, 112, 112, 3), np.uint8),
        rng.uniform(10, 100, (3, 478, 2)),
        rng.uniform(-0.5, 0.5, 32_000).astype("f4"),
    )
    template = released_verifier.store.people.get_templates("ada")[modality]
    matcher = BUILTIN.get_template_matcher(modality, template.model)
    assert (matcher.name, matcher.threshold) == (RELEASED_NAMES[modality], threshold)
    scores = matcher.compare(template.values[None], matcher.describe(sample))
    assert scores == pytest.approx([expected], abs=1e-3)


def test_released_enrollment_verifies_and_a_new_one_uses_current_models(released_verifier, sample):
    assert released_verifier.verify("ada", sample, no_prompt=True).accepted
    assert released_verifier.identify(sample).person == "ada"
    assert released_verifier.enroll("ada", [sample], replace=True).passed
    assert released_verifier.store.people.list_people()[0].models == CURRENT_NAMES


def test_adaptive_s_norm_uses_the_nearest_cohort_scores():
    cohort, vector = np.array([[-9.0], [1.0], [3.0]]), np.ones(1)
    template = append_cohort_statistics(vector, cohort, nearest_count=2)
    assert template == pytest.approx([1, 2, 1])
    assert compute_s_norm(template[None], vector, cohort, nearest_count=2) == pytest.approx([-1])


def test_voice_embedding_is_independent_of_gain(sample):
    matcher, audio = BUILTIN.get_matcher("voice"), decode_audio(sample)[:48_000]
    loud, quiet = (matcher.describe(Sample(None, None, audio * gain)) for gain in (1, 0.02))
    assert matcher.enroll([quiet]) == pytest.approx(matcher.enroll([loud]), abs=1e-3)


@pytest.mark.parametrize("length", [640, 16_000])
def test_silence_has_a_finite_score_below_the_voice_threshold(sample, length):
    matcher = BUILTIN.get_matcher("voice")
    samples = run_pipeline(sample, PipelineConfig(for_identity=True)).presentation.get_samples()
    template = matcher.enroll([extract_probe("voice", matcher, samples).features])
    silence = matcher.describe(Sample(None, None, np.zeros(length, "f4")))
    assert -100 < matcher.compare(template[None], silence)[0] < matcher.threshold


@pytest.mark.parametrize(("last_speaker", "is_match"), [("s4", True), ("s1", False)])
def test_voice_of_another_speaker_in_the_last_segment_fails(grid, last_speaker, is_match):
    matcher, clips = BUILTIN.get_matcher("voice"), sorted((grid / "s4").iterdir())
    template = matcher.enroll([matcher.describe(read_voice_sample(*clips[:4]))])
    last_clip = max((grid / last_speaker).iterdir())
    probe = extract_probe("voice", matcher, [read_voice_sample(*clips[4:7], last_clip)])
    assert matcher.compare(template[None], probe.features)[0] > matcher.threshold
    assert (probe.compute_scores(template[None])[0] >= matcher.threshold) == is_match
