"""Tabulate the synchrony trials' error rates, from which the values in sync.json are chosen."""

from pathlib import Path

import numpy as np

from talkproof.evaluation.metrics import compute_eer
from talkproof.models.runtime import OnnxModel
from talkproof.pad.sync.agreement import Agreement
from talkproof.pad.sync.calibration import Calibration
from talkproof.pad.sync.learned import WINDOW_SIZES, LearnedComparison, SyncEncoders
from talkproof.pad.sync.measure import DEFAULT_OFFSET_RANGE, OffsetRange
from talkproof.pad.sync.scorer import raise_out_of_sync_score
from talkproof.pad.windows import SlidingWindows
from training.corpus import Corpus
from training.sync_onnx import MODEL_FILES
from training.sync_validation import (
    GENUINE,
    OTHER_SENTENCE,
    OTHER_TAKE,
    SAME_WORDS,
    Trial,
    generate_trials,
    load_excerpts,
)

_DUB_KINDS = (OTHER_SENTENCE, SAME_WORDS, OTHER_TAKE)
_OFFSET_RANGES = (DEFAULT_OFFSET_RANGE, (-200, 450))


def evaluate_models(corpus: Corpus, directory: Path) -> str:
    """Return a table for each offset range, for MODEL_FILES and sync.json in `directory`."""
    encoders = SyncEncoders(*(OnnxModel((directory / name).read_bytes()) for name in MODEL_FILES))
    calibration = Calibration.from_json((directory / "sync.json").read_bytes())
    trials = list(generate_trials(load_excerpts(corpus), encoders))
    return "\n\n".join(
        f"Offsets of {offsets} ms:\n{format_report(trials, calibration, offsets)}"
        for offsets in _OFFSET_RANGES
    )


def score_trial(trial: Trial, calibration: Calibration, offset_range: OffsetRange) -> float:
    agreement = Agreement.from_log_ratios(trial.log_ratios, trial.is_scored, offset_range)
    comparison, frame_count = LearnedComparison(agreement, calibration), len(trial.log_ratios)
    windows = SlidingWindows(WINDOW_SIZES, calibration.window_margin)
    score = windows.compute_scores(comparison.score_window, frame_count, frame_count).score
    if comparison.score_out_of_range() >= calibration.threshold:
        return raise_out_of_sync_score(score, calibration.threshold)
    return score


def format_report(trials: list[Trial], calibration: Calibration, offset_range: OffsetRange) -> str:
    """Return a Markdown table. A dub's cell has the EER and the count accepted."""
    scores: dict[str, dict[str, list[float]]] = {}
    for trial in trials:
        score = score_trial(trial, calibration, offset_range)
        scores.setdefault(trial.condition, {}).setdefault(trial.kind, []).append(score)
    rows = [["Excerpts", "Genuine rejected", "Other sentence", "Same words", "Own other take"]]
    rows.append(["---"] * len(rows[0]))
    for condition, by_kind in sorted(scores.items()):
        genuine = np.array(by_kind[GENUINE])
        rows.append([condition, f"{(genuine < calibration.threshold).sum()}/{len(genuine)}"])
        for dubs in (np.array(by_kind.get(kind, [])) for kind in _DUB_KINDS):
            accepted = f"{(dubs >= calibration.threshold).sum()}/{len(dubs)}"
            rows[-1].append(f"{compute_eer(dubs, genuine):.1%}; {accepted}" if len(dubs) else "")
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
