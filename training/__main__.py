"""Rebuild the bundled models, and print their error rates on held-out speakers."""

import argparse
import json
import os
from functools import partial
from pathlib import Path

import numpy as np

from training import (
    face_training,
    identity_face,
    identity_voice,
    lab_appearance,
    lab_synchrony,
    motion_data,
    motion_training,
    occlusion,
    sync_onnx,
    sync_report,
    sync_training,
    synthetic_voice,
)
from training.corpus import FOLD_COUNT, Corpus, map_in_parallel

MODELS_DIRECTORY = Path(__file__).parents[1] / "src" / "talkproof" / "models"
_HELD_OUT_FORGERIES = ("smooth", "painted", "puppet")


def train_sync(
    corpus: Corpus, output_directory: Path, initial_directory: Path | None = None
) -> None:
    """Train the ensemble, and print its error rates under the settings in sync.json."""
    models = sync_training.train_ensemble(corpus, initial_directory)
    for name, model in zip(sync_onnx.MODEL_FILES, models, strict=True):
        (output_directory / name).write_bytes(model)
    print(sync_report.evaluate_models(corpus, output_directory))


def train_motion(
    corpus: Corpus, output_directory: Path, initial_directory: Path | None = None
) -> None:
    """Train the motion network on all speakers, with a cross-validated threshold."""
    recipe = motion_training.Recipe.create(initial_directory)
    examples, folds = (
        motion_data.load_examples(corpus, recipe.excerpt_counts),
        corpus.assign_folds(),
    )
    train_model = partial(motion_training.train_model, corpus, recipe)
    *fold_models, final_model = map_in_parallel(train_model, [*range(FOLD_COUNT), None])
    held_out = [[e for e in examples if folds[e.speaker] == fold] for fold in range(FOLD_COUNT)]
    scores = np.concatenate(list(map(motion_training.score_examples, fold_models, held_out)))
    scored_examples = [example for fold_examples in held_out for example in fold_examples]
    threshold = motion_training.compute_threshold(scored_examples, scores)
    (output_directory / "motion.onnx").write_bytes(final_model)
    (output_directory / "motion.json").write_text(json.dumps({"threshold": threshold}) + "\n")
    print(f"threshold {threshold}")
    print(motion_training.format_report(scored_examples, scores, threshold))
    if initial_directory:  # the initial model has seen every kind of forgery
        return
    scores = motion_training.score_examples(train_model(1, _HELD_OUT_FORGERIES), held_out[1])
    print(f"Fold 1, trained without {', '.join(_HELD_OUT_FORGERIES)}:")
    print(motion_training.format_report(held_out[1], scores, threshold))


def train_identity(corpus: Corpus, output_directory: Path) -> None:
    """Fit the built-in face and voice matchers."""
    identity_face.train_face_matcher(corpus, output_directory)
    identity_voice.train_voice_matchers(corpus, output_directory)


def train_baselines(corpus: Corpus, output_directory: Path) -> None:
    """Fit the appearance model first, since one synchrony method tracks the lips with it."""
    lab_appearance.train_appearance_model(corpus, output_directory)
    lab_synchrony.train_sync_baselines(corpus, output_directory)


def main() -> None:
    steps = {
        "sync": train_sync,
        "motion": train_motion,
        "occlusion": occlusion.train_occlusion,
        "synthetic-face": face_training.train_synthetic_face,
        "synthetic-voice": synthetic_voice.calibrate_synthetic_voice,
        "identity": train_identity,
        "lab": train_baselines,
    }
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--only", choices=steps)
    parser.add_argument("--cache", type=Path, default=Path("build/training"))
    parser.add_argument("--initial-models", type=Path, help="fine-tune sync and motion from these")
    arguments = parser.parse_args()
    for name in ("sync", "motion"):
        steps[name] = partial(steps[name], initial_directory=arguments.initial_models)
    os.environ["OMP_NUM_THREADS"] = "1"  # each worker has one core
    for name in [arguments.only] if arguments.only else steps:
        steps[name](Corpus(arguments.manifest, arguments.cache), MODELS_DIRECTORY)


if __name__ == "__main__":
    main()
