"""Turn a sample's annotations into pixels."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from hotcoco import mask as rle

from wildseg.core.id_maps import distinct
from wildseg.core.scene import VOID_ID, Scene
from wildseg.core.segment import Segment, measure
from wildseg.datasets.label_images import IGNORED, read_class_mask, read_ids
from wildseg.datasets.samples import Annotation, Sample
from wildseg.media.images import check_size, upright_size_hw
from wildseg.support.errors import WildsegError, reason

IGNORED_ID = -1  # in a true id map: scored like void, but never trained on
_WHITE = 0xFFFFFF  # what IGNORED_ID becomes in a PNG
VIPSEG_CLASSES = 124  # a greater value in its masks is 100 * class + object


@dataclass(frozen=True)
class Labels:
    """One image's truth. Areas and boxes come from the pixels, whatever the file states."""

    scene: Scene
    labels_background: bool  # if not, the unlabelled area mixes background and objects
    boxed_ids: frozenset[int] = frozenset()  # segments that have no mask: their pixels are their box
    unlisted_ids: tuple[int, ...] = ()  # in a panoptic PNG but not in the annotations, and so void

    def resized(self, size_hw: tuple[int, int]) -> Labels:
        """Boxes are scaled and not measured again, so that they keep their precision."""
        height, width = size_hw
        ids = self.scene.ids
        across, down = width / ids.shape[1], height / ids.shape[0]
        segments = tuple(
            replace(s, bbox=(s.bbox[0] * across, s.bbox[1] * down, s.bbox[2] * across, s.bbox[3] * down))
            for s in self.scene.segments
        )
        ids = cv2.resize(ids, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        return replace(self, scene=Scene(ids, segments))

    def cropped(self, region: tuple[slice, slice]) -> Labels:
        ids = np.ascontiguousarray(self.scene.ids[region])
        return replace(self, scene=Scene(ids, measure(self.scene.segments, ids)))

    def mirrored(self) -> Labels:
        width = self.scene.ids.shape[1]
        segments = tuple(replace(s, bbox=(width - s.xyxy[2], *s.bbox[1:])) for s in self.scene.segments)
        return replace(self, scene=Scene(np.ascontiguousarray(self.scene.ids[:, ::-1]), segments))


def read_labels(sample: Sample) -> Labels:
    if sample.label_format == "instances":
        return _paint_instances(sample)
    if sample.label_format == "classes":
        return Labels(_split_class_mask(sample), labels_background=True)
    if sample.label_format == "tracks":
        return Labels(_split_track_mask(sample), labels_background=True)
    ids = read_ids(sample.label_path)
    segments = measure([_segment(annotation) for annotation in sample.annotations], ids)
    if sum(segment.area for segment in segments) == np.count_nonzero(ids):
        return Labels(Scene(ids, segments), True)
    unlisted = set(distinct(ids)) - {VOID_ID, *(segment.id for segment in segments)}
    where = np.isin(ids, list(unlisted))
    ids[where] = np.where(ids[where] == _WHITE, IGNORED_ID, VOID_ID)
    return Labels(Scene(ids, segments), True, unlisted_ids=tuple(sorted(unlisted - {_WHITE})))


def check_same_size(sample: Sample, labels: Labels, image_hw: tuple[int, ...]) -> None:
    height, width = image_hw
    label_height, label_width = labels.scene.ids.shape
    if (height, width) != (label_height, label_width):
        raise WildsegError(
            f"{sample.image_path} is {width}x{height} when upright, "
            f"but its labels in {sample.label_path} are {label_width}x{label_height}"
        )


def encoded_mask(mask: np.ndarray) -> dict[str, object]:
    """(H, W) bool, as a COCO file holds it."""
    return {
        "size": list(mask.shape),
        "counts": rle.encode(np.asfortranarray(mask.view(np.uint8)))["counts"].decode(),
    }


def _segment(annotation: Annotation) -> Segment:
    return Segment(annotation.id, annotation.category, iscrowd=annotation.iscrowd)


def _split_class_mask(sample: Sample) -> Scene:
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


def _split_track_mask(sample: Sample) -> Scene:
    """An object's value is its id throughout the video."""
    assert sample.legend
    ids = read_ids(sample.label_path)
    categories = {a.id: a.category for a in sample.annotations}
    segments = {}
    for value in filter(None, distinct(ids)):
        number = value if value <= VIPSEG_CLASSES else value // 100
        if number not in sample.legend.values:
            raise WildsegError(f"{sample.label_path}: the value {value} belongs to no class")
        # A hidden class becomes void, and all of a stuff class is one segment.
        key = 0 if number not in categories else value if categories[number].isthing else number
        if key != value:
            ids[ids == value] = key
        if key:
            segments[key] = Segment(key, categories[number])
    return Scene(ids, measure(list(segments.values()), ids))


def _paint_instances(sample: Sample) -> Labels:
    height, width = sample.size_hw or upright_size_hw(sample.image_path)
    check_size(f"{sample.label_path}: image {sample.image_id}", width, height)
    patches = []
    boxed_ids = set()
    # Numbered by order, so that a deleted annotation leaves no gap.
    for number, annotation in enumerate(sample.annotations, 1):
        try:
            mask, left, top = _rasterise(annotation, height, width)
        except (TypeError, ValueError, KeyError, IndexError, OverflowError) as error:
            raise WildsegError(
                f"{sample.label_path}: a {annotation.category.name!r} in {sample.image_path.name} "
                f"has a faulty outline or box ({reason(error)})"
            ) from error
        segment = replace(_segment(annotation), id=number).measured(mask, left, top)
        x0, y0, x1, y1 = map(int, segment.xyxy)
        if segment.area:
            patches.append((segment, mask[y0 - top : y1 - top, x0 - left : x1 - left].copy()))
        if annotation.segmentation is None:
            boxed_ids.add(number)
    ids = np.zeros((height, width), np.int32)
    # Where outlines overlap, the smaller object is taken to lie in front: a cup on its table.
    stuff: dict[str, Segment] = {}  # all outlines of a stuff class are one segment
    for segment, patch in sorted(
        patches, key=lambda p: (p[0].isthing, not p[0].iscrowd, p[0].id not in boxed_ids, -p[0].area)
    ):
        x0, y0, x1, y1 = map(int, segment.xyxy)
        ids[y0:y1, x0:x1][patch] = (
            segment if segment.isthing else stuff.setdefault(segment.name, segment)
        ).id
    segments = [segment for segment, _ in patches if segment.isthing]
    segments += [replace(segment, iscrowd=False).measured(ids == segment.id) for segment in stuff.values()]
    return Labels(Scene(ids, tuple(segments)), bool(stuff), frozenset(boxed_ids))


def _rasterise(annotation: Annotation, height: int, width: int) -> tuple[np.ndarray, int, int]:
    """A bool mask, and the left and top of its corner."""
    outline = annotation.segmentation
    if outline is None:
        if annotation.bbox is None:
            raise ValueError("it has neither")
        x, y, box_width, box_height = map(float, annotation.bbox)
        if min(box_width, box_height) < 0:
            raise ValueError("its width or height is negative")
        left, top = max(round(x), 0), max(round(y), 0)
        right, bottom = min(round(x + box_width), width), min(round(y + box_height), height)
        return np.ones((max(bottom - top, 0), max(right - left, 0)), bool), left, top
    if isinstance(outline, dict):
        if list(outline["size"]) != [height, width]:
            raise ValueError(f"its mask is {outline['size']}, but the image is {[height, width]}")
        encoded = rle.frPyObjects(outline, height, width) if isinstance(outline["counts"], list) else outline
        if _falls_short(encoded, height * width):
            raise ValueError("its run lengths do not fill the image")
    else:
        polygons = [
            np.asarray(p, float).ravel() for p in (outline if isinstance(outline[0], list) else [outline])
        ]
        if any(not (np.abs(points) <= 10 * max(height, width)).all() for points in polygons):
            raise ValueError("a point lies far outside the image")
        drawable = [points.tolist() for points in polygons if len(points) >= 6]
        if not drawable:
            return np.zeros((0, 0), bool), 0, 0
        encoded = rle.merge(rle.frPyObjects(drawable, height, width))
    return rle.decode(encoded).view(bool), 0, 0


def _falls_short(encoded: dict[str, Any], pixels: int) -> bool:
    """The decoder refuses only runs that are too long, so it is asked whether they fit one pixel less."""
    try:
        rle.decode({"size": [pixels - 1, 1], "counts": encoded["counts"]})
    except ValueError:
        return False
    return True
