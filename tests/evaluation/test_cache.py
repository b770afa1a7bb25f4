import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from talkproof.evaluation.cache import Cache
from talkproof.evaluation.preprocessing import load_presentation
from talkproof.pipeline.preprocessing import preprocess_recording


def test_cache_is_private_exact_and_keyed_by_contents(sample, grid, tmp_path, monkeypatch):
    cache, clip = Cache(tmp_path / "cache"), Path(shutil.copy(sample, tmp_path / "clip.mp4"))
    load_presentation(cache, clip)
    (entry,) = cache.directory.iterdir()
    assert (cache.directory.stat().st_mode | entry.stat().st_mode) & 0o077 == 0
    tracks = load_presentation(cache, clip).tracks, preprocess_recording(clip).tracks
    for cached, expected in zip(*tracks, strict=True):
        assert cached.span == expected.span and np.array_equal(cached.mouths, expected.mouths)
    entry.write_bytes(entry.read_bytes()[:1000])
    assert len(load_presentation(cache, clip).tracks) >= 2
    shutil.copy(grid / "s1/bbaf2n.mp4", clip)
    assert len(load_presentation(cache, clip).tracks) == 1

    (user_file := cache.directory / "notes.npz").write_bytes(bytes(100))
    monkeypatch.setattr("talkproof.evaluation.cache.MAX_CACHE_BYTES", entry.stat().st_size)
    cache.prune()
    assert user_file.exists() and not entry.exists() and len(list(cache.directory.iterdir())) == 2


def test_system_fingerprint_does_not_depend_on_the_hash_seed():
    script = (
        "from talkproof.evaluation.trials import PipelineConfig, System;"
        "print(System('learned', PipelineConfig()).fingerprint)"
    )
    environments = [os.environ | {"PYTHONHASHSEED": str(seed)} for seed in range(5)]
    outputs = {subprocess.check_output([sys.executable, "-c", script], env=e) for e in environments}
    assert len(outputs) == 1
