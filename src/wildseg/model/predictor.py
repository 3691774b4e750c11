"""A photo's whole way to its evidence. Segmenting, validation, calibration and pseudo-labelling all take it.

    photo -> known source --\\
          -> finder --------+-> decide -> masks -> fuse the views -> second opinion -> Evidence
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.core.evidence import Evidence, Objects
from wildseg.core.thresholds import Thresholds
from wildseg.fusion.ensemble import fuse, mirrored
from wildseg.model import decision
from wildseg.model.exemplars import Exemplars
from wildseg.model.second_opinion import reconsider
from wildseg.model.views import PLAIN_VIEWS, ImageView
from wildseg.networks.family import Family
from wildseg.networks.reading import KnownCandidates, Reading
from wildseg.runtime.graph import Runners


class ViewReading(NamedTuple):
    view: ImageView
    reading: Reading
    known: KnownCandidates


@dataclass(frozen=True)
class Predictor:
    family: Family
    runners: Runners
    classes: ClassTable  # the network's, and then any that were taught
    thresholds: Thresholds
    views: Sequence[ImageView] = PLAIN_VIEWS
    exemplars: Exemplars | None = None
    refine: Callable[[np.ndarray, Objects], Objects] | None = None  # redraws the masks
    keeps_doubtful: bool = False  # objects that fall just short stay, marked so

    @property
    def batch_size(self) -> int:
        """The number of photos that `predict_each` does best with."""
        return max(runner.batch_size for runner in self.runners.values())

    def predict(self, photo: np.ndarray) -> Evidence:
        """`photo` is (H, W, 3) uint8 RGB."""
        return next(self.predict_each([photo]))

    def predict_each(self, photos: Sequence[np.ndarray]) -> Iterator[Evidence]:
        by_view = [self.read(photos, view) for view in self.views]
        return (self.decide(photo, map(next, by_view)) for photo in photos)

    def read(self, photos: Sequence[np.ndarray], view: ImageView) -> Iterator[ViewReading]:
        """The networks' part, before any threshold. With `map`, no reading is held once it is used."""
        config = self.family.config
        readings = self.family.read(self.runners, (view.of(photo, config.size) for photo in photos))
        if not config.detector:
            return map(lambda reading: ViewReading(view, reading, reading.known()), readings)  # noqa: C417

        def detected(reading: Reading, outputs: dict[str, np.ndarray]) -> ViewReading:
            boxes = outputs["boxes_xyxy"]
            return ViewReading(
                view, reading, KnownCandidates(boxes, outputs["class_probs"], reading.masks_in(boxes))
            )

        images = (view.of(photo, config.detector_size) for photo in photos)
        return map(detected, readings, self.runners["detector"].each(images), strict=True)

    def decide(self, photo: np.ndarray, readings: Iterable[ViewReading]) -> Evidence:
        """From one reading for each of the views."""
        # Other views, or a likeness to a taught class, can settle a doubt. Then a view admits more.
        has_taught = bool(self.exemplars and self.exemplars.has_taught)
        admits_doubtful = self.keeps_doubtful or len(self.views) > 1 or has_taught
        admitting = self.thresholds.for_doubtful() if admits_doubtful else self.thresholds
        by_view = (self._decide_view(each, admitting) for each in readings)
        evidence = next(by_view) if len(self.views) == 1 else fuse(by_view, self.family.classes)

        objects = evidence.objects
        is_sure = self.thresholds.accepts(objects.class_indices, objects.scores)
        if self.exemplars:
            objects, is_taught = reconsider(photo, objects, self.classes, self.exemplars, self.runners)
            # An object that lost its class must also pass as an unknown one.
            is_sure = is_taught | (is_sure & self.thresholds.accepts(objects.class_indices, objects.scores))

        if not self.keeps_doubtful:
            objects = objects[is_sure]
        if self.refine:
            objects = self.refine(photo, objects)
        is_doubtful = ~is_sure if self.keeps_doubtful else None
        return replace(evidence, objects=objects, classes=self.classes, is_doubtful=is_doubtful)

    def _decide_view(self, seen: ViewReading, thresholds: Thresholds) -> Evidence:
        view, reading, known = seen
        method, classes = self.family.method, self.family.classes
        listed = decision.shortlist_known(known, thresholds)
        objects = decision.accepted(listed, known.masks, thresholds)

        finds_unknowns = method.finds_unknowns and bool(classes.things)
        if finds_unknowns and thresholds.objectness < 1:
            found = reading.found()
            is_claimed = decision.is_claimed(found, known, thresholds) & method.needs_rejection
            unclaimed = decision.shortlist_unknown(found, is_claimed, len(listed.rows))
            objects += decision.accepted(unclaimed, found.masks, thresholds)

        evidence = Evidence(reading.pixels, objects, classes, finds_unknowns)
        return mirrored(evidence) if view.is_mirrored else evidence


@dataclass(frozen=True)
class Ensemble:
    """One predictor or several. Each decides by its own thresholds; the first's also rule the merge."""

    members: Sequence[Predictor]
    mode: str = "mean"

    @property
    def classes(self) -> ClassTable:
        return ClassTable.union(member.classes for member in self.members)

    @property
    def batch_size(self) -> int:
        return self.members[0].batch_size

    def predict(self, photo: np.ndarray) -> Evidence:
        return next(self.predict_each([photo]))

    def predict_each(self, photos: Sequence[np.ndarray]) -> Iterator[Evidence]:
        by_member = [member.predict_each(photos) for member in self.members]
        if len(by_member) == 1:
            return by_member[0]
        return (self._fused(map(next, by_member)) for _ in photos)

    def _fused(self, by_member: Iterable[Evidence]) -> Evidence:
        fused = fuse(by_member, self.classes, self.mode)
        if not self.members[0].keeps_doubtful:
            return fused
        objects = fused.objects
        votes = [member.thresholds.accepts(objects.class_indices, objects.scores) for member in self.members]
        return replace(fused, is_doubtful=np.mean(votes, axis=0) < 0.5)
