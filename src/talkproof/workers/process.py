"""One worker process, and the limits on its tasks."""

import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import get_context, parent_process, resource_tracker, util
from multiprocessing.connection import Connection
from typing import Any

import psutil

from talkproof.config import set_default_thread_count
from talkproof.exceptions import AcquisitionError, Reason, SetupError

_POLL_INTERVAL_S = 0.05
STARTUP_TIMEOUT_S = 120
_STALL_TIMEOUT_S = 60.0
"""A task that uses no CPU for this long is blocked, as on an unreachable network drive."""


class WorkerLostError(AcquisitionError):
    """A task's worker crashed, or exceeded a time or memory limit."""

    def __init__(self, cause: str) -> None:
        message = f"Processing the recording {cause}. Try again, or save it in another format."
        super().__init__(Reason.ABORTED, message)
        self.args = (cause,)  # pickle passes these to __init__


class RemoteTraceback(Exception):
    """The `__cause__` of an exception from a worker. It holds the formatted traceback."""


def serialize_task(function: Callable[..., object], *args: object) -> bytes:
    """Pickle a function call. Raises SetupError if it cannot be pickled."""
    try:
        return pickle.dumps((function, args))
    except Exception as error:
        raise SetupError(f"Cannot pickle a task or its matcher for a worker: {error}") from error


def deserialize_task(task: bytes) -> Any:
    """Return the function and its arguments. Raises SetupError if they cannot be unpickled."""
    try:
        return pickle.loads(task)
    except MemoryError:
        raise
    except Exception as error:
        raise SetupError(
            f"A worker cannot unpickle its task: {error}. Every worker must be able to import "
            "this version of talkproof, and any custom matcher or cue."
        ) from error


def _run_worker(connection: Connection, thread_count: int) -> None:
    # Only the parent stops a worker, so that a graceful shutdown can finish running tasks.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    set_default_thread_count(thread_count)
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send_bytes(_execute_task(connection.recv_bytes()))


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _execute_task(task: bytes) -> bytes:
    """Return the pickled pair (result, None), or (exception, formatted traceback)."""
    try:
        function, args = deserialize_task(task)
        del task  # it may hold a copy of a whole recording
        return pickle.dumps((function(*args), None))
    except MemoryError:
        return pickle.dumps((WorkerLostError("ran out of memory"), traceback.format_exc()))
    except Exception as error:
        with suppress(Exception):
            pickle.loads(response := pickle.dumps((error, traceback.format_exc())))
            return response
        substitute = RuntimeError(f"A task raised an exception that cannot be pickled: {error!r}")
        return pickle.dumps((substitute, traceback.format_exc()))


class Worker:
    def __init__(self, initializer_task: bytes, thread_count: int, max_memory_bytes: int) -> None:
        context = get_context("spawn")
        self._connection, child_connection = context.Pipe()
        args = (child_connection, thread_count)
        self.process = context.Process(target=_run_worker, args=args, daemon=True)
        # A KeyboardInterrupt cannot abort the spawn halfway in another thread.
        with child_connection, ThreadPoolExecutor(1) as executor:
            executor.submit(self._start_process).result()
        self._usage, self._max_memory_bytes = psutil.Process(self.process.pid), max_memory_bytes
        self._is_initialized = False
        self.send_task(initializer_task)

    def _start_process(self) -> None:
        if os.name == "posix":  # the child inherits this mask, which covers its imports
            resource_tracker.ensure_running()  # first, because starting it unblocks SIGINT
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        self.process.start()
        # At exit, multiprocessing would wait forever for a daemon that ignores SIGTERM.
        util.Finalize(self, self.process.kill, exitpriority=0)

    def wait_until_initialized(self) -> None:
        if not self._is_initialized:
            self._is_initialized = True
            self.receive_result(STARTUP_TIMEOUT_S)

    def send_task(self, task: bytes) -> None:
        with suppress(OSError):  # receive_result reports a worker that has died
            self._connection.send_bytes(task)

    def receive_result(self, timeout_s: float) -> Any:
        elapsed_s = stalled_s = cpu_time_s = 0.0
        try:
            # Count polls instead of reading a clock, so that a suspended batch does not time out.
            while not self._connection.poll(_POLL_INTERVAL_S):
                previous_cpu_time_s, cpu_time_s = cpu_time_s, self._usage.cpu_times().user
                stalled_s = stalled_s + _POLL_INTERVAL_S if cpu_time_s == previous_cpu_time_s else 0
                if (elapsed_s := elapsed_s + _POLL_INTERVAL_S) > timeout_s:
                    raise WorkerLostError(f"took more than {timeout_s:g} s")
                if stalled_s > _STALL_TIMEOUT_S:
                    raise WorkerLostError(f"used no CPU for {_STALL_TIMEOUT_S:g} s")
                if self._usage.memory_info().rss > (limit := self._max_memory_bytes):
                    raise WorkerLostError(f"took more than {limit // 2**20} MiB of memory")
            response = self._connection.recv_bytes()
        except (EOFError, OSError, psutil.Error):
            raise WorkerLostError("crashed") from None
        except BaseException:
            self.stop()  # or the next task would receive this task's result
            raise
        result, formatted_traceback = pickle.loads(response)
        if formatted_traceback:
            raise result from RemoteTraceback(f"\n{formatted_traceback}")
        return result

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
