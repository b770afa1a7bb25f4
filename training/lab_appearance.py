"""Bootstrap the active appearance model of the lips, from crops annotated by the face mesh."""

from pathlib import Path

import numpy as np

from talkproof.baselines.appearance import LEFT, RIGHT, AamFitter, ComplexArray
from talkproof.baselines.appearance_training import bootstrap_fitter, train_fitter
from talkproof.baselines.lip_tracker import compute_contour_geometry, get_mesh_lips
from talkproof.evaluation.manifest import group_by_speaker
from talkproof.pipeline.preprocessing import preprocess_recording
from talkproof.types import FloatArray, ImageArray
from training.corpus import FOLD_COUNT, Corpus, create_rng, require_longest_track

_CLIPS_PER_SPEAKER, _CROPS_PER_SPEAKER, _ANNOTATIONS_PER_SPEAKER = 3, 32, 8
AnnotatedCrops = tuple[ImageArray, ComplexArray]


def train_appearance_model(corpus: Corpus, output_directory: Path) -> None:
    speakers = corpus.get_or_compute("appearance", lambda: _sample_crops(corpus))
    fitter = _train_bootstrapped_fitter(list(speakers.values()), _ANNOTATIONS_PER_SPEAKER)
    (output_directory / "appearance.npz").write_bytes(fitter.to_bytes())
    print(_format_report(speakers, corpus.assign_folds()))


def annotate_clip(path: Path) -> AnnotatedCrops:
    """Return the mouth crops in which the face is visible, and the mesh's lip points in them."""
    track = require_longest_track(preprocess_recording(path, dense_landmarks=True), path)
    rows = np.flatnonzero(track.visible)
    return track.mouths[rows], get_mesh_lips(track)[rows]


def compute_point_error(shapes: ComplexArray, mesh_shapes: ComplexArray) -> float:
    """Return the mean distance from the mesh's points, in mouth widths."""
    mouth_widths = np.abs(mesh_shapes[:, [RIGHT]] - mesh_shapes[:, [LEFT]])
    return float((np.abs(shapes - mesh_shapes) / mouth_widths).mean())


def compute_height_correlation(shapes: ComplexArray, mesh_shapes: ComplexArray) -> float:
    heights = (compute_contour_geometry(lips)[:, 1] for lips in (shapes, mesh_shapes))
    return float(np.corrcoef(*heights)[0, 1])


def _sample_crops(corpus: Corpus) -> dict[str, AnnotatedCrops]:
    """Return the same number of crops for each speaker, in random order."""
    speakers = {}
    for speaker, clips in sorted(group_by_speaker(corpus.read_clips()).items()):
        annotated = [annotate_clip(clip.path) for clip in clips[:_CLIPS_PER_SPEAKER]]
        crops, shapes = map(np.concatenate, zip(*annotated, strict=True))
        rows = create_rng("appearance", speaker).permutation(len(crops))[:_CROPS_PER_SPEAKER]
        speakers[speaker] = crops[rows], shapes[rows]
    return speakers


def _select_rows(speakers: list[AnnotatedCrops], start: int, count: int) -> AnnotatedCrops:
    rows = slice(start, start + count)
    crops, shapes = (np.concatenate([speaker[i][rows] for speaker in speakers]) for i in (0, 1))
    return crops, shapes


def _train_bootstrapped_fitter(speakers: list[AnnotatedCrops], annotation_count: int) -> AamFitter:
    """As in the paper, each unannotated batch is as large as the annotated set."""
    starts = range(annotation_count, _CROPS_PER_SPEAKER, annotation_count)
    batches = (_select_rows(speakers, start, annotation_count)[0] for start in starts)
    return bootstrap_fitter(*_select_rows(speakers, 0, annotation_count), batches)


def _cross_validate(
    speakers: dict[str, AnnotatedCrops], folds: dict[str, int], annotation_count: int
) -> FloatArray:
    """Return the mean (error, correlation) over speakers, without and with bootstrapping."""
    scores = []
    for fold in range(FOLD_COUNT):
        training_set = [crops for name, crops in speakers.items() if folds[name] != fold]
        initial_fitter = train_fitter(*_select_rows(training_set, 0, annotation_count))
        fitters = initial_fitter, _train_bootstrapped_fitter(training_set, annotation_count)
        for crops, mesh in (speakers[name] for name in speakers if folds[name] == fold):
            fits = [fitter.fit_shapes(crops)[0] for fitter in fitters]
            scores.append(
                [(compute_point_error(f, mesh), compute_height_correlation(f, mesh)) for f in fits]
            )
    return np.asarray(np.mean(scores, axis=0))


def _format_report(speakers: dict[str, AnnotatedCrops], folds: dict[str, int]) -> str:
    lines = [
        f"Point error (height correlation) on held-out speakers, {_CROPS_PER_SPEAKER} crops each:"
    ]
    for count in (1, 2, 4, _ANNOTATIONS_PER_SPEAKER, _CROPS_PER_SPEAKER):
        scores = _cross_validate(speakers, folds, count)
        initial, final = (f"{error:.2%} ({correlation:.2f})" for error, correlation in scores)
        lines.append(f"{count:2} annotated by the mesh: alone {initial}, bootstrapped {final}")
    return "\n".join(lines)
