"""`evaluate` on a manifest of third-party attacks."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkproof.evaluation.external.controls import compute_control_eers
from talkproof.evaluation.external.manifest import LabelledClip, is_attack_manifest
from talkproof.evaluation.metrics import compute_fnmr_threshold
from tests.helpers import IMPOSTOR, OWNER, decode_clip, encode_clip, run_command


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=40), st.floats(0, 0.99))
def test_threshold_is_the_highest_within_the_fnmr(values, fnmr):
    scores = np.array(values, float)
    threshold = compute_fnmr_threshold(scores, fnmr)
    assert np.mean(scores < threshold) <= fnmr + 1e-9 and np.mean(scores <= threshold) > fnmr


def test_failures_to_acquire_use_up_the_fnmr():
    assert compute_fnmr_threshold(np.array([-np.inf, -np.inf, 1, 2]), 0.25) == 1
    assert compute_fnmr_threshold(np.array([-np.inf, 1, 2, 3]), 0.5) == 2


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("path,split,kind,generator,source", True),
        ("Path;Kind", True),
        ("path,speaker,kind,generator", True),
        ("path,speaker,kind", False),
        ("path,speaker", False),
    ],
)
def test_manifest_type_follows_the_columns(tmp_path, header, expected):
    (file := tmp_path / "m.csv").write_text(header + "\n")
    assert is_attack_manifest(file) is expected


@pytest.mark.parametrize(
    ("shifts", "min_eer", "max_eer"),
    [([6, 6, 6], 0, 0.05), ([0, 0, 0], 0.35, 0.65), ([6, -2, -2], 0.95, 1)],
    ids=["shared shortcut", "no shortcut", "tested source is held out"],
)
def test_control_is_fitted_on_the_other_sources(shifts, min_eer, max_eer):
    rng, features = np.random.default_rng(0), {}
    for source, shift in enumerate(shifts):
        for index in range(200):
            kind, name = ("genuine", "fake")[index % 2], f"{source}-{index}"
            clip = LabelledClip(Path(name), name, "", kind, "", str(source))
            features[clip] = {"bandwidth": rng.normal(shift * (index % 2), 1, 2)}
    eers = compute_control_eers(features, [clip for clip in features if clip.source == "0"])
    assert list(eers) == ["bandwidth"] and min_eer <= eers["bandwidth"] <= max_eer


@pytest.fixture(scope="module")
def directory(grid, tmp_path_factory):
    directory = tmp_path_factory.mktemp("attacks")
    (directory / "grid").symlink_to(grid)
    (images, audio), (_, dub) = (decode_clip(grid / name) for name in (OWNER[0], IMPOSTOR))
    (directory / "dub.mp4").write_bytes(encode_clip(images, dub))
    (directory / "photo.mp4").write_bytes(encode_clip(images[:1] * len(images), audio))
    (directory / "bad.mp4").touch()
    (directory / "m.csv").write_text(
        "path,kind,generator,source\n"
        f"grid/{OWNER[1]},Genuine,,a\ngrid/{OWNER[2]},bonafide,,b\n"
        "dub.mp4,dub,=<b>,a\nphoto.mp4,photo,Still,b\nbad.mp4,photo,Still,b\n"
    )
    (directory / "dev.csv").write_text(f"path,speaker,split\ngrid/{OWNER[3]},s4,dev\n")
    return directory


@pytest.mark.slow
def test_rates_by_kind_and_generator(directory):
    options = ["--genuine", "dev.csv", "--bpcer", "0", "--out", "out", "--no-cache", "--jobs", "1"]
    process = run_command("evaluate", "m.csv", *options, cwd=directory)
    assert process.returncode == 0 and "At a BPCER of 0%, by generator" in process.stdout
    summary = json.loads((directory / "out" / "summary.json").read_text())
    live = {k: (r["live"]["count"], r["live"]["total"]) for k, r in summary["kinds"].items()}
    assert live == {
        "genuine, development": (1, 1),
        "genuine": (2, 2),
        "all attacks": (0, 3),
        "dub": (0, 1),
        "photo": (0, 2),
    }
    assert summary["kinds"]["photo"]["inconclusive"] >= 1
    assert summary["generators"]["Still"]["passed_at_bpcer"]["motion"]["count"] == 0
    with (directory / "out" / "scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert float(rows[-1]["sync"]) == summary["thresholds"]["sync"]
    assert rows[2]["generator"] == "'=<b>"
    assert "=&lt;b&gt;" in (directory / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["m.csv", "--bpcer", "4"], "such as 0.04"),
        (["m.csv", "--method", "coia"], "do not apply"),
        (["dev.csv", "--bpcer", "0.1"], "columns path and kind"),
    ],
)
def test_invalid_options(directory, arguments, expected):
    process = run_command("evaluate", *arguments, cwd=directory)
    assert process.returncode == 2 and expected in " ".join(process.stderr.split())
