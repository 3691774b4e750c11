"""Scenes from masks whose values tell a class, and perhaps an object."""

from collections.abc import Mapping

import cv2
import numpy as np

from wildseg.core.id_maps import distinct, renumber
from wildseg.core.scene import VOID_ID, Scene
from wildseg.core.segment import Segment, measure
from wildseg.datasets.label_images import IGNORED, read_class_mask, read_ids
from wildseg.datasets.samples import IGNORED_ID, Sample
from wildseg.support.errors import WildsegError

_VIPSEG_CLASSES = 124  # a greater value is 100 * class + object
_CITYSCAPES_CLASSES = 33  # likewise, with 1000
_CITYSCAPES_OFF_SCENE = (1, 2, 3)  # the bonnet and the picture's borders
_OBJECT_BITS = 24


def of_classes(sample: Sample) -> Scene:
    """Each stuff class is one segment; each connected region of a thing class is one object."""
    assert sample.legend
    values = read_class_mask(sample.label_path, sample.legend)
    present = set(distinct(values))
    ids = np.zeros(values.shape, np.int32)
    segments: list[Segment] = []
    for annotation in sample.annotations:
        if annotation.id in present:
            inside = values == annotation.id
            count = 2
            regions = inside.view(np.uint8)
            if annotation.category.isthing:
                count, regions = cv2.connectedComponents(regions)
            np.add(regions, len(segments), out=ids, where=inside, dtype=np.int32)
            segments += [Segment(len(segments) + number, annotation.category) for number in range(1, count)]
    measured = measure(segments, ids)
    ids[values == IGNORED] = IGNORED_ID
    return Scene(ids, measured)


def of_vipseg(sample: Sample) -> Scene:
    """An object's value is its id throughout the video."""
    assert sample.legend
    values = read_ids(sample.label_path)
    categories = {annotation.id: annotation.category for annotation in sample.annotations}
    segments = {}
    for value in filter(None, distinct(values)):
        number = value if value <= _VIPSEG_CLASSES else value // 100
        if number not in sample.legend.values:
            raise _stray_value(sample, value)
        if category := categories.get(number):
            segments[value] = Segment(value if category.isthing else number, category)
    return _scene(values, segments, ignored=())


def of_cityscapes(sample: Sample) -> Scene:
    """Things with no object's number are a crowd."""
    values = read_ids(sample.label_path)
    categories = {annotation.id: annotation.category for annotation in sample.annotations}
    segments = {}
    for value in distinct(values):
        number = value if value < 1000 else value // 1000
        if number > _CITYSCAPES_CLASSES:
            raise _stray_value(sample, value)
        if category := categories.get(number):
            iscrowd = category.isthing and value == number
            segments[value] = Segment(value if category.isthing else number, category, iscrowd=iscrowd)
    return _scene(values, segments, _CITYSCAPES_OFF_SCENE)


def of_voc(sample: Sample) -> Scene:
    """An object is the pixels that agree in both masks."""
    assert sample.legend
    if sample.object_path is None:
        return of_classes(sample)
    classes = read_class_mask(sample.label_path, sample.legend)
    objects = read_ids(sample.object_path)
    if objects.shape != classes.shape:
        raise WildsegError(f"{sample.object_path}: differs in size from {sample.label_path}")
    values = np.where(classes < 0, classes, classes.astype(np.int64) << _OBJECT_BITS | objects)
    categories = {annotation.id: annotation.category for annotation in sample.annotations}
    owners: dict[object, Segment] = {}
    segments = {}
    for value in distinct(values):
        if category := categories.get(value >> _OBJECT_BITS):
            key = value if category.isthing else category
            segments[value] = owners.setdefault(key, Segment(len(owners) + 1, category))
    return _scene(values, segments, ignored=(IGNORED,))


def _scene(values: np.ndarray, segments: Mapping[int, Segment], ignored: tuple[int, ...]) -> Scene:
    """`segments` is by value, and values may share one. Any other, such as a hidden class's, is void."""
    id_of = {value: segment.id for value, segment in segments.items()} | dict.fromkeys(ignored, IGNORED_ID)
    ids = np.array([VOID_ID, *id_of.values()], np.int32)[renumber(values, id_of)]
    return Scene(ids, measure(list(dict.fromkeys(segments.values())), ids))


def _stray_value(sample: Sample, value: int) -> WildsegError:
    return WildsegError(f"{sample.label_path}: the value {value} belongs to no class")
