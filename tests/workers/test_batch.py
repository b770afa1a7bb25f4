from unittest import mock

import pytest

from talkproof import SetupError
from talkproof.workers import batch


@pytest.mark.parametrize(
    ("item_count", "jobs", "expected"), [(9, None, 3), (2, None, 2), (9, 5, 5)]
)
def test_pool_size(monkeypatch, item_count, jobs, expected):
    monkeypatch.setattr(batch, "count_usable_cores", lambda: 3)
    with mock.patch.object(batch, "WorkerPool") as pool_type:
        batch.create_executor(item_count, jobs, None)
    pool_type.assert_called_once_with(expected, mock.ANY)


def test_jobs_and_cluster_are_mutually_exclusive():
    with pytest.raises(SetupError, match="either jobs or cluster"):
        batch.create_executor(1, 2, "unused")
