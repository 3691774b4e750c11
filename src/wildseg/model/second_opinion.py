"""A second look at decided objects, each cut out of its photo."""

from dataclasses import dataclass, replace

import numpy as np

from wildseg.core.boxes import box_area
from wildseg.core.classes import ClassTable
from wildseg.core.evidence import UNKNOWN_INDEX, Objects
from wildseg.media.crops import CLASSIFIER_SIDE, crop, squared
from wildseg.model import named_classes
from wildseg.model.exemplars import LEAST_BOX_SHARE, Exemplars
from wildseg.model.species import SpeciesConfig
from wildseg.naming.matching import embed_crops
from wildseg.networks.frozen.graphs import run_on_crops
from wildseg.runtime.graph import Runner, Runners

_MOST_SUPPORT = 0.7  # the network's own score keeps a say, since it tells a whole object from a part


@dataclass(frozen=True)
class SecondOpinion:
    """Either part can turn a known object into an unknown one. Exemplars can also give it a taught class."""

    exemplars: Exemplars | None = None
    species: SpeciesConfig | None = None

    @property
    def has_taught(self) -> bool:
        return bool(self.exemplars and self.exemplars.has_taught)

    def reconsider(
        self, photo: np.ndarray, objects: Objects, classes: ClassTable, runners: Runners
    ) -> tuple[Objects, np.ndarray]:
        """The objects with their new classes and scores, and (N,) bool: which are of a taught class."""
        class_indices = objects.class_indices.copy()
        support = np.zeros(len(objects))  # for a taught class, from 0 to 1
        class_names = [category.name for category in (*classes.things, classes.unknown)]
        boxes = objects.boxes_xyxy()
        areas = box_area(boxes)

        def crops(rows: np.ndarray) -> list[np.ndarray]:
            return [crop(photo, box) for box in boxes[rows] * (photo.shape[1::-1] * 2)]

        if self.species:
            names = np.take(class_names, class_indices)
            is_animal = np.isin(names, [entry.name for entry in self.species.classes])
            is_doubted = self.species.least_probs(names.tolist()) > 0
            if len(rows := np.flatnonzero(is_animal & (is_doubted | (areas >= LEAST_BOX_SHARE)))):
                probs = classify(runners["classifier"], crops(rows))
                corrected = self.species.corrected(names[rows].tolist(), probs)
                class_indices[rows] = list(map(class_names.index, corrected))
                is_vetoed = self.species.is_foreign(names[rows].tolist(), probs)
                is_vetoed |= self.species.is_unsupported(corrected, probs, areas[rows] / LEAST_BOX_SHARE)
                class_indices[rows[is_vetoed]] = UNKNOWN_INDEX
        if self.exemplars:
            pictured = self.exemplars.pictured
            if len(rows := np.flatnonzero(pictured.could_change(classes.things, class_indices, areas))):
                embeddings = describe(runners["describer"], squared(crops(rows)))
                class_indices[rows], support[rows] = pictured.reconsider(
                    classes.things, class_indices[rows], areas[rows], embeddings
                )
        if self.exemplars and (named := self.exemplars.named).has_taught:
            names = np.take(class_names, class_indices)
            is_unknown = class_indices == UNKNOWN_INDEX
            could_take = named_classes.could_take(named, names, is_unknown, areas)
            if len(rows := np.flatnonzero(could_take & (support == 0))):
                embeddings = embed_crops(runners["crop-encoder"], crops(rows))
                best, support[rows] = named_classes.taken(named, names[rows], is_unknown[rows], embeddings)
                indices = [class_names.index(name) for name in best]
                class_indices[rows] = np.where(support[rows] > 0, indices, class_indices[rows])
        # As a known object's score is its class's probability, a taught one's must count its class's support.
        scores = objects.scores + (1 - objects.scores) * np.minimum(support, _MOST_SUPPORT)
        return replace(
            objects, class_indices=class_indices, scores=scores.astype(objects.scores.dtype)
        ), support > 0


def describe(describer: Runner, crops: np.ndarray) -> np.ndarray:
    """(N, s, s, 3) uint8 -> (N, D) embeddings of unit length, for N above 0."""
    return run_on_crops(describer, crops, "embeddings")


def classify(classifier: Runner, crops: list[np.ndarray]) -> np.ndarray:
    """(N, K) probabilities, for N above 0."""
    return run_on_crops(classifier, squared(crops, CLASSIFIER_SIDE), "probs")
