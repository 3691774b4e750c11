"""Scores as users read them: groups, classes, intervals, and the difference between two runs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.datasets.hidden import HiddenClasses
from wildseg.metrics.matching import Match
from wildseg.metrics.quality import FN, FP, IOU, TP, Tally, quality
from wildseg.metrics.semantic import SemanticScores

Interval = tuple[float, float]


@dataclass(frozen=True)
class Score:
    """Percentages, and counts of segments. `classes` is how many classes the means are over."""

    pq: float
    sq: float
    rq: float
    classes: int
    tp: int
    fp: int
    fn: int
    recall: float | None
    precision: float | None
    pq_interval: Interval | None = None


@dataclass(frozen=True)
class HiddenRecall:
    found: int
    objects: int
    recall: float | None


@dataclass(frozen=True)
class Difference:
    """PQ less the baseline's, in points."""

    pq: float
    baseline_pq: float
    pq_interval: Interval | None
    significant: bool  # the interval leaves out 0


@dataclass(frozen=True)
class Report:
    """`groups` has those of all, things, stuff, unknown and unseen that have any segment."""

    images: int
    groups: dict[str, Score]
    classes: dict[str, Score | None]
    hidden_classes: dict[str, HiddenRecall]
    difference: dict[str, Difference]
    semantic: SemanticScores | None = None
    anomaly: dict[str, float] | None = None
    boxed_objects: int = 0  # true objects with no mask, for which boxes were compared

    def __getitem__(self, group: str) -> Score:
        return self.groups[group]

    def to_dict(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        content = asdict(self)
        content |= content.pop("semantic") or {"totals": {}}
        content["totals"] |= content.pop("anomaly") or {}
        return (
            content.pop("groups")
            | content.pop("totals")
            | {key: value for key, value in content.items() if value}
        )


def make_report(
    images: Sequence[list[Match]],
    baseline: Sequence[list[Match]] | None,
    classes: ClassTable,
    hidden: HiddenClasses,
    resamples: int,
) -> Report:
    tally = Tally(images, classes, hidden)
    counts = tally.counts()
    draws = _resampled_pq(tally, resamples)
    scores = {name: _score(counts[rows], _interval(draws[name])) for name, rows in tally.groups.items()}
    groups = {name: score for name, score in scores.items() if score}
    by_class = {category.name: _score(counts[[row]]) for row, category in enumerate(tally.known)}
    difference = {}
    if baseline is not None:
        other = Tally(baseline, classes, hidden)
        other_counts = other.counts()
        other_draws = _resampled_pq(other, resamples)
        for name, score in groups.items():
            if theirs := _score(other_counts[other.groups[name]]):
                interval = _interval(draws[name] - other_draws[name])
                significant = interval is not None and not interval[0] <= 0 <= interval[1]
                difference[name] = Difference(score.pq - theirs.pq, theirs.pq, interval, significant)
    return Report(len(images), groups, by_class, _hidden_recalls(images, hidden), difference)


def _score(counts: np.ndarray, interval: Interval | None = None) -> Score | None:
    classes = int(counts[:, :IOU].any(axis=1).sum())
    if not classes:
        return None
    pq, sq, rq = quality(counts).tolist()
    tp, fp, fn = (int(counts[:, column].sum()) for column in (TP, FP, FN))
    return Score(pq, sq, rq, classes, tp, fp, fn, _percent(tp, tp + fn), _percent(tp, tp + fp), interval)


def _resampled_pq(tally: Tally, resamples: int) -> dict[str, np.ndarray]:
    """Always the same draws, so that two runs on the same images are paired."""
    random = np.random.default_rng(0)
    groups = tally.groups
    table = np.zeros((max(resamples, 0), len(groups)))
    for row in table:
        counts = tally.counts(
            np.bincount(random.integers(tally.images, size=tally.images), minlength=tally.images)
        )
        row[:] = [quality(counts[rows])[0] for rows in groups.values()]
    return dict(zip(groups, table.T, strict=True))


def _interval(draws: np.ndarray) -> Interval | None:
    defined = draws[~np.isnan(draws)]
    if not len(defined):
        return None
    low, high = np.percentile(defined, [2.5, 97.5]).tolist()
    return low, high


def _hidden_recalls(images: Sequence[list[Match]], hidden: HiddenClasses) -> dict[str, HiddenRecall]:
    outcomes = Counter(
        (m.true.name, m.predicted is not None) for matches in images for m in matches if m.true
    )
    recalls = {}
    for name in sorted(hidden.names):
        found = outcomes[name, True]
        objects = outcomes[name, True] + outcomes[name, False]
        recalls[name] = HiddenRecall(found, objects, _percent(found, objects))
    return recalls


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None
