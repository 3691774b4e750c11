"""A photo's whole way to its evidence. Segmenting, validation, calibration and pseudo-labelling all take it.

    photo -> known source --\\
          -> finder --------+-> decide -> masks -> fuse the views -> second opinion -> Evidence

A model that has a base then lays its evidence over the base's.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.core.evidence import Evidence, Objects
from wildseg.core.thresholds import Thresholds
from wildseg.fusion.ensemble import fuse, mirrored
from wildseg.media.blank import is_blank
from wildseg.model import decision
from wildseg.model.layering import in_classes, layered, unknowns_alone
from wildseg.model.second_opinion import SecondOpinion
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
    classes: ClassTable  # the network's and its base's, and then any that were taught
    thresholds: Thresholds
    views: Sequence[ImageView] = PLAIN_VIEWS
    second_opinion: SecondOpinion = field(default_factory=SecondOpinion)
    refine: Callable[[np.ndarray, Objects], Objects] | None = None  # redraws the masks
    keeps_doubtful: bool = False  # objects that fall just short stay, marked so
    base: Predictor | None = None  # a second source, for all that this one does not claim
    is_finder: bool = False  # it claims nothing, and reports only unknown objects
    known_only: bool = False  # unknown objects are not wanted, so a base that is a finder need not run

    @property
    def batch_size(self) -> int:
        """The number of photos that `predict_each` does best with."""
        return max(runner.batch_size for runner in self.runners.values())

    @property
    def finds_unknowns(self) -> bool:
        has_finder = self.family.method.finds_unknowns and bool(self.family.classes.things)
        return has_finder or bool(self.base and self.base.finds_unknowns)

    def predict(self, photo: np.ndarray) -> Evidence:
        """`photo` is (H, W, 3) uint8 RGB."""
        return next(self.predict_each([photo]))

    def predict_each(self, photos: Sequence[np.ndarray]) -> Iterator[Evidence]:
        by_view = [self.read(photos, view) for view in self.views]
        own = (self.decide(photo, map(next, by_view)) for photo in photos)
        if self.base is None or (self.base.is_finder and not self._needs_finder):
            return map(unknowns_alone, own) if self.is_finder else own
        base = replace(
            self.base,
            thresholds=replace(self.base.thresholds, objectness=self.thresholds.objectness),
            views=self.base.views if self.views == PLAIN_VIEWS else self.views,
            keeps_doubtful=self.keeps_doubtful or self.second_opinion.has_taught,
            known_only=self.known_only and not self.second_opinion.has_taught,
        )
        below = map(self._with_taught, photos, base.predict_each(photos), strict=True)
        return map(layered, own, below, strict=True)

    @property
    def _needs_finder(self) -> bool:
        return self.second_opinion.has_taught or (not self.known_only and self.thresholds.objectness < 1)

    def _with_taught(self, photo: np.ndarray, base: Evidence) -> Evidence:
        """A base's evidence in this model's classes. Those that were taught may take its objects."""
        base = in_classes(base, self.classes)
        if not self.second_opinion.has_taught:
            return base
        changed, is_taught = self.second_opinion.reconsider(photo, base.objects, self.classes, self.runners)
        is_kept = ~is_taught & (base.is_sure | self.keeps_doubtful)
        is_doubtful = np.concatenate([np.zeros(is_taught.sum(), bool), ~base.is_sure[is_kept]])
        return replace(base, objects=changed[is_taught] + base.objects[is_kept], is_doubtful=is_doubtful)

    def read(self, photos: Sequence[np.ndarray], view: ImageView) -> Iterator[ViewReading]:
        """The networks' part, before any threshold. With `map`, no reading is held once it is used."""
        config = self.family.config
        readings = self.family.read(self.runners, (view.of(photo, self.family.fit) for photo in photos))
        if self.is_finder:
            return map(partial(self._unclaimed, view), readings)
        if not config.detector:
            return map(lambda reading: ViewReading(view, reading, reading.known()), readings)  # noqa: C417

        def detected(reading: Reading, outputs: dict[str, np.ndarray]) -> ViewReading:
            boxes = outputs["boxes_xyxy"]
            return ViewReading(
                view, reading, KnownCandidates(boxes, outputs["class_probs"], reading.masks_in(boxes))
            )

        images = (view.of(photo, config.detector_size.fit) for photo in photos)
        return map(detected, readings, self.runners["detector"].each(images), strict=True)

    def _unclaimed(self, view: ImageView, reading: Reading) -> ViewReading:
        boxes = np.zeros((0, 4))
        probs = np.zeros((0, len(self.family.classes.things)))
        return ViewReading(view, reading, KnownCandidates(boxes, probs, reading.masks_in(boxes)))

    def decide(self, photo: np.ndarray, readings: Iterable[ViewReading]) -> Evidence:
        """From one reading for each of the views."""
        # Other views, or a likeness to a taught class, can settle a doubt. Then a view admits more.
        admits_doubtful = self.keeps_doubtful or len(self.views) > 1 or self.second_opinion.has_taught
        admitting = self.thresholds.for_doubtful() if admits_doubtful else self.thresholds
        if self.base and self.base.finds_unknowns:
            admitting = admitting.without_unknowns()
        by_view = (self._decide_view(each, admitting) for each in readings)
        if len(self.views) == 1:
            evidence = next(by_view)
        else:
            evidence = fuse(
                by_view, self.family.classes, are_views=True, unknowns_apart=self.thresholds.reject is None
            )

        if is_blank(photo):  # a network names something all the same
            evidence = evidence.emptied()
        if self.base:
            evidence = in_classes(evidence, self.classes)

        objects = evidence.objects
        is_sure = self.thresholds.accepts(objects.class_indices, objects.scores)
        objects, is_taught = self.second_opinion.reconsider(photo, objects, self.classes, self.runners)
        # An object that lost its class must also pass as an unknown one.
        is_sure = is_taught | (is_sure & self.thresholds.accepts(objects.class_indices, objects.scores))

        if not self.keeps_doubtful:
            objects = objects[is_sure]
        if self.refine:
            objects = self.refine(photo, objects)
        is_doubtful = ~is_sure if self.keeps_doubtful else None
        return replace(evidence, objects=objects, classes=self.classes, is_doubtful=is_doubtful)

    def _decide_view(self, seen: ViewReading, thresholds: Thresholds) -> Evidence:
        listed = decision.shortlist_known(seen.known, thresholds)
        objects = decision.accepted(listed, seen.known.masks, thresholds)
        finds_unknowns = self.family.method.finds_unknowns and bool(self.family.classes.things)
        if finds_unknowns and thresholds.objectness < 1:
            found = decision.discounted(seen.reading.found(), thresholds)
            if thresholds.reject is None:
                sure = objects[self.thresholds.accepts(objects.class_indices, objects.scores)]
                unclaimed = decision.shortlist_unknown(found, sure)
            else:
                unclaimed = decision.shortlist_rejected(
                    found, seen.known, listed, thresholds, self.family.method
                )
            objects += decision.accepted(unclaimed, found.masks, thresholds)
        evidence = Evidence(seen.reading.pixels, objects, self.family.classes, finds_unknowns)
        return mirrored(evidence) if seen.view.is_mirrored else evidence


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
        keeps_doubtful = self.members[0].keeps_doubtful
        fused = fuse(by_member, self.classes, self.mode, unknowns_apart=keeps_doubtful)
        if not keeps_doubtful:
            return fused
        objects = fused.objects
        votes = [member.thresholds.accepts(objects.class_indices, objects.scores) for member in self.members]
        return replace(fused, is_doubtful=np.mean(votes, axis=0) < 0.5)
