"""Runs a batch on Dask. Each Dask worker has a WorkerPool, so that a crash fails only one task."""

import logging
import multiprocessing
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from itertools import count, islice
from typing import Any, Self, TypeVar

from distributed import Client, Future, KilledWorker, as_completed, get_worker
from distributed.comm.addressing import resolve_address

from talkproof.exceptions import SetupError
from talkproof.workers.pool import WorkerPool
from talkproof.workers.process import WorkerLostError, deserialize_task, serialize_task

_T = TypeVar("_T")
_R = TypeVar("_R")
_CONNECT_TIMEOUT_S = 10
_PENDING_TASKS_PER_THREAD = 4
"""Hides the network latency, and bounds the scheduler's memory for any batch size."""
_TASKS_PER_THREAD_RECOUNT = 100
_logger = logging.getLogger(__name__)

_pools: dict[str, WorkerPool] = {}
_pools_lock = threading.Lock()


class DaskExecutor:
    """A BatchExecutor on the scheduler at `address`. Raises SetupError if that is unreachable."""

    def __init__(self, address: str, initializer: Callable[[], object]) -> None:
        serialize_task(initializer)  # Dask would report a pickling error as a TypeError
        self._address, self._initializer = address, initializer
        try:
            resolve_address(address)  # a Client with a malformed address takes 20 s to close
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SetupError(
                f"Cannot reach a Dask scheduler at '{address}': {error}. "
                "Start one with `dask scheduler`, and give the address that it prints."
            ) from error
        if not self._client.nthreads():
            _logger.warning("Waiting for a worker. Start one with `dask worker %s`.", address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def map_unordered(
        self, function: Callable[[_T], _R], items: Iterable[_T], timeout_s: float
    ) -> Iterator[tuple[_T, _R | WorkerLostError]]:
        """Yield each item exactly once, even if Dask reschedules the tasks of a dead worker."""
        remaining_items, futures = iter(items), as_completed(loop=self._client.loop)
        pending: dict[Future[Any], _T] = {}
        for index in count():
            if index % _TASKS_PER_THREAD_RECOUNT == 0 or index < 3:  # workers join and leave
                thread_count = max(1, sum(self._client.nthreads().values()))
            free_slots = max(0, _PENDING_TASKS_PER_THREAD * thread_count - len(pending))
            for item in islice(remaining_items, free_slots):
                # An opaque callable, so that Dask neither traverses nor rebuilds the arguments.
                task = serialize_task(function, item)
                call = partial(_run_task, self._initializer, task, timeout_s)
                futures.add(future := self._client.submit(call, pure=False))
                pending[future] = item
            if not pending:
                return
            yield pending.pop(future := next(futures)), self._get_result(future)

    def _get_result(self, future: "Future[Any]") -> Any:
        try:
            return future.result()
        except KilledWorker:
            return WorkerLostError("crashed")
        except (CancelledError, OSError) as error:
            if future.status == "error":  # raised by the task, not by the connection
                raise
            for name in ("distributed", "asyncio"):  # or closing the client logs many tracebacks
                logging.getLogger(name).setLevel(logging.CRITICAL)
            raise SetupError(f"Lost the Dask scheduler at '{self._address}'.") from error
        except ImportError as error:
            raise SetupError(f"Install this talkproof on every Dask worker: {error}") from error


def _run_task(initializer: Callable[[], object], task: bytes, timeout_s: float) -> object:
    worker = get_worker()
    with _pools_lock:
        if worker.id not in _pools:
            # Dask starts its workers as daemon processes, which may not have children.
            multiprocessing.current_process().daemon = False
            _pools[worker.id] = WorkerPool(worker.state.nthreads, initializer, thread_count=1)
    function, (item,) = deserialize_task(task)
    return _pools[worker.id].try_task(function, item, timeout_s)
