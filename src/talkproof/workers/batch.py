"""Creates the executor of a batch: a local process pool, or a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

from talkproof.config import count_usable_cores
from talkproof.exceptions import SetupError
from talkproof.extras import import_optional_module
from talkproof.models.catalog import PREPROCESSING_MODELS
from talkproof.workers.pool import WorkerPool
from talkproof.workers.process import WorkerLostError

TASK_TIMEOUT_S = 3600
"""The longest 4K clip needs about half of this on one core."""
_T = TypeVar("_T")
_R = TypeVar("_R")


class BatchExecutor(Protocol):
    def map_unordered(
        self, function: Callable[[_T], _R], items: Iterable[_T], timeout_s: float
    ) -> Iterator[tuple[_T, _R | WorkerLostError]]:
        """Yield each item exactly once, with its result, in order of completion."""


def create_executor(
    item_count: int, jobs: int | None, cluster: str | None
) -> AbstractContextManager[BatchExecutor]:
    """Create an executor whose workers load the liveness models before their first task.

    Args:
        item_count: The batch size, which limits the number of local workers.
        jobs: The number of local workers. Defaults to one for each usable core.
        cluster: The address of a Dask scheduler, to use instead of local workers.

    Raises:
        SetupError: Both `jobs` and `cluster` are given, or a model or the cluster is unavailable.
    """
    if cluster is not None:
        if jobs:
            raise SetupError("Give either jobs or cluster. A cluster's size is set on its workers.")
        module = import_optional_module("cluster", "workers.cluster")
        executor: AbstractContextManager[BatchExecutor] = module.DaskExecutor(cluster, _load_models)
        return executor
    for asset in PREPROCESSING_MODELS:
        asset.fetch_file()  # download once, instead of in every worker
    return WorkerPool(min(jobs or count_usable_cores(), item_count), _load_models)


def _load_models() -> None:
    from talkproof.pipeline.scoring import load_pipeline_models  # the parent may not need it

    load_pipeline_models()
