"""The face recognition methods of Abboud et al., 2.2, as matchers trained on world speakers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from talkproof.baselines import face_classifiers as classifiers
from talkproof.baselines import face_spaces as spaces
from talkproof.baselines.face_classifiers import Classifier, NearestMean, resample_rows
from talkproof.baselines.face_spaces import FaceDataset, FaceSpace, fit_eigenspace, fit_fisherspace
from talkproof.exceptions import SetupError
from talkproof.identity.matcher import Matcher, Sample
from talkproof.types import FloatArray, ImageArray

WorldSamples = Mapping[str, Sequence[Sample]]
"""The samples of each world speaker. No world speaker may be a client."""

_MAX_SPEAKERS, _MAX_CLIPS, _MAX_PORTRAITS = 100, 5, 8
_FOLD_COUNT, _MAX_HELD_OUT_SPEAKERS = 3, 10
_THRESHOLD_Z_SCORE = 2.33  # a false match rate of 1%, if impostor scores are normal
_MIN_SCORE_STD = 0.01


@dataclass(frozen=True)
class _FaceMethod:
    fit_space: Callable[[FaceDataset], FaceSpace]
    whiten: bool
    create_classifier: Callable[[FaceDataset], Classifier] = lambda _: NearestMean()

    def fit(self, dataset: FaceDataset) -> tuple[FaceSpace, Classifier]:
        space = self.fit_space(dataset).whiten_axes() if self.whiten else self.fit_space(dataset)
        return space, self.create_classifier(space.project_dataset(dataset))

    def compute_impostor_scores(self, dataset: FaceDataset) -> FloatArray:
        """Return non-target scores, cross-validated if there are two speakers per fold."""
        scores, fold_count = [], _FOLD_COUNT if len(dataset) >= 2 * _FOLD_COUNT else 1
        for fold in range(fold_count):
            held_out = range(fold, len(dataset), fold_count)[:_MAX_HELD_OUT_SPEAKERS]
            training_set = [clips for index, clips in enumerate(dataset) if index not in held_out]
            space, classifier = self.fit(training_set or dataset)
            speakers = space.project_dataset([dataset[index] for index in held_out])
            templates = np.array([classifier.create_template(clips) for clips in speakers])
            for index, clips in enumerate(speakers):
                scores.append(np.delete(classifier.compute_scores(templates, clips[0]), index))
        return np.concatenate(scores)


@dataclass(frozen=True)
class _FaceMatcher:
    name: str
    threshold: float
    spread: float
    space: FaceSpace
    classifier: Classifier

    def describe(self, sample: Sample) -> FloatArray:
        return self.space.project_rows(_extract_features(sample.portraits, len(sample.portraits)))

    def enroll(self, descriptions: Sequence[FloatArray]) -> FloatArray:
        return self.classifier.create_template(descriptions).astype(np.float32)

    def compare(self, templates: FloatArray, description: FloatArray) -> FloatArray:
        return self.classifier.compute_scores(templates, description)


def _extract_features(portraits: ImageArray, max_count: int) -> FloatArray:
    selected = resample_rows(portraits, min(len(portraits), max_count))
    return np.array([spaces.extract_intensities(portrait) for portrait in selected])


def _create_dataset(world: WorldSamples) -> FaceDataset:
    """Sort the speakers by name, and subsample evenly if there are more than _MAX_SPEAKERS."""
    portraits = ([s.portraits for s in world[name] if len(s.portraits)] for name in sorted(world))
    speakers = [clips[:_MAX_CLIPS] for clips in portraits if clips]
    if len(speakers) < 2:
        raise SetupError(
            "The paper's face methods require at least two world speakers with a visible face, "
            f"and there are {len(speakers)}. Add speakers to the manifest's train split."
        )
    indices = resample_rows(np.arange(len(speakers)), min(len(speakers), _MAX_SPEAKERS))
    return [[_extract_features(clip, _MAX_PORTRAITS) for clip in speakers[i]] for i in indices]


def _train_matcher(name: str, method: _FaceMethod, world: WorldSamples) -> Matcher:
    impostor_scores = method.compute_impostor_scores(dataset := _create_dataset(world))
    score_std = max(float(impostor_scores.std()), _MIN_SCORE_STD)
    threshold = float(impostor_scores.mean()) + _THRESHOLD_Z_SCORE * score_std
    return _FaceMatcher(name, threshold, score_std, *method.fit(dataset))


_METHODS = {
    "eigenfaces-euclidean": _FaceMethod(fit_eigenspace, whiten=False),
    "eigenfaces-mahalanobis": _FaceMethod(fit_eigenspace, whiten=True),
    "fisherfaces-euclidean": _FaceMethod(fit_fisherspace, whiten=False),
    "fisherfaces-mahalanobis": _FaceMethod(fit_fisherspace, whiten=True),
    "feature-line": _FaceMethod(fit_eigenspace, True, lambda _: classifiers.NearestFeatureLine()),
    "svm": _FaceMethod(fit_eigenspace, True, classifiers.Svm),
    "mlp": _FaceMethod(fit_eigenspace, True, classifiers.Mlp),
    "gmm-svm": _FaceMethod(fit_eigenspace, True, classifiers.GmmSvm),
}
FACE_METHODS = {name: partial(_train_matcher, name, method) for name, method in _METHODS.items()}
"""By method name, a function that trains a Matcher on WorldSamples, or raises SetupError."""
