"""A second look at decided objects, each cut out of its photo."""

from dataclasses import dataclass, replace

import numpy as np

from wildseg.core.boxes import box_area
from wildseg.core.classes import ClassTable
from wildseg.core.evidence import UNKNOWN_INDEX, Objects
from wildseg.media.crops import CLASSIFIER_SIDE, crop, squared
from wildseg.model.exemplars import LEAST_BOX_SHARE, Exemplars
from wildseg.model.species import SpeciesConfig
from wildseg.networks.frozen.graphs import run_on_crops
from wildseg.runtime.graph import Runner, Runners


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
        """The objects with their new classes, and (N,) bool: which are of a taught class."""
        class_indices = objects.class_indices.copy()
        is_taught = np.zeros(len(objects), bool)
        boxes = objects.boxes_xyxy()
        areas = box_area(boxes)

        def crops(rows: np.ndarray) -> list[np.ndarray]:
            return [crop(photo, box) for box in boxes[rows] * (photo.shape[1::-1] * 2)]

        if self.species:
            names = np.array([category.name for category in (*classes.things, classes.unknown)])[
                class_indices
            ]
            is_animal = np.isin(names, [entry.name for entry in self.species.classes])
            if len(rows := np.flatnonzero(is_animal & (areas >= LEAST_BOX_SHARE))):
                probs = classify(runners["classifier"], crops(rows))
                class_indices[rows[self.species.is_foreign(names[rows].tolist(), probs)]] = UNKNOWN_INDEX
        if self.exemplars and len(
            rows := np.flatnonzero(self.exemplars.could_change(classes.things, class_indices, areas))
        ):
            embeddings = describe(runners["describer"], squared(crops(rows)))
            class_indices[rows], is_taught[rows] = self.exemplars.reconsider(
                classes.things, class_indices[rows], areas[rows], embeddings
            )
        return replace(objects, class_indices=class_indices), is_taught


def describe(describer: Runner, crops: np.ndarray) -> np.ndarray:
    """(N, s, s, 3) uint8 -> (N, D) embeddings of unit length, for N above 0."""
    return run_on_crops(describer, crops, "embeddings")


def classify(classifier: Runner, crops: list[np.ndarray]) -> np.ndarray:
    """(N, K) probabilities, for N above 0."""
    return run_on_crops(classifier, squared(crops, CLASSIFIER_SIDE), "probs")
