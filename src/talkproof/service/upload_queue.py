"""Bounds the uploads in memory, and queues the complete ones in front of the worker pool."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from talkproof.challenge.language import load_recognizer
from talkproof.challenge.phrase_verification import Prompt
from talkproof.pipeline.scoring import PipelineInput
from talkproof.pipeline.streaming import Capture, advance_capture
from talkproof.service.commitments import MAX_CAPTURE_BYTES
from talkproof.service.errors import ApiError, ErrorCode
from talkproof.service.metrics import Metrics
from talkproof.service.settings import Settings
from talkproof.workers.pool import WorkerPool
from talkproof.workers.process import WorkerLostError

_T = TypeVar("_T")
_MAX_LINK_BYTES = 2 * MAX_CAPTURE_BYTES  # a stalled upload and its replacement


class UploadQueue:
    """Its counters change only on the event loop's thread."""

    def __init__(self, settings: Settings, initializer: Callable[[], None], metrics: Metrics):
        self.metrics, self._timeout_s = metrics, settings.attempt_timeout_s
        self._pool = WorkerPool(settings.workers, initializer, settings.worker_memory_bytes)
        self._capacity, self._size = settings.workers * (1 + settings.queue_per_worker), 0
        self._max_bytes = self._capacity * settings.most_upload_bytes
        self._byte_counts = Counter[str | None]()
        # Dedicated threads wait for the workers, so that uploads never starve the other routes.
        self._executor = ThreadPoolExecutor(self._capacity)
        self._preprocessing_executor = ThreadPoolExecutor(settings.workers + 1)
        metrics.uploads.set_function(lambda: self._size)
        metrics.upload_bytes.set_function(lambda: sum(list(self._byte_counts.values())))
        metrics.replacements.set_function(lambda: self._pool.replacement_count)

    def close(self) -> None:
        self._pool.close()
        self._executor.shutdown()
        self._preprocessing_executor.shutdown()

    def check_capacity(self) -> None:
        """Raise `busy` if the queue of complete uploads is full."""
        if self._size >= self._capacity:
            raise _create_busy_error()

    @contextmanager
    def reserve_memory(self, link_id: str | None = None) -> Iterator[Callable[[int], None]]:
        """Yield a function that counts an upload's bytes as they arrive, or raises `busy`."""
        own_counts = Counter[str | None]()

        def add_bytes(count: int) -> None:
            is_link_full = link_id and self._byte_counts[link_id] + count > _MAX_LINK_BYTES
            if is_link_full or self._byte_counts.total() + count > self._max_bytes:
                raise _create_busy_error()
            self._byte_counts[link_id] += count
            own_counts[link_id] += count

        try:
            yield add_bytes
        finally:
            self._byte_counts -= own_counts  # which also removes a count of zero

    async def run_in_thread(self, function: Callable[[], _T]) -> _T:
        """Queue `function`, which scores a complete upload."""
        self._size += 1
        try:
            return await asyncio.wrap_future(self._executor.submit(function))
        finally:
            self._size -= 1

    def run_in_worker(
        self,
        function: Callable[..., _T],
        source: PipelineInput,
        *args: object,
        timeout_s: float,
        prompt: Prompt | None = None,
        affinity: int | None = None,
    ) -> _T:
        """Call a pipeline function. If the worker is lost, that error replaces `source`."""
        run_task = partial(self._pool.run_task, function, source, *args, timeout_s=timeout_s)
        try:
            return run_task(setup=_create_setup_task(prompt), affinity=affinity)
        except WorkerLostError as error:
            return function(error, *args)

    async def preprocess_early(self, capture: Capture, affinity: int) -> bool:
        """Let an idle worker start on an incomplete capture. Return False if that failed."""
        if self._size >= self._pool.size:  # complete uploads come first
            return True
        offer_task = partial(self._pool.offer_task, advance_capture, capture, affinity=affinity)
        task = partial(
            offer_task, timeout_s=self._timeout_s, setup=_create_setup_task(capture.prompt)
        )
        # Scoring starts again from the first chunk, and reports any error that recurs.
        future = asyncio.wrap_future(self._preprocessing_executor.submit(task))
        await asyncio.wait([future])
        return future.exception() is None


def _create_setup_task(prompt: Prompt | None) -> Callable[[], object] | None:
    """A worker loads a language's recognizer on first use, outside the attempt's timeout."""
    return partial(_prepare_recognizer, prompt) if prompt else None


def _prepare_recognizer(prompt: Prompt) -> None:
    load_recognizer(prompt.grammar, prompt.language)  # not returned, or it would be pickled


def _create_busy_error() -> ApiError:
    return ApiError(ErrorCode.BUSY, "Too many recordings are queued. Retry shortly.", 2)
