"""Overlaps the stages of one recording on threads, unless `thread_count` is 1."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from talkproof.config import get_runtime_settings

_T = TypeVar("_T")


def prefetch_items(items: Generator[_T, None, None], count: int) -> Generator[_T, None, None]:
    """Yield `items`, of which a background thread produces up to `count` in advance."""
    if get_runtime_settings().thread_count == 1:
        yield from items
        return
    with closing(items), ThreadPoolExecutor(1) as executor:
        pending = deque(executor.submit(next, items, None) for _ in range(count))
        while (item := pending.popleft().result()) is not None:
            pending.append(executor.submit(next, items, None))
            yield item


def submit_background_task(task: Callable[[], _T]) -> Future[_T]:
    """Start `task` on a new thread, or run it now if `thread_count` is 1."""
    if get_runtime_settings().thread_count == 1:
        future = Future[_T]()
        future.set_result(task())
        return future
    executor = ThreadPoolExecutor(1)
    future = executor.submit(task)
    executor.shutdown(wait=False)
    return future
