"""`evaluate` from end to end, on a small corpus with an unreadable clip and a copy."""

import csv
import json
import shutil
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from pyannote.metrics.binary_classification import det_curve

from talkproof import SetupError
from talkproof.evaluation.output_directory import OutputDirectory
from talkproof.evaluation.runner import is_conversion_available
from tests.helpers import GRID_PATH, get_sentence, require_resource, run_command, wait_until

SPLITS = {"s2": "dev", "s29": "dev", "s4": "test", "s1": "test"}
pytestmark = pytest.mark.slow
FORMULA = "=<b>|x"


@pytest.fixture(scope="module")
def corpus(grid, tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus")
    (directory / "grid").symlink_to(grid)
    (directory / "bad.mp4").touch()
    shutil.copy(grid.parent / "grid-s1-words.csv", directory)
    rows = [["path", "speaker", "split", "sentence", "Room"], ["bad.mp4", "s4", "test", "", "a"]]
    for speaker, split in SPLITS.items():
        clips = sorted((grid / speaker).iterdir())
        for clip in clips if speaker == "s1" else [clips[0], clips[-1]]:
            clip_split = split if clip in (clips[0], clips[-1]) else "words"
            name = f"grid/{speaker}/{clip.name}"
            rows.append(
                [name, speaker, clip_split, get_sentence(clip), FORMULA if speaker == "s1" else "A"]
            )
    world_clips = sorted(
        (grid.parent / "voxceleb2").rglob("*.mp4"), key=lambda file: file.stat().st_size
    )
    rows += [[clip, f"w{index}", "world", "", ""] for index, clip in enumerate(world_clips[:3])]
    shutil.copy(directory / rows[2][0], directory / "copy.mp4")  # must be excluded from every count
    rows.append(["copy.mp4", "s4", "test", "", "a"])
    with (directory / "m.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return directory


def create_arguments(output):
    methods = ["--method", "learned", "--method", "coia", "--face", "svm", "--grammar", GRID_PATH]
    return ["evaluate", "m.csv", *methods, "--by", "room", "--cache", "cache", "--out", output]


def list_cache_entries(corpus):
    """Return each entry's inode. A temporary file is not an entry, and may be renamed meanwhile."""
    return {file.name: file.stat().st_ino for file in (corpus / "cache").glob("[0-9a-f]*.npz")}


@pytest.fixture(scope="module")
def output(corpus):
    """The results of a run that was interrupted, and then resumed."""
    command = [sys.executable, "-m", "talkproof", *map(str, create_arguments("out"))]
    # A background job of a shell inherits an ignored SIGINT.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=corpus, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint
    ) as first:
        wait_until(lambda: len(list_cache_entries(corpus)) >= 10 or first.poll() is not None, 200)
        first.send_signal(signal.SIGINT)
        assert "Traceback" not in first.stderr.read()
    before = list_cache_entries(corpus)
    assert first.returncode != 0 and len(before) >= 10
    assert run_command(*create_arguments("out"), cwd=corpus).returncode == 0
    assert before.items() <= list_cache_entries(corpus).items()
    return corpus / "out"


@pytest.fixture(scope="module")
def summary(output):
    return json.loads((output / "summary.json").read_text())


def get_counts(rate):
    return rate["count"], rate["total"]


def test_all_attacks_are_built_and_unreadable_clip_is_counted(summary):
    learned, coia = summary["liveness"]
    assert (get_counts(learned["bpcer"]), learned["not_acquired"]) == ((1, 5), 1)
    attacks = {kind: get_counts(attack["apcer"]) for kind, attack in learned["attacks"].items()}
    assert attacks["other sentence"] == (0, 4 * 2)
    assert attacks["same sentence"][1] == 2 * 4
    assert attacks["photo"] == attacks["sound 600 ms late"] == (0, 4)
    assert summary["not_built"] == {}
    assert {kind: a["apcer"]["total"] for kind, a in coia["attacks"].items()} == {
        kind: total for kind, (_, total) in attacks.items()
    }


def test_each_cue_rejects_its_attack(summary):
    decision, prompted = summary["decision"], summary["prompted_decision"]
    assert get_counts(decision["photo"]["passed"]["motion"]) == (0, 4)
    assert get_counts(prompted["genuine"]["passed"]["prompt"])[0] >= 3
    assert get_counts(prompted["whole video, replayed"]["passed"]["prompt"]) == (0, 4)
    own_voice = decision["other sentence, own voice"]  # s4 has no third clip for enrollment
    assert (own_voice["accepted"]["total"], own_voice["not_acquired"]) == (4, 2)
    assert own_voice["not_enrolled"] == 2


def test_voice_conversion_raises_voice_score_and_is_rejected(summary):
    require_resource(is_conversion_available(), "pyworld, from the `lab` extra")
    attacks, passed = (
        summary["liveness"][0]["attacks"],
        summary["decision"]["converted voice"]["passed"],
    )
    assert get_counts(attacks["cloned lips, converted voice"]["apcer"]) == (0, 2)
    assert (get_counts(passed["sync"]), get_counts(passed["face"])) == ((2, 2), (0, 2))
    assert summary["conversion"]["after"] > summary["conversion"]["before"] + 1


def test_scores_csv_has_released_columns(output):
    header = (output / "scores.csv").read_text().splitlines()[0]
    cue_names = "sync,motion,synthetic_face,synthetic_voice,face,voice,prompt,continuity,word_sync"
    assert header == f"path,speaker,trial,method,verdict,reason,{cue_names}"


def test_identity_rates_match_pyannote(output, summary):
    assert [rates["system"][:7] for rates in summary["identity"]] == ["builtin", "builtin", "svm"]
    for rates in summary["identity"]:
        directory = output / "identity" / rates["system"]
        with (directory / "scores-eval.csv").open() as file:
            rows = list(csv.DictReader(file))
        is_target = np.array([r["bio_ref_subject_id"] == r["probe_subject_id"] for r in rows])
        scores = np.array([float(row["score"]) for row in rows])
        fmr, fnmr, _, _ = det_curve(is_target, scores)
        assert (scores[~is_target] >= rates["threshold"]).mean() == rates["fmr"]["value"]
        assert (fnmr + 99 * fmr).min() == pytest.approx(rates["min_dcf"])
        assert rates["not_acquired"] == (scores == -1e9).sum() == 2


def test_kaldi_files_round_trip(corpus, output, summary):
    directory = output / "identity" / (voice := summary["identity"][1])["system"]
    lists = [
        "--trials",
        directory / "trials-eval.txt",
        "--dev-trials",
        directory / "trials-dev.txt",
    ]
    scores = [directory / "scores-eval.txt", "--dev", directory / "scores-dev.txt"]
    run_command("rates", *scores, *lists, "--out", corpus / "rates")
    run_command(
        "evaluate",
        "m.csv",
        "--method",
        "learned",
        *lists,
        "--cache",
        "cache",
        "--out",
        "listed",
        cwd=corpus,
    )
    # A listed speaker is enrolled from the whole manifest, so only some rates are the same.
    for name, keys in {"rates": ["hter", "min_dcf"], "listed": ["targets", "non_targets"]}.items():
        rates = json.loads((corpus / name / "summary.json").read_text())["identity"][-1]
        for key in ("threshold", "not_acquired", *keys):
            assert rates[key] == pytest.approx(voice[key], abs=1e-4)


def test_group_rates_and_escaped_group_names(output, summary):
    groups = summary["groups"]["room"]
    bpcers = {name: get_counts(group["liveness"][0]["bpcer"]) for name, group in groups.items()}
    assert bpcers == {"a": (1, 3), FORMULA: (0, 2)}
    assert sum(group["identity"][0]["targets"] for group in groups.values()) == 5
    page = (output / "report.html").read_text()
    assert "=&lt;b&gt;|x" in page and r"=\<b\>\|x" in (output / "report.md").read_text()
    assert "Table 1" in page and page.count('<img src="data:') == 2 + 2 + 1 + 3


def test_moved_corpus_hits_cache_and_gives_same_summary(corpus, summary, tmp_path):
    moved = shutil.copytree(corpus, tmp_path / "moved", symlinks=True)
    (moved / "grid").unlink()
    shutil.copytree((corpus / "grid").resolve(), moved / "grid")
    before = list_cache_entries(moved)
    run_command(*create_arguments("again"), "--jobs", 1, cwd=moved)
    assert list_cache_entries(moved) == before
    assert json.loads((moved / "again" / "summary.json").read_text()) == summary


@pytest.mark.parametrize("name", ["report.md", "scores.csv", "identity/other/trials-eval.txt"])
def test_run_never_overwrites_user_file(corpus, output, tmp_path, name):
    file = shutil.copytree(output, tmp_path / "out") / name
    file.parent.mkdir(exist_ok=True)
    file.write_text("user data")
    process = run_command(*create_arguments(tmp_path / "out"), cwd=corpus)
    assert process.returncode == 2 and f"{name}' would be lost" in process.stderr
    assert file.read_text() == "user data"


def test_run_replaces_earlier_output_unless_it_is_an_input(output, tmp_path):
    directory = OutputDirectory(shutil.copytree(output, tmp_path / "out"), with_scores=True)
    (notes := directory.path / "liveness" / "notes.csv").touch()
    with pytest.raises(SetupError, match="also an input"):
        directory.check_overwrite([next(directory.path.rglob("trials-eval.txt"))])
    with pytest.raises(SetupError, match="holds an evaluation"):
        OutputDirectory(directory.path, with_scores=False).check_overwrite([])
    with directory.replace_files():
        assert list(directory.path.rglob("[!.]*.*")) == [notes]


@pytest.mark.parametrize(
    ("option", "message"),
    [(["--by", "age"], "no column 'age'"), (["--face", "best"], "no face method named")],
)
def test_invalid_option_fails_before_any_work(corpus, option, message):
    process = run_command("evaluate", "m.csv", *option, "--cache", "unused", cwd=corpus)
    assert (
        process.returncode == 2 and message in process.stderr and not (corpus / "unused").exists()
    )
