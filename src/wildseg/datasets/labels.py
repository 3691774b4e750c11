"""Turn a sample's annotations into pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import ExifTags

from wildseg.core.id_maps import areas_and_boxes, distinct
from wildseg.core.scene import VOID_ID, Scene
from wildseg.core.segment import Segment, measure
from wildseg.datasets import mask_scenes
from wildseg.datasets.label_images import read_ids
from wildseg.datasets.outlines import rasterise
from wildseg.datasets.samples import IGNORED_ID, Sample
from wildseg.media.images import check_size, open_image, upright_size_hw
from wildseg.support.errors import WildsegError, reason

WHITE = 0xFFFFFF  # what IGNORED_ID becomes in a PNG


@dataclass(frozen=True)
class Labels:
    """One image's truth. Areas and boxes come from the pixels, whatever the file states."""

    scene: Scene
    labels_background: bool  # if not, the unlabelled area mixes background and objects
    boxed_ids: frozenset[int] = frozenset()  # segments that have no mask: their pixels are their box
    unlisted_ids: tuple[int, ...] = ()  # in a panoptic PNG but not in the annotations, and so void
    strays: int = 0  # how many shapes lie outside the image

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
    match sample.label_format:
        case "panoptic":
            return _read_panoptic(sample)
        case "classes":
            return Labels(mask_scenes.of_classes(sample), labels_background=True)
        case "tracks":
            return Labels(mask_scenes.of_vipseg(sample), labels_background=True)
        case "cityscapes":
            return Labels(mask_scenes.of_cityscapes(sample), labels_background=True)
        case "voc":
            scene = mask_scenes.of_voc(sample)
            return Labels(scene, labels_background=any(not s.isthing for s in scene.segments))
        case _:
            return _paint_instances(sample)


def listed_segments(sample: Sample) -> list[Segment]:
    """Of a panoptic sample, with no areas or boxes yet."""
    return [Segment(a.id, a.category, iscrowd=a.iscrowd) for a in sample.annotations]


def check_same_size(sample: Sample, labels: Labels, image_hw: tuple[int, ...]) -> None:
    height, width = image_hw
    label_height, label_width = labels.scene.ids.shape
    if (height, width) == (label_height, label_width):
        return
    fault = (
        f"{sample.image_path} is {width}x{height} when upright, "
        f"but its labels in {sample.label_path} are {label_width}x{label_height}"
    )
    with open_image(sample.image_path) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if (width, height) == (label_height, label_width) and orientation in (5, 6, 7, 8):
        # Tools differ in whether such labels were drawn on the turned photo, so no reading is safe.
        fault += (
            ": its EXIF tag turns it a quarter turn, and the labels ignore that. If they were drawn on the "
            "photo lying on its side, remove the tag (exiftool -Orientation= FILE); otherwise save the "
            "photo upright (mogrify -auto-orient FILE) and export the labels again"
        )
    raise WildsegError(fault)


def check_some_pixel_is_labelled(samples: Iterable[Sample]) -> None:
    """Reads no further than the first image that has a label."""
    ignoring = None  # the first sample that has ignored pixels
    cause = "no photo has an annotation"
    for sample in samples:
        scene = read_labels(sample).scene
        if any(segment.area for segment in scene.segments):
            return
        if sample.label_format == "classes" and (scene.ids == IGNORED_ID).any():
            ignoring = ignoring or sample
        elif sample.annotations and sample.legend:
            cause = f"masks such as {sample.label_path} hold only 0 or transparency, which mean void"
        elif sample.annotations:
            cause = f"annotations such as those in {sample.label_path} are empty or lie outside their photo"
    if ignoring:
        cause = (
            f"masks such as {ignoring.label_path} hold only 0 (void) and 255 (ignored). If 255 marks a "
            'class, say so in classes.json, as in {"255": "crack"}'
        )
    raise WildsegError(f"no pixel is labelled: {cause}")


def _read_panoptic(sample: Sample) -> Labels:
    ids = read_ids(sample.label_path)
    segments = measure(listed_segments(sample), ids)
    if sum(segment.area for segment in segments) == np.count_nonzero(ids):
        return Labels(Scene(ids, segments), True)
    unlisted = set(distinct(ids)) - {VOID_ID, *(segment.id for segment in segments)}
    where = np.isin(ids, list(unlisted))
    ids[where] = np.where(ids[where] == WHITE, IGNORED_ID, VOID_ID)
    return Labels(Scene(ids, segments), True, unlisted_ids=tuple(sorted(unlisted - {WHITE})))


def _paint_instances(sample: Sample) -> Labels:
    height, width = sample.size_hw or upright_size_hw(sample.image_path)
    check_size(f"{sample.label_path}: image {sample.image_id}", width, height)
    drawn = []
    boxed_ids = set()
    strays = 0
    # Numbered by order, so that a deleted annotation leaves no gap.
    for number, annotation in (*enumerate(sample.annotations, 1), *((b.id, b) for b in sample.blanks)):
        try:
            cutout = rasterise(annotation, (height, width), is_normalised=sample.is_normalised)
        except (TypeError, ValueError, KeyError, IndexError, OverflowError) as error:
            raise WildsegError(
                f"{sample.label_path}: a {annotation.category.name!r} in {sample.image_path.name} "
                f"has a faulty outline or box ({reason(error)})"
            ) from error
        if cutout is None:
            strays += 1
            continue
        segment = Segment(number, annotation.category, iscrowd=annotation.iscrowd).measured(*cutout)
        if annotation.segmentation is None and number > VOID_ID and segment.isthing:
            boxed_ids.add(number)
        # Within a layer, the smaller object is taken to lie in front: a cup on its table.
        depth = (
            annotation.layer,
            segment.isthing,
            not segment.iscrowd,
            number not in boxed_ids,
            -segment.area,
        )
        if segment.area:
            drawn.append((depth, segment, cutout))

    ids = np.zeros((height, width), np.int32)
    stuff: dict[str, Segment] = {}  # all outlines of a stuff class are one segment
    for _, segment, cutout in sorted(drawn, key=lambda each: each[0]):
        owner = (
            segment if segment.isthing else stuff.setdefault(segment.name, replace(segment, iscrowd=False))
        )
        ids[cutout.region][cutout.mask] = owner.id

    # An object keeps the box of its whole outline, but only the area that shows.
    things = [segment for _, segment, _ in drawn if segment.isthing and segment.id > VOID_ID]
    areas = areas_and_boxes(ids, [thing.id for thing in things])[0].tolist()
    things = [
        t if t.id in boxed_ids else replace(t, area=area) for t, area in zip(things, areas, strict=True)
    ]
    regions = measure(list(stuff.values()), ids) if stuff else ()
    segments = tuple(segment for segment in (*things, *regions) if segment.area)
    return Labels(Scene(ids, segments), bool(stuff), frozenset(boxed_ids), strays=strays)
