"""Reads and writes identity scores in the formats of bob and Kaldi.

A failure to acquire is written as MIN_SCORE, since other tools drop a NaN from their rates.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from sys import intern
from urllib.parse import quote

import numpy as np

from talkproof.evaluation.csv_io import Row, read_csv, write_csv
from talkproof.evaluation.manifest import normalize_text
from talkproof.evaluation.scores import Scores
from talkproof.evaluation.trial_lists import read_trial_entries, read_triples
from talkproof.exceptions import SetupError
from talkproof.results import MIN_SCORE

_BOB_IDS = ["bio_ref_template_id", "probe_template_id", "bio_ref_subject_id", "probe_subject_id"]
_ScoredTrial = tuple[str, str, str, str, bool, float]


def write_scores(directory: Path, group: str, scores: Scores) -> None:
    """Write bob's CSV and Kaldi's scores and trials, for the `group` "dev" or "eval"."""
    directory.mkdir(parents=True, exist_ok=True)
    values = scores.values.clip(MIN_SCORE).tolist()
    columns = scores.models, scores.probes, scores.model_speakers, scores.probe_speakers, values
    write_csv(directory / f"scores-{group}.csv", [*_BOB_IDS, "score"], zip(*columns, strict=True))
    ids = {name: quote(name, errors="replace") for name in {*scores.models, *scores.probes}}
    labels = np.where(scores.is_target, "target", "nontarget")
    for stem, column in (("scores", values), ("trials", labels)):
        with (directory / f"{stem}-{group}.txt").open("w") as file:
            for model, probe, value in zip(scores.models, scores.probes, column, strict=True):
                file.write(f"{ids[model]} {ids[probe]} {value}\n")


def read_scores(file: Path, trial_list: Path | None) -> Scores:
    """Read bob's CSV, or a three-column score file that `trial_list` labels.

    Raises:
        SetupError: A file is malformed, a trial has no score, or a class has no trials.
    """
    if file.suffix.lower() == ".csv":
        trials = list(_read_bob_scores(file))
    elif trial_list:
        trials = list(_read_kaldi_scores(file, trial_list))
    else:
        raise SetupError(f"{file} is not bob's CSV, so it needs a trial list.")
    if len({is_target for *_, is_target, _ in trials}) < 2:
        raise SetupError(f"{file} needs both target and non-target trials.")
    *ids, is_target, values = zip(*trials, strict=True)
    models, probes, claimed, actual = (np.array(column, object) for column in ids)
    return Scores(models, probes, claimed, actual, np.array(is_target), np.array(values))


def _read_bob_scores(file: Path) -> Iterator[_ScoredTrial]:
    spellings: dict[str, str] = {}
    for row in read_csv(file, _BOB_IDS[2:], nullable=["score"]):
        if not row.cells.get("probe_attack_type"):  # an attack is not a zero-effort impostor
            model, probe, claimed, actual = (intern(row.cells.get(name, "")) for name in _BOB_IDS)
            for name in (claimed, actual):
                if (first := spellings.setdefault(normalize_text(name), name)) != name:
                    raise row.create_error(f"{name!r} and {first!r} differ only in case or form.")
            score = _parse_score(row, row.cells["score"])
            yield model, probe, claimed, actual, claimed == actual, score


def _read_kaldi_scores(file: Path, trial_list: Path) -> Iterator[_ScoredTrial]:
    entries = read_trial_entries(trial_list)
    pairs, scores = {(e.model, e.probe) for e in entries}, dict[tuple[str, str], float]()
    for row, (first, second, third) in read_triples(file):
        # The score is the last field for Kaldi, and the first for the VoxCeleb challenges.
        is_kaldi = (first, second) in pairs
        pair, text = ((first, second), third) if is_kaldi else ((second, third), first)
        if pair in pairs and scores.setdefault(pair, score := _parse_score(row, text)) != score:
            raise row.create_error("this trial already has another score. Remove one.")

    # A trial list has no speaker labels, so target trials are merged by union-find.
    parents: dict[str, str] = {}

    def find_root(name: str) -> str:
        while name in parents:
            parents[name] = name = parents.get(parents[name], parents[name])
        return name

    for entry in entries:
        if entry.is_target and find_root(entry.model) != find_root(entry.probe):
            parents[find_root(entry.probe)] = find_root(entry.model)
    for entry in entries:
        if (pair := (entry.model, entry.probe)) not in scores:
            raise entry.row.create_error(f"{file} has no score for this trial. A failure is nan.")
        yield *pair, find_root(entry.model), find_root(entry.probe), entry.is_target, scores[pair]


def _parse_score(row: Row, text: str) -> float:
    try:
        value = float("nan" if text.lower() in ("", "none") else text.replace(",", "."))
    except ValueError as error:
        raise row.create_error(f"{text!r} is not a score.") from error
    if value == math.inf:
        raise row.create_error("a score cannot be infinite. Write a large number.")
    return value if value > MIN_SCORE else -math.inf
