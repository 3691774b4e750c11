"""One loaded model: its network, and the parts that go over the network's objects again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from wildseg.boxes import box_area
from wildseg.classes import ClassTable
from wildseg.evidence import UNKNOWN_INDEX, Evidence, Objects
from wildseg.inference.views import ImageView, fused_views
from wildseg.media.crops import crop, squared
from wildseg.openset.decision import Thresholds
from wildseg.openset.exemplars import Exemplars

if TYPE_CHECKING:
    from wildseg.inference.reader import Reader, Reading

# (N, s, s, 3) uint8 crops -> (N, D) embeddings of unit length
Describe = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Member:
    reader: Reader
    classes: ClassTable  # the network's, and then any that were taught
    refine: Callable[[np.ndarray, Objects], Objects] | None = None
    exemplars: Exemplars | None = None
    describe: Describe | None = None

    def observe(
        self,
        photo: np.ndarray,
        views: tuple[ImageView, ...],
        thresholds: Thresholds,
        *,
        with_doubtful: bool = False,
        plain: Reading | None = None,
    ) -> tuple[Evidence, np.ndarray]:
        """The evidence, and (N,) bool: which of its objects pass the thresholds in full.

        `with_doubtful` keeps those that fall just short.
        `plain` is the reading of the photo as it is, if a batch has made it.
        """
        # Other views, or a likeness to a taught class, can settle a doubt.
        is_relaxed = with_doubtful or len(views) > 1 or bool(self.exemplars and self.exemplars.has_taught)

        def read(view: ImageView) -> Reading:
            return plain if plain and view == ImageView() else self.reader.read(view.of(photo), view.scale)

        evidence = fused_views(self.reader, read, views, thresholds.relaxed() if is_relaxed else thresholds)
        objects = evidence.objects
        is_sure = objects.scores >= thresholds.bars(objects.class_indices) * is_relaxed
        class_indices, is_taught = self._reconsidered(photo, objects)
        is_vetoed = (class_indices == UNKNOWN_INDEX) & (objects.class_indices != UNKNOWN_INDEX)
        is_sure = (is_sure | is_taught) & ~(is_vetoed & (objects.scores <= thresholds.objectness))
        kept = is_sure | with_doubtful
        objects = replace(objects, class_indices=class_indices)[kept]
        objects = self.refine(photo, objects) if self.refine else objects
        return replace(evidence, objects=objects, classes=self.classes), is_sure[kept]

    def _reconsidered(self, photo: np.ndarray, objects: Objects) -> tuple[np.ndarray, np.ndarray]:
        class_indices, is_taught = objects.class_indices.copy(), np.zeros(len(objects), bool)
        if self.exemplars and self.describe:
            things, boxes = self.classes.things, objects.boxes_xyxy()
            rows = np.flatnonzero(self.exemplars.needs_look(things, class_indices, box_area(boxes)))
            if len(rows):
                looks = self.describe(
                    squared([crop(photo, box) for box in boxes[rows] * (photo.shape[1::-1] * 2)])
                )
                class_indices[rows], is_taught[rows] = self.exemplars.reconsider(
                    things, class_indices[rows], box_area(boxes[rows]), looks
                )
        return class_indices, is_taught
