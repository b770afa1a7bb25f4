"""The default matchers on stand-in models, and the components of the built-in ones."""

import cv2
import numpy as np
import onnx
import pytest
from scipy import stats

from talkproof import Matchers, SetupError, Verifier
from talkproof.attacks.photos import Photo
from talkproof.face.alignment import estimate_alignment, get_five_points
from talkproof.identity.gmm_ubm import DiagonalGmm
from talkproof.identity.matcher import Sample, l2_normalize
from talkproof.identity.registry import MatcherConfig
from talkproof.identity.scoring import extract_probe
from talkproof.media.frame import crop_image
from talkproof.models.catalog import MATCHER_MODELS
from tests.helpers import (
    IMPOSTOR,
    OWNER,
)


def create_stand_in_model(file, signature, body, rows, columns):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 13]> g {signature} {{{body}}}'
    )
    weights = np.random.default_rng(0).standard_normal((rows, columns), "f4")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, file)
    return file


@pytest.fixture
def face_model(tmp_path):
    body = """small = AveragePool <kernel_shape = [8, 8], strides = [8, 8]> (data)
              flat = Flatten(small)
              fc1 = MatMul(flat, weights)"""
    signature = "(float[1, 3, 112, 112] data) => (float[1, 128] fc1)"
    return create_stand_in_model(tmp_path / "face.onnx", signature, body, 3 * 14 * 14, 128)


@pytest.fixture
def voice_model(tmp_path):
    body = """size = Abs(feats)
              mean = ReduceMean <axes = [1], keepdims = 0> (size)
              embs = MatMul(mean, weights)"""
    return create_stand_in_model(
        tmp_path / "voice.onnx", "(float[B, T, 80] feats) => (float[B, 256] embs)", body, 80, 256
    )


def test_face_preprocessing_matches_opencv(sample, face_model):
    photo = Photo.from_clip(sample)
    opencv = cv2.FaceRecognizerSF.create(str(face_model), "")
    box = np.r_[0, 0, 0, 0, get_five_points(photo.points).ravel(), 1].astype("f4")[None]
    aligned = opencv.alignCrop(photo.image[..., ::-1].copy(), box)
    portrait = crop_image(photo.image, estimate_alignment(photo.points), 112, 112)
    assert np.abs(portrait[..., ::-1].astype(int) - aligned).mean() < 0.5
    actual = (
        MatcherConfig(Matchers(face_model))
        .get_matcher("face")
        .describe(Sample(portrait[None], None, None))
    )
    assert actual == pytest.approx(l2_normalize(opencv.feature(aligned)), abs=1e-3)


def test_voice_features_match_kaldi_fbank(voice_model):
    audio = np.random.default_rng(0).uniform(-0.5, 0.5, 16_000).astype("f4")
    matcher = MatcherConfig(Matchers(voice=voice_model)).get_matcher("voice")
    fbank = matcher.describe(Sample(None, None, audio))
    frame = audio[160:560] * 2.0**15
    frame -= frame.mean()
    power = (
        np.abs(np.fft.rfft((frame - 0.97 * np.r_[frame[0], frame[:-1]]) * np.hamming(400), 512))
        ** 2
    )
    bins = np.log1p(np.arange(257) * 31.25 / 700)
    edges = np.linspace(np.log1p(20 / 700), np.log1p(8000 / 700), 82)
    expected = [np.log(power @ np.interp(bins, edges[n : n + 3], [0, 1, 0])) for n in range(80)]
    assert fbank.shape == (98, 80)
    assert fbank[1] == pytest.approx(expected, abs=2e-3)
    assert matcher.compare(matcher.enroll([fbank])[None], fbank + 7) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(("duration_s", "segment_count"), [(4, 1), (7, 2)])
def test_onnx_voice_segments_last_at_least_three_seconds(voice_model, duration_s, segment_count):
    audio = np.random.default_rng(0).uniform(-0.5, 0.5, 16_000 * duration_s).astype("f4")
    matcher = MatcherConfig(Matchers(voice=voice_model)).get_matcher("voice")
    probe = extract_probe("voice", matcher, [Sample(None, None, audio)])
    assert len(probe.segments) == segment_count


def test_configured_onnx_models_enroll_and_verify(sample, face_model, voice_model, monkeypatch):
    monkeypatch.setenv("TALKPROOF_FACE_MODEL", str(face_model))
    monkeypatch.setenv("TALKPROOF_VOICE_MODEL", str(voice_model))
    with Verifier() as verifier:
        assert verifier.enroll("ada", [sample]).passed
        face = verifier.verify("ada", sample, no_prompt=True).cues["face"]
        assert (
            face.score == pytest.approx(1, abs=1e-3) and "not calibrated" in face.threshold_source
        )
    monkeypatch.delenv("TALKPROOF_FACE_MODEL")
    with Verifier() as verifier, pytest.raises(SetupError, match="TALKPROOF_FACE_MODEL"):
        verifier.verify("ada", sample, no_prompt=True)
    with pytest.raises(SetupError, match="not a face model"):
        MatcherConfig(Matchers(voice_model)).get_matcher("face")


@pytest.mark.skipif(
    not all(asset.is_present() for asset in MATCHER_MODELS), reason="needs `talkproof models fetch`"
)
def test_sface_and_wespeaker_separate_owner_from_impostor(grid):
    with Verifier() as verifier:
        verifier.enroll("ada", [grid / clip for clip in OWNER[:-1]])
        owner, impostor = (
            verifier.verify("ada", grid / c, no_prompt=True) for c in (OWNER[-1], IMPOSTOR)
        )
    assert owner.accepted
    assert not impostor.cues["face"].passed and not impostor.cues["voice"].passed


def test_gmm_density_matches_scipy():
    rng = np.random.default_rng(0)
    gmm = DiagonalGmm(np.array([0.3, 0.7]), rng.normal(size=(2, 3)), rng.uniform(0.5, 2, (2, 3)))
    frames = rng.normal(size=(5, 3))
    components = zip(gmm.weights, gmm.means, gmm.variances, strict=True)
    expected = sum(
        w * stats.multivariate_normal(m, np.diag(v)).pdf(frames) for w, m, v in components
    )
    assert np.exp(gmm.compute_log_densities(frames)).sum(axis=1) == pytest.approx(expected)
