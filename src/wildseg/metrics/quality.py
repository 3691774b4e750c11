"""From matches to PQ, SQ and RQ, for classes and groups of them."""

from collections.abc import Iterable, Sequence

import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.datasets.hidden import HiddenClasses
from wildseg.metrics.matching import Match, pooled_name

TP, FP, FN, IOU = range(4)
UNKNOWN_ROW = -2
UNSEEN_ROW = -1


class Tally:
    """Counts for each image and class. Rows of a count table: the known classes, unknown, unseen."""

    def __init__(self, images: Sequence[Iterable[Match]], classes: ClassTable, hidden: HiddenClasses) -> None:
        self.known = classes.without(hidden.names).known
        self.images = len(images)
        rows = {category.name: row for row, category in enumerate(self.known)}
        entries = []
        for image, matches in enumerate(images):
            for match in matches:
                row = rows.get(pooled_name(match.segment, hidden), len(rows))
                row += match.true is not None and match.true.name in hidden.unseen
                column = FP if match.true is None else FN if match.predicted is None else TP
                entries.append((image, 4 * row + column, 1.0))
                if column == TP:
                    entries.append((image, 4 * row + IOU, match.iou))
        table = np.array(entries, float).reshape(-1, 3)
        self._images = table[:, 0].astype(int)
        self._cells = table[:, 1].astype(int)
        self._amounts = table[:, 2]

    def counts(self, image_weights: np.ndarray | None = None) -> np.ndarray:
        """(classes + 2, 4): TP, FP, FN and the sum of IoUs. The weights resample the images."""
        amounts = self._amounts if image_weights is None else self._amounts * image_weights[self._images]
        counts = np.bincount(self._cells, amounts, 4 * (len(self.known) + 2)).astype(float).reshape(-1, 4)
        return share_false_unknowns(counts)

    @property
    def groups(self) -> dict[str, np.ndarray]:
        """The rows of each group."""
        rows = np.arange(len(self.known))
        isthing = np.array([c.isthing for c in self.known], bool)
        hidden = {"unknown": np.array([UNKNOWN_ROW]), "unseen": np.array([UNSEEN_ROW])}
        return {"all": rows, "things": rows[isthing], "stuff": rows[~isthing], **hidden}


def share_false_unknowns(counts: np.ndarray) -> np.ndarray:
    """Divide the false unknown objects between unknown and unseen, in proportion to their true objects."""
    unknown, unseen = (counts[row, TP] + counts[row, FN] for row in (UNKNOWN_ROW, UNSEEN_ROW))
    shared = counts.copy()
    if unseen:
        false = counts[UNKNOWN_ROW, FP]
        shared[UNKNOWN_ROW, FP] = false * unknown // (unknown + unseen)
        shared[UNSEEN_ROW, FP] = false - shared[UNKNOWN_ROW, FP]
    return shared


def quality(counts: np.ndarray) -> np.ndarray:
    """PQ, SQ and RQ in percent: means over the rows that have any count, and NaN if none has."""
    counts = counts[counts[:, :IOU].any(axis=1)]
    if not len(counts):
        return np.full(3, np.nan)
    divisors = counts[:, TP] + (counts[:, FP] + counts[:, FN]) / 2
    by_class = [
        counts[:, IOU] / divisors,
        counts[:, IOU] / counts[:, TP].clip(min=1),
        counts[:, TP] / divisors,
    ]
    return 100 * np.mean(by_class, axis=1)
