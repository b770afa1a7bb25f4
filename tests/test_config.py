import os
import pickle

import pytest

from talkproof import exceptions
from talkproof.config import count_usable_cores, load_settings


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
    ],
)
def test_core_count_honors_the_cgroup_quota(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert count_usable_cores(tmp_path) == expected


def test_explicit_home_ignores_the_database_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("TALKPROOF_DATABASE_URL", "postgresql://user:secret@host/name")
    assert load_settings(tmp_path).database_url is None
    assert load_settings().database_url.endswith("/name") and "secret" not in repr(load_settings())


@pytest.mark.parametrize(
    "error",
    [
        exceptions.LockedOut(61),
        exceptions.UnknownPersonError("ada"),
        exceptions.PersonExistsError("ada"),
        exceptions.AcquisitionError(exceptions.Reason.NO_FACE, "No face."),
    ],
)
def test_exceptions_survive_pickling(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
