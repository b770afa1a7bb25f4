"""No dependency may write a device id or contact its vendor."""

import os
import subprocess
import sys

import pytest

from talkproof.config import get_runtime_settings
from talkproof.models.catalog import PREPROCESSING_MODELS


@pytest.mark.parametrize("clip_count", [1, 2], ids=["in_process", "in_workers"])
def test_check_writes_nothing_under_the_home_directory(sample, tmp_path, clip_count):
    for asset in PREPROCESSING_MODELS:
        asset.fetch_file()
    (home := tmp_path / "user").mkdir()
    environment = {
        name: value
        for name, value in os.environ.items()
        if "TELEMETRY" not in name and not name.startswith("XDG_") and name != "CI"
    }
    models_directory = str(get_runtime_settings().models_directory)
    environment |= {"HOME": str(home), "TALKPROOF_MODELS": models_directory}
    command = [sys.executable, "-m", "talkproof", "check", *[sample] * clip_count]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    assert list(home.rglob("*")) == []
