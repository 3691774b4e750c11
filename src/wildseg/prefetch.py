"""Overlap the making of items with their use."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def prefetched(items: Iterable[T], depth: int = 2) -> Generator[T, None, None]:
    """The same items and errors, made up to `depth` ahead on a thread. No item may be None."""
    source, worker = iter(items), ThreadPoolExecutor(1)
    try:
        pending = deque(worker.submit(next, source, None) for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(worker.submit(next, source, None))
            yield item
    finally:
        worker.shutdown(cancel_futures=True)
