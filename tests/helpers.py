"""Builds recordings for tests, and runs the command."""

import io
import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from talkproof import Grammar
from talkproof.attacks.audio import fit_length
from talkproof.attacks.photos import decode_images
from talkproof.media.encoder import write_mp4
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import FPS, SAMPLES_PER_FRAME

REPOSITORY = Path(__file__).resolve().parents[1]
SHARED = REPOSITORY.parent / "shared"
GRID_PATH = REPOSITORY / "benchmarks" / "grid.txt"
GRID = Grammar.read(GRID_PATH)
OWNER = [
    f"s4/{n}.mp4" for n in ("bgbu2a", "lbaq2s", "lgbf6s", "pbbc4a", "prap2s", "sgbc6a", "srah4a")
]
IMPOSTOR = "s29/swir8p.webm"


def require_resource(is_available, description):
    """Skip the test if the resource is missing, or fail it in CI."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")


def wait_until(condition, timeout_s=30):
    """Poll `condition` until it is true, and return its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within {timeout_s} s"
        time.sleep(0.01)
    return value


def get_sentence(clip):
    """A GRID file name holds the initials of its words, with z for zero."""
    command, color, preposition, letter, digit, adverb = Path(clip).stem[-6:]
    initials = [command, color, preposition, letter, None, adverb]
    words = [
        next((word for word in slot if word[0] == initial), "")
        for slot, initial in zip(GRID.slots, initials, strict=True)
    ]
    words[4] = GRID.slots[4][int(digit.replace("z", "0"))]
    return " ".join(words)


def decode_clip(clip, size=(360, 288)):
    """Return the images and the audio of a 25 fps clip, with equal durations."""
    images = [cv2.resize(image, size) for _, image in decode_images(clip)]
    return images, fit_length(decode_audio(clip), len(images) * SAMPLES_PER_FRAME)


def concatenate_clips(clips):
    return [i for images, _ in clips for i in images], np.concatenate([a for _, a in clips])


def encode_clip(images, audio):
    file = io.BytesIO()
    write_mp4(file, ((index / FPS, image) for index, image in enumerate(images)), audio)
    return file.getvalue()


def run_command(*arguments, cwd=None, **environment):
    command = [sys.executable, "-m", "talkproof", *map(str, arguments)]
    process = subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=300
    )
    assert "Traceback" not in process.stderr, process.stderr
    return process
