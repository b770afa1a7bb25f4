"""`talkproof calibrate`"""

from typing import Annotated

import typer

from talkproof.cli.options import JobsOption, ManifestArgument, MatchersOption, UnnamedOption
from talkproof.cli.output import print_note, print_table, track_progress


def calibrate(
    manifest: ManifestArgument,
    fmr: Annotated[
        float, typer.Option(metavar="RATE", help="The target false match rate of each cue.")
    ] = 0.001,
    matchers: MatchersOption = "default",
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="By default `train`, or every clip if none is split."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show, but store nothing.")] = False,
    unnamed: UnnamedOption = None,
    jobs: JobsOption = None,
) -> None:
    """Set the face and voice thresholds for a false-match rate, from your own recordings.

    Exits 3, and changes nothing, if the recordings give too few trials for that rate.
    """
    from talkproof.evaluation.calibration import InsufficientTrialsError, calibrate_thresholds
    from talkproof.evaluation.manifest import WORLD_SPLITS, read_manifest, select_split
    from talkproof.evaluation.protocol import exclude_unnamed

    clips = exclude_unnamed(select_split(read_manifest(manifest), split, WORLD_SPLITS), unnamed)
    try:
        results = calibrate_thresholds(
            clips, fmr, matchers, track_progress, jobs=jobs, dry_run=dry_run
        )
    except InsufficientTrialsError as error:
        print_note(str(error))
        raise typer.Exit(3) from error
    rows = []
    for result in results:
        matches = f"{result.false_match_count}/{len(result.scores.negatives)}"
        non_matches = f"{result.false_non_match_count}/{len(result.scores.positives)}"
        thresholds = result.previous_threshold, result.threshold
        rows.append([result.modality, *thresholds, matches, non_matches])
    print_table(["Cue", "Before", "Threshold", "False matches", "False non-matches"], rows)
    print_note("Nothing was stored." if dry_run else "These thresholds now apply to this store.")
