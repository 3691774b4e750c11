"""Keep up with a source that does not wait."""

import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing

_MAX_WAITING = 2000
_POLL_SECONDS = 0.1  # between looks at `stop`
_PARTING_SECONDS = 1.0  # time enough to let go of a camera, and no long wait for one that has stalled


def without_backlog[T](
    items: Generator[T],
    stop: threading.Event,
    supersedes: Callable[[T], bool] = lambda item: True,
    patience: float | None = _PARTING_SECONDS,
) -> Generator[T]:
    """The items, made on a thread. Those that still wait are dropped when one comes that supersedes them.

    It ends as `items` do, or once `stop` is set. Then the thread has `patience` seconds to close them.
    """
    waiting: deque[T] = deque(maxlen=_MAX_WAITING)
    errors: list[Exception] = []
    changed = threading.Condition()
    is_over = threading.Event()

    def make() -> None:
        try:
            with closing(items):
                for item in items:
                    with changed:
                        if supersedes(item):
                            waiting.clear()
                        waiting.append(item)
                        changed.notify()
                    if is_over.is_set():
                        break
        except Exception as error:
            errors.append(error)
        is_over.set()

    maker = threading.Thread(target=make, daemon=True)
    maker.start()
    try:
        while not stop.is_set() and not (is_over.is_set() and not waiting):
            with changed:
                if not changed.wait_for(lambda: waiting, _POLL_SECONDS):
                    continue
                item = waiting.popleft()
            yield item
        if errors:
            raise errors[0]
    finally:
        is_over.set()
        maker.join(patience)
