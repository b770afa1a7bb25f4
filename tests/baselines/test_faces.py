import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import mahalanobis

from talkproof.baselines.face_classifiers import Mlp, compute_line_distances
from talkproof.baselines.face_spaces import fit_eigenspace, fit_fisherspace
from talkproof.baselines.faces import FACE_METHODS
from talkproof.evaluation.manifest import read_manifest, select_split
from talkproof.exceptions import SetupError
from talkproof.identity.matcher import Sample
from talkproof.pipeline.scoring import PipelineConfig, run_pipeline
from tests.helpers import OWNER

pytestmark = pytest.mark.filterwarnings("error")
parametrize_methods = pytest.mark.parametrize("name", FACE_METHODS)
SEEDS = st.integers(0, 999)


def create_sample(portraits):
    return Sample(portraits, np.zeros((len(portraits), 0, 2)), np.zeros(0))


def create_noise_sample(seed, count):
    rng = np.random.default_rng(seed)
    return create_sample(rng.integers(0, 256, (count, 112, 112, 3), np.uint8))


def extract_samples(path):
    output = run_pipeline(path, PipelineConfig(for_identity=True, scorers=()))
    return list(output.presentation.get_samples()) if output.selection else []


@pytest.fixture(scope="module")
def world(grid):
    clips = select_split(read_manifest(grid.parent / "manifest.csv"), "train")
    paths = {clip.speaker: clip.path for clip in clips if clip.speaker.startswith("voxceleb2")}
    return {speaker: extract_samples(path) for speaker, path in paths.items()}


@pytest.fixture(scope="module")
def clients(grid):
    """Two samples of each of two speakers who are not in the world set."""
    paths = [grid / clip for clip in OWNER[:2]], sorted((grid / "s2").iterdir())[:2]
    return [[extract_samples(path)[0] for path in pair] for pair in paths]


@pytest.mark.slow
@parametrize_methods
def test_target_scores_exceed_non_target_scores(name, world, clients):
    matcher = FACE_METHODS[name](world)
    templates = np.array([matcher.enroll([matcher.describe(first)]) for first, _ in clients])
    scores = np.array([matcher.compare(templates, matcher.describe(probe)) for _, probe in clients])
    assert matcher.name == name
    assert scores.diagonal().min() > np.fliplr(scores).diagonal().max() + matcher.spread


@pytest.mark.slow
@parametrize_methods
def test_scores_are_independent_of_world_order_and_gallery(name, world, clients):
    matcher, reordered = (FACE_METHODS[name](w) for w in (world, dict(reversed(world.items()))))
    rows = [matcher.describe(sample) for samples in clients for sample in samples]
    enrollments = [rows[0][:1]], rows[:2], rows * 5
    templates = np.array([matcher.enroll(clips) for clips in enrollments])
    expected = [reordered.compare(reordered.enroll(e)[None], rows[2])[0] for e in enrollments]
    assert matcher.compare(templates, rows[2]) == pytest.approx(expected, abs=1e-5)
    assert (matcher.threshold, matcher.spread) == (reordered.threshold, reordered.spread)
    second_portrait = create_sample(clients[0][0].portraits[1:2])
    assert matcher.describe(second_portrait) == pytest.approx(rows[0][1:2])


@parametrize_methods
@pytest.mark.parametrize(
    "portrait", [create_noise_sample(0, 1), create_sample(np.zeros((1, 112, 112, 3), np.uint8))]
)
def test_minimal_world_gives_finite_scores(name, portrait):
    for other in portrait, create_noise_sample(1, 1):
        matcher = FACE_METHODS[name]({"a": [portrait], "b": [other]})
        rows = matcher.describe(portrait)
        scores = matcher.compare(matcher.enroll([rows])[None], rows)
        assert np.isfinite([*scores, matcher.threshold, matcher.spread]).all()
        assert matcher.spread > 0


@parametrize_methods
def test_fewer_than_two_world_speakers_are_rejected(name):
    world = {"a": [create_noise_sample(0, 2)], "no_clips": [], "empty": [create_noise_sample(0, 0)]}
    with pytest.raises(SetupError, match=r"there are 1\. Add speakers"):
        FACE_METHODS[name](world)


def test_spread_predicts_new_impostor_scores():
    matcher = FACE_METHODS["svm"]({str(n): [create_noise_sample(n, 4)] for n in range(18)})
    clips = [matcher.describe(create_noise_sample(100 + n, 4)) for n in range(24)]
    templates = np.array([matcher.enroll([clip]) for clip in clips[:12]])
    scores = np.array([matcher.compare(templates, clip) for clip in clips[12:]])
    assert matcher.spread == pytest.approx(scores.std(), rel=0.4)
    assert np.mean(scores >= matcher.threshold) < 0.05


@given(SEEDS, st.floats(-3, 3), st.floats(0, 2))
def test_feature_line_extends_beyond_prototypes(seed, position, distance):
    prototypes = np.random.default_rng(seed).normal(size=(4, 6)) * [1, 1, 1, 1, 1, 0]
    point = prototypes[1] + position * (prototypes[3] - prototypes[1]) + distance * np.eye(6)[5]
    assert compute_line_distances(prototypes, point[None]) == pytest.approx([distance], abs=1e-4)


@given(SEEDS)
def test_fisherspace_finds_identity_axis_and_eigenspace_nuisance_axis(seed):
    rng = np.random.default_rng(seed)
    dataset = [[rng.normal([0, person, 0], [5, 0.1, 0.1], (200, 3))] for person in (-1, 1)]
    assert abs(fit_eigenspace(dataset).axes[0, 0]) > 0.95
    assert abs(fit_fisherspace(dataset).axes[1, 0]) > 0.95


@given(SEEDS)
def test_whitened_distance_is_mahalanobis(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(400, 3)) * [3, 2, 1.5] @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    space = fit_eigenspace([[rows[:200]], [rows[200:]]]).whiten_axes()
    first, second = space.project_rows(rows[:2])
    expected = mahalanobis(*rows[:2], np.linalg.inv(np.cov(rows.T)))
    assert np.linalg.norm(first - second) == pytest.approx(expected, rel=0.15)


def test_mlp_template_gives_positive_log_odds_only_to_client():
    rng = np.random.default_rng(0)
    client, *impostors = (rng.normal(center, 0.1, (10, 8)) for center in np.eye(8))
    mlp = Mlp([[rows] for rows in impostors])
    templates = mlp.create_template([client])[None]
    assert mlp.compute_scores(templates, client) > 1
    assert max(mlp.compute_scores(templates, rows) for rows in impostors) < -1
