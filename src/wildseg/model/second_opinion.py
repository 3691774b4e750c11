"""A second look at each decided object, cut out of its photo."""

from dataclasses import replace

import numpy as np

from wildseg.core.boxes import box_area
from wildseg.core.classes import ClassTable
from wildseg.core.evidence import Objects
from wildseg.media.crops import crop, squared
from wildseg.model.exemplars import Exemplars
from wildseg.runtime.graph import Runner, Runners


def reconsider(
    photo: np.ndarray, objects: Objects, classes: ClassTable, exemplars: Exemplars, runners: Runners
) -> tuple[Objects, np.ndarray]:
    """The objects with their new classes, and (N,) bool: which are of a taught class."""
    class_indices = objects.class_indices.copy()
    is_taught = np.zeros(len(objects), bool)
    boxes = objects.boxes_xyxy()
    rows = np.flatnonzero(exemplars.could_change(classes.things, class_indices, box_area(boxes)))
    if len(rows):
        crops = squared([crop(photo, box) for box in boxes[rows] * (photo.shape[1::-1] * 2)])
        class_indices[rows], is_taught[rows] = exemplars.reconsider(
            classes.things, class_indices[rows], box_area(boxes[rows]), describe(runners["describer"], crops)
        )
    return replace(objects, class_indices=class_indices), is_taught


def describe(describer: Runner, crops: np.ndarray) -> np.ndarray:
    """(N, s, s, 3) uint8 -> (N, D) embeddings of unit length, for N above 0."""
    batches = np.split(crops, range(describer.batch_size, len(crops), describer.batch_size))
    return np.concatenate([describer({"crops": batch})["embeddings"] for batch in batches])
