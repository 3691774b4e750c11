"""Overlap the making of items with their use."""

import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat, takewhile

_MAX_WORKERS = 8


def mapped[T, U](function: Callable[[T], U], items: Iterable[T], workers: int | None = None) -> Generator[U]:
    """As `map`, on threads: by default one for each core. Only a few results are held at a time."""
    workers = workers or min(os.cpu_count() or 1, _MAX_WORKERS)
    with ThreadPoolExecutor(workers) as pool:
        yield from pool.map(function, items, buffersize=2 * workers)


def prefetched[T](items: Iterable[T], depth: int = 2) -> Generator[T]:
    """The same items and errors, made up to `depth` ahead on a thread. No item may be None."""
    worker = ThreadPoolExecutor(1)
    try:
        made = worker.map(next, repeat(iter(items)), repeat(None), buffersize=depth)
        yield from takewhile(lambda item: item is not None, made)
    finally:
        worker.shutdown(cancel_futures=True)
