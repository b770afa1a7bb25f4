"""Runs each step of an evaluation on the workers."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from talkproof.evaluation.cache import Cache
from talkproof.workers.batch import TASK_TIMEOUT_S, BatchExecutor, create_executor
from talkproof.workers.process import WorkerLostError

_T = TypeVar("_T")
_R = TypeVar("_R")
ProgressTracker = Callable[[Iterable[Any], int, str], Iterator[Any]]
_PRUNE_INTERVAL = 500
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobRunner:
    executor: BatchExecutor
    cache: Cache
    track_progress: ProgressTracker

    def run_step(
        self, step: str, function: Callable[[Cache, _T], _R], items: Sequence[_T]
    ) -> list[_R | None]:
        """Return the results in the order of `items`, with None for each lost worker."""
        results: dict[int, _R | None] = {}
        task = partial(_run_indexed_item, function, self.cache)
        completed = self.executor.map_unordered(task, enumerate(items), TASK_TIMEOUT_S)
        for (index, _), result in self.track_progress(completed, len(items), step):
            if is_lost := isinstance(result, WorkerLostError):
                _logger.warning("%s: a worker was lost. %s", step, result)
            results[index] = None if is_lost else result
            if len(results) % _PRUNE_INTERVAL == 0:
                self.cache.prune()
        return [results[index] for index in range(len(items))]


@contextmanager
def create_job_runner(
    clip_count: int,
    jobs: int | None,
    cluster: str | None,
    cache_directory: Path | None,
    track_progress: ProgressTracker,
) -> Iterator[JobRunner]:
    """Start the workers. If `cache_directory` is None, the cache is a temporary directory."""
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        create_executor(clip_count, jobs, cluster) as executor,
    ):
        cache = Cache((cache_directory or Path(temporary_directory)).absolute())
        cache.create_directory()
        try:
            yield JobRunner(executor, cache, track_progress)
        finally:
            cache.prune()


def _run_indexed_item(function: Callable[[Cache, _T], _R], cache: Cache, job: tuple[int, _T]) -> _R:
    return function(cache, job[1])
