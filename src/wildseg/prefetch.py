"""Overlap the making of items with their use."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

_MAX_WORKERS = 8


def prefetched[T](items: Iterable[T], depth: int = 2) -> Generator[T]:
    """The same items and errors, made up to `depth` ahead on a thread. No item may be None."""
    source, worker = iter(items), ThreadPoolExecutor(1)
    try:
        pending = deque(worker.submit(next, source, None) for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(worker.submit(next, source, None))
            yield item
    finally:
        worker.shutdown(cancel_futures=True)


def mapped[T, U](function: Callable[[T], U], items: Iterable[T]) -> Generator[U]:
    """As `map`, on a thread for each core. Only a few results are held at a time."""
    workers = min(os.cpu_count() or 1, _MAX_WORKERS)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[U]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
