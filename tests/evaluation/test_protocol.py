"""Identity protocols, trial lists and score files."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyannote.metrics.binary_classification import det_curve

from talkproof import SetupError
from talkproof.evaluation.manifest import Clip
from talkproof.evaluation.metrics import compute_eer
from talkproof.evaluation.protocol import create_all_trials, create_protocol, remove_duplicates
from talkproof.evaluation.score_io import read_scores, write_scores
from talkproof.evaluation.scores import Scores, SystemScores, compute_identity_rates
from talkproof.evaluation.trial_lists import read_trial_list
from tests.helpers import run_command


def create_clip(name, split="test"):
    return Clip(Path(name), name.split("/")[0], split, (), name, {})


corpora = st.lists(
    st.tuples(st.integers(0, 11), st.sampled_from(["train", "dev", "test", "test"])), max_size=60
).map(
    lambda rows: [
        create_clip(f"p{speaker}/{n}.mp4", split) for n, (speaker, split) in enumerate(rows)
    ]
)


@given(corpora, st.booleans())
def test_sets_have_disjoint_speakers_and_keep_all_test_clips(clips, needs_world):
    test_clips = [clip for clip in clips if clip.split == "test"]
    world, development, test = create_protocol(
        clips, test_clips, None, None, None, needs_world=needs_world
    )
    set_counts = Counter([*{clip.speaker for clip in world}, *development.speakers, *test.speakers])
    assert set(set_counts.values()) <= {1}
    assert set(test_clips) <= {*world, *development.probes, *test.probes}
    assert development.probes or len({clip.speaker for clip in test_clips}) < 6


@given(corpora)
def test_all_trials_pair_each_probe_with_each_speaker_once(clips):
    trials, counts = create_all_trials(clips), Counter(clip.speaker for clip in clips)
    pairs = [(trials.models[m], trials.probes[p]) for m, p in trials.pairs]
    assert all(probe not in model.clips and 1 <= len(model.clips) <= 5 for model, probe in pairs)
    assert sorted((model.speaker, probe.name) for model, probe in pairs) == sorted(
        (speaker, clip.name)
        for clip in clips
        for speaker in counts
        if speaker != clip.speaker or counts[speaker] > 1
    )
    assert len({model.name for model in trials.models}) == len(trials.models)


CLIPS = [create_clip(name) for name in ("ada/a/1.mp4", "ada/b c/1.mp4", "bo/a/2.mp4")]


@pytest.mark.parametrize(
    "text",
    [
        "1 ada/a/1.wav ada/b%20c/1.wav\n0 ada/a/1.wav bo/a/2.wav\n",
        "\ufeffada-a-1 ada-b%20c-1 target\r\n\r\nada-a-1\tbo-a-2  NonTarget",
        "# a comment\nada\\a\\1.mp4 b%20c/1 target\n./ada/a/1.mp4 2 nontarget\n",
    ],
)
def test_trial_list_formats(tmp_path, text):
    (tmp_path / "list").write_text(text, "utf-8", newline="")
    trials = read_trial_list(tmp_path / "list", CLIPS)
    assert [model.clips for model in trials.models] == [(CLIPS[0],)]
    assert (trials.probes, trials.is_target.tolist()) == (CLIPS[1:], [True, False])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ada 1 target", "line 2: '1' could be"),
        ("ada cy/1.wav nontarget", "line 2: 'cy/1.wav' is not a clip"),
        ("ada ada/a/1.mp4 nontarget", "line 2: .* disagrees"),
        ("bo 2 target", "line 2: 'bo' has no other clip"),
        ("ada ada/b c/1.mp4 target", "line 2: expected three"),
        ("2 bo/a/2.wav target", "line 2: .* compared with itself"),
        ("ada 2 maybe", "line 2: a trial ends in"),
    ],
)
def test_invalid_trial_error_gives_line_number(tmp_path, line, message):
    (tmp_path / "list").write_text(f"ada ada/a/1.mp4 target\n{line}\nada 2 nontarget\n")
    with pytest.raises(SetupError, match=message):
        read_trial_list(tmp_path / "list", CLIPS)


def test_rates_command_agrees_across_score_formats(tmp_path):
    trials = [("a", "a", 3), ("a", "a", 0.5), ("b", "b", "nan"), ("b", "b", 4)]
    trials += [("a", "b", 2.5), ("b", "a", 0), ("a", "c", -1), ("b", "c", 1), ("c", "a", 0)]
    rows = [(f"{m}/e", f"{p}/{n}", m == p, s) for n, (m, p, s) in enumerate(trials)]
    files = {
        "<b>$bob$.csv": ["Probe_Subject_ID;bio_ref_subject_id;score"]
        + [f"{p};{m};{str(s).replace('.', ',')}" for m, p, s in trials],
        "kaldi": [f"{m} {p} {s}" for m, p, _, s in reversed(rows)],
        "vox": [f"{s} {m} {p}" for m, p, _, s in rows],
        "list": [f"{int(is_target)} {m} {p}" for m, p, is_target, _ in rows],
        "dev.csv": ["probe_subject_id,bio_ref_subject_id,score", "x,x,3", "x,y,1"],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    options = ["--trials", "list", *["--dev", "dev.csv"] * 3, "--out", "out"]
    assert run_command("rates", *list(files)[:3], *options, cwd=tmp_path).returncode == 0
    for rates in json.loads((tmp_path / "out" / "summary.json").read_text())["identity"]:
        assert (rates["threshold"], rates["fmr"]["count"], rates["fnmr"]["count"]) == (2, 1, 2)
        assert (rates["hter"], rates["min_dcf"], rates["not_acquired"]) == (0.35, 0.5, 1)
    assert "<b>" not in (tmp_path / "out" / "report.html").read_text()

    (tmp_path / "kaldi").write_text("\n".join(files["kaldi"][1:]))
    with pytest.raises(SetupError, match=r"line 9: .* no score for this trial"):
        read_scores(tmp_path / "kaldi", tmp_path / "list")


def test_eer_with_failures_matches_pyannote(tmp_path):
    rng, number = np.random.default_rng(0), np.arange(6000)
    claimed, actual = (
        np.array([f"p{n}" for n in indices], object) for indices in (number % 4, number // 1500)
    )
    values = np.where(number % 49 == 0, -np.inf, rng.normal(3 * (claimed == actual)))
    scores = Scores(claimed, actual, claimed, actual, claimed == actual, values)
    write_scores(tmp_path, "eval", scores)
    table = pandas.read_csv(tmp_path / "scores-eval.csv")
    *_, expected_eer = det_curve(table.bio_ref_subject_id == table.probe_subject_id, table.score)
    rates = compute_identity_rates(SystemScores("synthetic", scores, None))
    assert rates.eer.value == pytest.approx(expected_eer, abs=5e-4) and rates.not_acquired == 123
    assert rates.eer.value > compute_eer(
        *(s[s > -np.inf] for s in (scores.negatives, scores.positives))
    )


def test_remove_duplicates_keeps_first_copy(tmp_path):
    for name, contents in {"a": b"one", "b": b"two", "a copy": b"one", "c": b"", "d": b""}.items():
        (tmp_path / name).write_bytes(contents)
    clips = [create_clip(str(file)) for file in sorted(tmp_path.iterdir())]
    assert [clip.path.name for clip in remove_duplicates(clips)] == ["a", "b", "c", "d"]


def test_speakers_are_inferred_from_target_trials(tmp_path):
    pairs = {"a-1 a-2": 1, "a-3 a-4": 1, "a-4 a-2": 1, "b-1 b-2": 1, "a-1 b-2": 0, "b-1 a-3": 0}
    (tmp_path / "list").write_text("".join(f"{label} {pair}\n" for pair, label in pairs.items()))
    (tmp_path / "scores").write_text("".join(f"{pair} 0.5\n" for pair in pairs))
    scores = read_scores(tmp_path / "scores", tmp_path / "list")
    assert len(set(scores.probe_speakers)) == 2
    assert np.array_equal(scores.model_speakers == scores.probe_speakers, scores.is_target)


def test_no_threshold_from_failures_or_ambiguous_speaker_ids(tmp_path):
    file, header = tmp_path / "s.csv", "bio_ref_subject_id,probe_subject_id,score\n"
    file.write_text(header + "a,a,nan\na,b,1\n")
    scores = read_scores(file, None)
    assert SystemScores("x", scores, scores).threshold is None
    file.write_text(header + "a,a,2\na,b,1\na,A,2\n")
    with pytest.raises(SetupError, match="line 4: 'A' and 'a'"):
        read_scores(file, None)
