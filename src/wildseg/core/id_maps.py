"""Id maps are long runs of one value, so looking at each run beats looking at each pixel."""

from collections.abc import Iterable, Sequence

import numpy as np


def distinct(ids: np.ndarray) -> list[int]:
    """The values in an id map, in rising order."""
    return np.unique(ids.ravel()[_runs(ids)[0]]).tolist()


def renumber(ids: np.ndarray, listed: Iterable[int]) -> np.ndarray:
    """Map the listed ids to 1, 2, ... in their order, and any other id to 0."""
    starts, lengths = _runs(ids)
    return np.repeat(_places(ids.ravel()[starts], listed), lengths).reshape(ids.shape)


def areas_and_boxes(ids: np.ndarray, listed: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """(N,) and (N, 4) as x, y, width and height. An absent id has zeros."""
    starts, lengths = _runs(ids)
    owners = _places(ids.ravel()[starts], listed)
    count = len(listed) + 1
    rows, columns = np.divmod(starts, ids.shape[1])
    low = np.full((2, count), max(ids.shape))
    high = np.zeros((2, count), int)
    for axis, (first, length) in enumerate(((columns, lengths), (rows, 1))):
        np.minimum.at(low[axis], owners, first)
        np.maximum.at(high[axis], owners, first + length)
    areas = np.bincount(owners, lengths, count).astype(int)
    return areas[1:], (np.concatenate([low, high - low]) * (areas > 0)).T[1:]


def overlaps(
    first: np.ndarray, first_listed: Sequence[int], second: np.ndarray, second_listed: Sequence[int]
) -> np.ndarray:
    """Pixel counts, with rows and columns numbered as `renumber` would."""
    starts, lengths = _runs(first, second)
    shape = (len(first_listed) + 1, len(second_listed) + 1)
    rows = _places(first.ravel()[starts], first_listed).astype(np.intp)
    pairs = rows * shape[1] + _places(second.ravel()[starts], second_listed)
    return np.bincount(pairs, lengths, shape[0] * shape[1]).astype(int).reshape(shape)


def _runs(*maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flat starts and lengths of the stretches of a row in which no map changes."""
    begins = np.zeros(maps[0].size, bool)
    begins[:: maps[0].shape[-1]] = True
    for flat in map(np.ravel, maps):
        begins[1:] |= flat[1:] != flat[:-1]
    starts = np.flatnonzero(begins)
    return starts, np.diff(starts, append=begins.size)


def _places(values: np.ndarray, listed: Iterable[int]) -> np.ndarray:
    present = np.unique(values)
    places = {value: place for place, value in enumerate(listed, 1)}
    numbers = np.array([places.get(value, 0) for value in present.tolist()], np.int32)
    return numbers[np.searchsorted(present, values)]
