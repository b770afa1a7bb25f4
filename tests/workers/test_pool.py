import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import active_children
from multiprocessing.connection import Connection
from multiprocessing.context import SpawnProcess
from unittest import mock

import psutil
import pytest

from talkproof.exceptions import AcquisitionError, LockedOut, Reason, SetupError, UnknownPersonError
from talkproof.workers.pool import WorkerPool
from talkproof.workers.process import WorkerLostError
from tests.helpers import REPOSITORY, wait_until
from tests.workers import tasks
from tests.workers.helpers import has_exited

TIMEOUT_S = 50


@pytest.fixture
def pool():
    with WorkerPool(2, int, max_memory_bytes=2**28) as pool:
        yield pool


@pytest.fixture(scope="module")
def persistent_pool():
    """One worker, which must survive every test that uses it."""
    with WorkerPool(1, int) as pool:
        pids = pool.pids
        yield pool
        assert [pool.run_task(os.getpid, timeout_s=TIMEOUT_S)] == pids


@contextmanager
def start_script(script, **options):
    """Run `script` in a new process group, and kill that group on exit."""
    imports = "from talkproof.workers.pool import WorkerPool; from tests.workers import tasks"
    command = [sys.executable, "-c", f"{imports}\n{script}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        command, cwd=REPOSITORY, text=True, start_new_session=True, **pipes, **options
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_crash_timeout_and_memory_limit_fail_only_their_own_task(pool):
    items = ["a", "hang", "crash", "b", "allocate", "c"]
    results = dict(pool.map_unordered(tasks.simulate_task, items, timeout_s=5))
    assert [results[item] for item in "abc"] == [(item, 0) for item in "abc"]
    for item, expected in {"crash": "crashed", "hang": "5 s", "allocate": "256 MiB"}.items():
        assert expected in pickle.loads(pickle.dumps(results[item])).message
    assert list(results).index("b") < list(results).index("hang")


def test_stalled_task_fails_before_its_timeout(pool, monkeypatch):
    monkeypatch.setattr("talkproof.workers.process._STALL_TIMEOUT_S", 0.5)
    assert "used no CPU" in pool.try_task(tasks.simulate_task, "hang", TIMEOUT_S).message
    assert pool.try_task(tasks.simulate_task, "spin", TIMEOUT_S) == ("spin", 0)


def test_memory_error_is_worker_lost_error(pool):
    with pytest.raises(WorkerLostError, match="ran out of memory") as raised:
        pool.run_task(bytearray, 2**62, timeout_s=TIMEOUT_S)
    assert raised.value.reason == Reason.ABORTED
    assert pool.replacement_count == 1


def test_killing_idle_workers_fails_no_task(pool):
    pids = pool.pids
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(child.pid in pids for child in active_children()))
    assert [pool.run_task(abs, -n, timeout_s=TIMEOUT_S) for n in range(3)] == [0, 1, 2]
    assert pool.replacement_count == 2


def test_failed_replacement_is_retried(pool):
    with mock.patch("talkproof.workers.pool.Worker", side_effect=OSError):
        results = list(pool.map_unordered(tasks.simulate_task, ["crash"] * 3, TIMEOUT_S))
    assert [type(result) for _, result in results] == [WorkerLostError] * 3
    assert dict(pool.map_unordered(abs, [-1, -2, -3], TIMEOUT_S)) == {-1: 1, -2: 2, -3: 3}


def test_close_kills_busy_and_idle_workers(pool, tmp_path):
    pids, marker_path = pool.pids, tmp_path / "started"
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(pool.try_task, tasks.write_pid_and_spin, marker_path, TIMEOUT_S)
        wait_until(marker_path.exists)
        pool.close()
    assert isinstance(future.result(), WorkerLostError)
    assert pool.pids == pids and not any(map(psutil.pid_exists, pids))


def test_interrupted_task_leaves_no_stale_result():
    with WorkerPool(1, int) as pool:
        interrupt = mock.patch.object(Connection, "poll", side_effect=KeyboardInterrupt)
        with interrupt, pytest.raises(KeyboardInterrupt):
            pool.run_task(abs, -1, timeout_s=TIMEOUT_S)
        assert pool.run_task(abs, -2, timeout_s=TIMEOUT_S) == 2


@pytest.mark.parametrize(
    "error",
    [
        KeyError("bug"),
        EOFError("not from the pipe"),
        BrokenPipeError("not from the pipe"),
        SetupError("no model"),
        LockedOut(61),
        UnknownPersonError("ada"),
        AcquisitionError(Reason.NO_FACE, "No face."),
    ],
    ids=repr,
)
def test_task_exception_is_reraised_with_remote_traceback(persistent_pool, error):
    with pytest.raises(type(error)) as raised:
        list(persistent_pool.map_unordered(tasks.raise_error, [error], TIMEOUT_S))
    assert (raised.type, str(raised.value)) == (type(error), str(error))
    assert vars(raised.value) == vars(error)
    assert "in raise_error" in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("fails_on_load", [False, True])
def test_unpicklable_exception_is_runtime_error(persistent_pool, fails_on_load):
    with pytest.raises(RuntimeError, match=r"cannot be pickled.*marker") as raised:
        persistent_pool.run_task(tasks.raise_unpicklable_error, fails_on_load, timeout_s=TIMEOUT_S)
    assert "in raise_unpicklable_error" in str(raised.value.__cause__)


