"""VPQ and STQ, a frame at a time. A tube is a segment followed through frames."""

import itertools
import math
from collections import Counter, deque

import numpy as np

from wildseg.core.classes import Category, ClassTable
from wildseg.core.scene import Scene
from wildseg.core.segment import Segment
from wildseg.datasets.hidden import HiddenClasses
from wildseg.metrics.matching import count_overlaps, match_overlaps
from wildseg.metrics.quality import Tally, quality

WINDOWS = (1, 2, 4, 6, 8)

# Pixels by (true tube, predicted tube). A tube is a bare Segment; None is void.
Overlaps = Counter[tuple[Segment | None, Segment | None]]


class TubeTally:
    def __init__(self, known: tuple[Category, ...], hidden: HiddenClasses) -> None:
        self._classes = ClassTable.of(known)
        self._hidden = hidden
        self._video: str | None = None
        self._recent: deque[Overlaps] = deque(maxlen=max(WINDOWS))
        self._whole_video: Overlaps = Counter()
        self._counts = {window: np.zeros((len(known), 4)) for window in WINDOWS}
        self._associations: list[float] = []  # for each true track of the finished videos

    def add(self, truth: Scene, prediction: Scene, video: str) -> None:
        if video != self._video:
            self._associations += _association_qualities(self._whole_video)
            self._video = video
            self._whole_video = Counter()
            self._recent.clear()
        counts = count_overlaps(truth, prediction)
        true, predicted = ([None, *map(_tube, scene.segments)] for scene in (truth, prediction))
        frame: Overlaps = Counter()
        for row, column in np.argwhere(counts).tolist():
            frame[true[row], predicted[column]] += int(counts[row, column])
        self._whole_video.update(frame)
        self._recent.appendleft(frame)
        for length, window in enumerate(itertools.accumulate(self._recent), 1):
            if length in WINDOWS:
                self._counts[length] += self._matched(window)

    def scores(self, miou: float) -> dict[str, float]:
        """In percent, those that apply. `miou` is STQ's, from 0 to 1."""
        by_window = [quality(counts)[0] for counts in self._counts.values() if counts.any()]
        associations = self._associations + _association_qualities(self._whole_video)
        scores = {"vpq": float(np.mean(by_window))} if by_window else {}
        return scores | ({"stq": 100 * math.sqrt(np.mean(associations) * miou)} if associations else {})

    def _matched(self, window: Overlaps) -> np.ndarray:
        """(known classes, 4), as `Tally.counts`."""
        true, predicted = (
            {tube: place for place, tube in enumerate(dict.fromkeys([None, *side]))}
            for side in zip(*window, strict=True)
        )
        overlaps = np.zeros((len(true), len(predicted)), np.int64)
        for (one, other), pixels in window.items():
            overlaps[true[one], predicted[other]] = pixels
        matches = match_overlaps([*filter(None, true)], [*filter(None, predicted)], overlaps, self._hidden)
        return Tally([matches], self._classes, self._hidden).counts()[: len(self._classes.known)]


def _tube(segment: Segment) -> Segment:
    """All of a stuff class is one tube, whatever ids it has."""
    return Segment(segment.id if segment.isthing else 0, segment.category, iscrowd=segment.iscrowd)


def _association_qualities(video: Overlaps) -> list[float]:
    """STQ's AQ for each true track. Classes play no part, and crowds are taken out of both sides."""
    true_sizes: Counter[int] = Counter()
    predicted_sizes: Counter[int] = Counter()
    shared: Counter[tuple[int, int]] = Counter()
    for (true, predicted), pixels in video.items():
        if true and true.iscrowd:
            continue
        true_id, predicted_id = (tube.id if tube else 0 for tube in (true, predicted))
        true_sizes[true_id] += pixels
        predicted_sizes[predicted_id] += pixels
        shared[true_id, predicted_id] += pixels
    sums = {true_id: 0.0 for true_id in true_sizes if true_id}
    for (true_id, predicted_id), pixels in shared.items():
        if true_id and predicted_id:
            sums[true_id] += pixels**2 / (true_sizes[true_id] + predicted_sizes[predicted_id] - pixels)
    return [total / true_sizes[true_id] for true_id, total in sums.items()]
