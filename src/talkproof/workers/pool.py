"""A pool of persistent worker processes, in which a crash or an exceeded limit fails one task.

`pebble` would remove no code, since it has no stall or memory limit, and its workers share one
locked pipe, so that killing an idle worker can break the whole pool.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any, Self, TypeVar

import psutil

from talkproof.config import count_usable_cores
from talkproof.exceptions import SetupError
from talkproof.workers.process import STARTUP_TIMEOUT_S, Worker, WorkerLostError, serialize_task

_T = TypeVar("_T")
_R = TypeVar("_R")
_AFFINITY_TIMEOUT_S = 1
_logger = logging.getLogger(__name__)


class WorkerPool:
    """Runs picklable tasks in worker processes. It is thread-safe, and a context manager.

    Args:
        size: The number of workers.
        initializer: Runs in each worker before its first task.
        max_memory_bytes: The limit on each worker's resident memory.
        thread_count: Threads for each worker, unless TALKPROOF_THREADS is set. Defaults to an
            equal share of the usable cores.

    Raises:
        SetupError: `initializer` cannot be pickled, or a worker was lost while running it.
    """

    def __init__(
        self,
        size: int,
        initializer: Callable[[], object],
        max_memory_bytes: int = 2**31,
        thread_count: int | None = None,
    ) -> None:
        self.size, self.replacement_count, self._is_closed = size, 0, False
        thread_count = thread_count or max(1, count_usable_cores() // size)
        self._worker_args = (serialize_task(initializer), thread_count, max_memory_bytes)
        self._workers: list[Worker] = []
        self._idle_indices, self._availability = list(range(size)), threading.Condition()
        try:
            self._workers.extend(Worker(*self._worker_args) for _ in range(size))
            for worker in self._workers:
                worker.wait_until_initialized()
        except BaseException as error:
            self.close()
            if isinstance(error, WorkerLostError):
                raise SetupError(f"A worker {error.args[0]} while loading the models.") from error
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Kill the workers. Running tasks fail with WorkerLostError."""
        self._is_closed = True
        for worker in self._workers:
            worker.stop()

    @property
    def pids(self) -> list[int | None]:
        return [worker.process.pid for worker in self._workers]

    def run_task(
        self,
        function: Callable[..., _R],
        *args: object,
        timeout_s: float,
        setup: Callable[[], object] | None = None,
        affinity: int | None = None,
    ) -> _R:
        """Wait for an idle worker, and return `function(*args)` as computed there.

        `setup` runs first in the same worker, to load a model, and `timeout_s` excludes it.
        Tasks with equal `affinity` share a worker, and so its caches, unless that one stays busy.

        Raises:
            WorkerLostError: The worker crashed, stalled, or exceeded `timeout_s` or its memory.
            SetupError: The task cannot be pickled.
            Exception: Whatever `function` raised, with a RemoteTraceback as its cause.
        """
        task = serialize_task(function, *args)
        with self._availability:
            idle_indices, index = (
                self._idle_indices,
                -1 if affinity is None else affinity % self.size,
            )
            if affinity is not None:
                self._availability.wait_for(lambda: index in idle_indices, _AFFINITY_TIMEOUT_S)
            self._availability.wait_for(lambda: idle_indices)
            idle_indices.remove(index := index if index in idle_indices else idle_indices[0])
        result: _R = self._run_on_worker(index, task, timeout_s, setup)
        return result

    def offer_task(
        self,
        function: Callable[..., object],
        *args: object,
        timeout_s: float,
        setup: Callable[[], object] | None = None,
        affinity: int,
    ) -> None:
        """As `run_task`, for optional work: skip it unless the worker of `affinity` is idle."""
        task, index = serialize_task(function, *args), affinity % self.size
        with self._availability:
            if index not in self._idle_indices:
                return
            self._idle_indices.remove(index)
        self._run_on_worker(index, task, timeout_s, setup)

    def _run_on_worker(
        self, index: int, task: bytes, timeout_s: float, setup: Callable[[], object] | None
    ) -> Any:
        try:
            if not self._workers[index].process.is_alive():
                self._replace_worker(index, "died while idle")
            (worker := self._workers[index]).wait_until_initialized()
            if setup:
                worker.send_task(serialize_task(setup))
                worker.receive_result(STARTUP_TIMEOUT_S)
            worker.send_task(task)
            return worker.receive_result(timeout_s)
        except WorkerLostError as error:
            self._replace_worker(index, error.args[0])
            raise
        finally:
            with self._availability:
                self._idle_indices.append(index)
                self._availability.notify_all()

    def try_task(
        self, function: Callable[[_T], _R], item: _T, timeout_s: float
    ) -> _R | WorkerLostError:
        """As `run_task`, but return a WorkerLostError instead of raising it."""
        try:
            return self.run_task(function, item, timeout_s=timeout_s)
        except WorkerLostError as error:
            return error

    def map_unordered(
        self, function: Callable[[_T], _R], items: Iterable[_T], timeout_s: float
    ) -> Iterator[tuple[_T, _R | WorkerLostError]]:
        """Yield each item with its result from `try_task`, in order of completion."""
        executor, remaining_items = ThreadPoolExecutor(self.size), iter(items)
        pending: dict[Future[_R | WorkerLostError], _T] = {}
        try:
            while True:
                for item in islice(remaining_items, 2 * self.size - len(pending)):
                    pending[executor.submit(self.try_task, function, item, timeout_s)] = item
                if not pending:
                    return
                wait(pending, return_when=FIRST_COMPLETED)
                completed = next(future for future in pending if future.done())
                yield pending.pop(completed), completed.result()
        finally:
            executor.shutdown(wait=False, cancel_futures=True)

    def _replace_worker(self, index: int, cause: str) -> None:
        (worker := self._workers[index]).stop()
        if self._is_closed:
            return
        _logger.warning("Replacing worker %s, which %s.", worker.process.pid, cause)
        try:
            self._workers[index] = Worker(*self._worker_args)
        except (OSError, psutil.Error):  # the dead worker keeps its slot, and the next task retries
            return
        self.replacement_count += 1
        if self._is_closed:  # by another thread, during the spawn
            self._workers[index].stop()