def test_unpicklable_result_raises(persistent_pool):
    with pytest.raises(TypeError, match="cannot pickle"):
        persistent_pool.run_task(tasks.create_lock, timeout_s=TIMEOUT_S)
    with pytest.raises(ValueError, match="not a number"):
        persistent_pool.run_task(tasks.FailsToUnpickle, timeout_s=TIMEOUT_S)


@pytest.mark.parametrize("argument", [lambda: 0, threading.Lock(), tasks.FailsToUnpickle()])
def test_unpicklable_task_or_initializer_is_setup_error(persistent_pool, argument):
    children = set(active_children())
    with pytest.raises(SetupError, match="pickle"):
        persistent_pool.run_task(id, argument, timeout_s=TIMEOUT_S)
    with pytest.raises(SetupError, match="pickle"):
        WorkerPool(2, partial(id, argument))
    assert set(active_children()) == children


@pytest.mark.parametrize(
    ("initializer", "expected_type", "message"),
    [
        (partial(tasks.simulate_task, "crash"), SetupError, "crashed while loading"),
        (partial(tasks.raise_error, KeyError("bug")), KeyError, "bug"),
    ],
)
def test_failed_initializer_leaks_no_process(initializer, expected_type, message):
    children = set(active_children())
    with pytest.raises(expected_type, match=message):
        WorkerPool(2, initializer)
    assert set(active_children()) == children


@pytest.mark.parametrize(
    ("core_count", "variable", "expected"), [(7, None, 3), (1, None, 1), (8, "", 4), (8, "5", 5)]
)
def test_workers_share_usable_cores(monkeypatch, core_count, variable, expected):
    monkeypatch.setattr("talkproof.workers.pool.count_usable_cores", lambda: core_count)
    if variable is not None:
        monkeypatch.setenv("TALKPROOF_THREADS", variable)
    with WorkerPool(2, int) as pool:
        assert pool.run_task(tasks.get_thread_count, timeout_s=TIMEOUT_S) == expected
    assert os.environ.get("TALKPROOF_THREADS") == variable


def test_workers_inherit_telemetry_opt_out():
    names = ["ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"]
    environment = {name: value for name, value in os.environ.items() if name not in names}
    script = "with WorkerPool(1, int) as pool: print(*pool.pids, flush=True); input()"
    with start_script(script, env=environment, stdin=subprocess.PIPE) as parent:
        initial_environment = psutil.Process(int(parent.stdout.readline())).environ()
    assert [initial_environment.get(name) for name in names] == ["1", "1"]


def test_busy_and_idle_workers_exit_when_parent_is_killed(tmp_path):
    marker_path = tmp_path / "started"
    script = f"WorkerPool(2, int).try_task(tasks.write_pid_and_spin, {str(marker_path)!r}, 99)"
    with start_script(script) as parent:
        wait_until(marker_path.exists)
        children = psutil.Process(parent.pid).children()
        assert len(children) >= 2
        parent.kill()
        wait_until(lambda: all(map(has_exited, children)))
        assert parent.stderr.read() == ""


def test_unclosed_pool_does_not_block_interpreter_exit():
    with start_script("pool = WorkerPool(1, int)") as parent:
        assert parent.communicate(timeout=TIMEOUT_S) == ("", "")
        assert parent.returncode == 0


def test_worker_ignores_sigint_throughout_startup(monkeypatch, capfd):
    def start_and_interrupt(process):
        start_process(process)
        os.kill(process.pid, signal.SIGINT)

    start_process = SpawnProcess.start
    monkeypatch.setattr(SpawnProcess, "start", start_and_interrupt)
    with WorkerPool(1, int) as pool:
        assert pool.run_task(abs, -1, timeout_s=TIMEOUT_S) == 1
    assert capfd.readouterr().err == ""
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_ctrl_c_during_startup_prints_no_traceback():
    script = """
import functools, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    WorkerPool(2, functools.partial(tasks.simulate_task, "hang"))
except KeyboardInterrupt:
    print("interrupted")
"""
    with start_script(script) as parent:
        get_children = psutil.Process(parent.pid).children
        wait_until(lambda: any("--multiprocessing-fork" in c.cmdline() for c in get_children()))
        os.killpg(parent.pid, signal.SIGINT)
        assert parent.communicate(timeout=TIMEOUT_S) == ("interrupted\n", "")


def test_timeout_excludes_setup(persistent_pool):
    setup = partial(time.sleep, 1.2)
    assert persistent_pool.run_task(abs, -1, timeout_s=1, setup=setup) == 1


def test_affinity_selects_a_worker_unless_it_is_busy(tmp_path):
    with WorkerPool(2, int) as pool, ThreadPoolExecutor(1) as executor:
        pids = [pool.run_task(os.getpid, timeout_s=30, affinity=key) for key in (1, 1, 0, 3)]
        assert pids == [pool.pids[index] for index in (1, 1, 0, 1)]
        os.mkfifo(fifo := tmp_path / "fifo")
        executor.submit(pool.run_task, fifo.read_bytes, timeout_s=30, affinity=1)
        with fifo.open("wb"):  # it opens once the task has started
            for key in (0, 1):
                pool.offer_task((tmp_path / str(key)).touch, timeout_s=30, affinity=key)
            assert pool.run_task(os.getpid, timeout_s=30, affinity=1) == pool.pids[0]
    assert (tmp_path / "0").exists() and not (tmp_path / "1").exists()
