import json
import shutil
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from benchmarks.cluster import get_process_tree, start_local_cluster
from talkproof.exceptions import LockedOut, SetupError
from talkproof.workers.cluster import DaskExecutor
from talkproof.workers.process import WorkerLostError
from tests.helpers import REPOSITORY, run_command, wait_until
from tests.workers import tasks
from tests.workers.helpers import has_exited

TIMEOUT_S = 50


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY)  # so that the workers can import tests.workers.tasks
    with start_local_cluster(tmp_path) as address_and_workers:
        yield address_and_workers


@pytest.mark.slow
def test_each_clip_is_reported_once_after_worker_is_killed(cluster, sample, tmp_path):
    address, workers = cluster
    (directory := tmp_path / "clips").mkdir()
    names = [shutil.copy(sample, directory / f"{index:02}.mp4").name for index in range(12)]
    (directory / "broken.mp4").touch()
    command = [sys.executable, "-m", "talkproof", "check", ".", "--json", "--cluster", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=directory) as check:
        lines = [check.stdout.readline() for _ in range(3)]
        survivors = get_process_tree(workers[1])
        for process in get_process_tree(workers[0]):
            process.kill()
        assert check.poll() is None
        lines += check.stdout.readlines()
    verdicts = sorted((result["path"], result["verdict"]) for result in map(json.loads, lines))
    assert verdicts == [*((name, "live") for name in names), ("broken.mp4", "inconclusive")]
    assert check.returncode == 3

    # The next batch reuses the same processes, with their models loaded.
    assert run_command("check", sample, "--cluster", address).returncode == 0
    assert get_process_tree(workers[1]) == survivors
    process = run_command("check", sample, "--cluster", address, "--method", "best")
    assert process.returncode == 2 and "no method named" in process.stderr


@pytest.mark.slow
def test_results_and_exceptions_match_local_pool(cluster):
    def run_task(function, item):
        return dict(executor.map_unordered(function, [item], TIMEOUT_S))[item]

    with DaskExecutor(cluster[0], int) as executor:
        assert run_task(tasks.get_thread_count, None) == 1
        assert isinstance(run_task(tasks.simulate_task, "crash"), WorkerLostError)
        for error in (KeyError("bug"), FileNotFoundError("bug"), LockedOut(61)):
            with pytest.raises(type(error)) as raised:
                run_task(tasks.raise_error, error)
            assert str(raised.value) == str(error)
            assert "in raise_error" in "".join(traceback.format_exception(raised.value))
        for item in (threading.Lock(), tasks.FailsToUnpickle()):
            with pytest.raises(SetupError, match="pickle"):
                run_task(id, item)


@pytest.mark.slow
def test_busy_pool_worker_exits_when_dask_worker_is_killed(cluster, tmp_path):
    address, workers = cluster
    marker_path = tmp_path / "started"
    with DaskExecutor(address, int) as executor, ThreadPoolExecutor(1) as threads:
        results = executor.map_unordered(tasks.write_pid_and_spin, [marker_path], TIMEOUT_S)
        future = threads.submit(list, results)
        pid = wait_until(lambda: marker_path.exists() and marker_path.read_text())
        pool_worker = psutil.Process(int(pid))
        assert any(pool_worker in get_process_tree(worker) for worker in workers)
        pool_worker.parent().kill()
        wait_until(lambda: has_exited(pool_worker))
        assert future.result() == [(marker_path, None)]  # Dask ran the task again


def test_invalid_scheduler_address_is_setup_error(sample):
    process = run_command("check", sample, "--cluster", "nonsense://127.0.0.1")
    assert process.returncode == 2 and "dask scheduler" in process.stderr
