"""Compare the appearance model's lip points with the face mesh's, on the test speakers."""

import numpy as np

from benchmarks.common import parse_manifest_path, print_table
from talkproof.baselines.lip_tracker import load_fitter
from talkproof.evaluation.manifest import Clip, read_manifest, select_split
from training.corpus import is_wild
from training.lab_appearance import annotate_clip, compute_height_correlation, compute_point_error


def is_studio(clip: Clip) -> bool:
    return not is_wild(clip) or clip.speaker.startswith("crema")


def evaluate_clips(clips: list[Clip]) -> list[object]:
    """Return the table cells for `clips`: three counts, and three means over the clips."""
    fitter, scores, frame_count = load_fitter(), [], 0
    mean_shape = fitter.model.synthesize_shapes(fitter.initialize_parameters(1))
    for crops, mesh in (annotate_clip(clip.path) for clip in clips):
        shapes, _ = fitter.fit_shapes(crops)
        errors = compute_point_error(shapes, mesh), compute_point_error(mean_shape, mesh)
        scores.append([*errors, compute_height_correlation(shapes, mesh)])
        frame_count += len(crops)
    error, baseline_error, correlation = np.mean(scores, axis=0)
    counts = len({clip.speaker for clip in clips}), len(clips), frame_count
    return [*counts, f"{error:.1%}", f"{baseline_error:.1%}", f"{correlation:.2f}"]


def main() -> None:
    clips = select_split(read_manifest(parse_manifest_path()), "test")
    rows = [
        ["Studio", *evaluate_clips([clip for clip in clips if is_studio(clip)])],
        ["Wild", *evaluate_clips([clip for clip in clips if not is_studio(clip)])],
    ]
    metrics = ["Point error, in mouth widths", "Unmoved mean shape", "Lip height correlation"]
    print_table(["Recordings", "Speakers", "Clips", "Frames", *metrics], rows)


if __name__ == "__main__":
    main()
