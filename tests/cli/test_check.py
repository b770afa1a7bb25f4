import importlib.metadata
import json
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

import talkproof
from talkproof.attacks.generation import replace_audio
from talkproof.media.recording import decode_audio
from tests.helpers import (
    run_command,
)

KEYS = {"path", "verdict", "reason", "message", "score", "threshold", "offset_ms", "method", "cues"}


@pytest.fixture(scope="module")
def directory(sample, tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    (directory / "more").mkdir()
    (directory / "a-broken.mp4").write_bytes(b"not a video")
    shutil.copy(sample, directory / "b-live.MP4")
    (directory / "more" / "dubbed.mp4").write_bytes(
        replace_audio(sample, decode_audio(sample)[::-1])
    )
    (directory / "notes.txt").touch()
    (directory / "._b-live.MP4").touch()
    return directory


def test_directory_gives_one_line_per_clip_despite_a_bad_file(directory):
    process = run_command("check", directory, "--json")
    results = sorted(
        map(json.loads, process.stdout.splitlines()), key=lambda result: result["path"]
    )
    assert [result["verdict"] for result in results] == ["inconclusive", "live", "not_live"]
    assert all(result.keys() >= KEYS for result in results)
    assert results[1]["cues"]["sync"] == {
        "score": results[1]["score"],
        "threshold": results[1]["threshold"],
        "passed": True,
        "threshold_source": "validation speakers",
    }
    assert process.returncode == 1
    assert "skipped 1" in process.stderr


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        (["b-live.MP4"], 0),
        (["b-live.MP4", "missing.mp4"], 3),
        (["b-live.MP4", "--method", "best"], 2),
        (["b-live.MP4", "--report", "b-live.MP4"], 2),
        ([], 2),
    ],
)
def test_exit_code(directory, arguments, exit_code):
    assert run_command("check", *arguments, cwd=directory).returncode == exit_code


def test_empty_directory_is_a_usage_error(tmp_path):
    assert run_command("check", tmp_path).returncode == 2


def test_file_name_is_escaped_in_terminal_and_report(sample, tmp_path):
    clip = shutil.copy(sample, tmp_path / "<img src=x onerror=alert(1)>\x1b[2J\udcff.mp4")
    process = run_command("check", clip, "--report", tmp_path / "report.html")
    assert process.returncode == 0 and "\\x1b[2J" in process.stdout
    page = (tmp_path / "report.html").read_text()
    assert "&lt;img src=x" in page
    assert re.findall(r'<img src="?(\w+)', page) == ["data"] * 5
    assert "http" not in page.replace("http-equiv", "").split("base64")[0]


@pytest.mark.slow
def test_demo_gets_every_case_right(tmp_path):
    process = run_command("demo", cwd=tmp_path, TALKPROOF_HOME=str(tmp_path / "home"))
    assert process.returncode == 0, process.stdout
    assert re.findall("still_face|mismatch |out_of_sync", process.stdout) == [
        "still_face",
        "mismatch ",
        "out_of_sync",
        "still_face",
    ]
    assert "accept" in process.stdout and "wrong_prompt" in process.stdout
    assert not (tmp_path / "home").exists()
    assert (tmp_path / "talkproof-demo.html").read_text().count("<img") >= 16


def test_demo_fails_on_a_dubbed_or_unreadable_clip(directory, tmp_path):
    assert run_command("demo", directory / "more" / "dubbed.mp4", cwd=tmp_path).returncode == 1
    assert run_command("demo", directory / "a-broken.mp4", cwd=tmp_path).returncode == 3


def test_help_imports_no_heavy_library():
    code = "import sys, talkproof.cli; print({'numpy', 'av', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_broken_pipe_is_not_reported_as_a_failed_clip(sample):
    command = [sys.executable, "-m", "talkproof", "check", sample]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as check:
        check.stdout.close()
        assert (check.stderr.read(), check.wait()) == (b"", 141)


def test_results_do_not_overwrite_the_progress_bar(directory):
    controller, terminal = pty.openpty()
    command = [sys.executable, "-m", "talkproof", "check", directory, "--json"]
    with subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(terminal)
        output = b""
        with suppress(OSError):  # a closed pseudo-terminal raises EIO
            while chunk := os.read(controller, 4096):
                output += chunk
    os.close(controller)
    assert b"Checking" in output and output.count(b'\x1b[2K{"path"') == 3


def test_version_matches_the_package_metadata():
    assert run_command("--version").stdout == f"talkproof {talkproof.__version__}\n"
    assert talkproof.__version__ == importlib.metadata.version("talkproof")
