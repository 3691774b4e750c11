"""Named shapes drawn on photos, as YOLO, LabelMe, VOC and CVAT all keep them, made into a data set."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from wildseg.core.classes import Category, ClassTable, tidy_name
from wildseg.core.scene import VOID_ID
from wildseg.datasets.outlines import Box, Patch, Polygon
from wildseg.datasets.samples import IGNORED_ID, Annotation, Dataset, Sample, tags_of

# LabelMe's names for shapes that mark no class. The id is what their pixels get.
BLANKS = {
    "__ignore__": Category(IGNORED_ID, "__ignore__", isthing=True),
    "_background_": Category(VOID_ID, "_background_", isthing=True),
}


@dataclass(slots=True)
class Shape:
    name: str
    outline: Box | Polygon | Patch | None  # None for lines and points
    group: Hashable = None  # shapes of one name and group are one object
    layer: int = 0

    def __post_init__(self) -> None:
        self.name = tidy_name(self.name)
        if not self.name:
            raise ValueError("a shape has no class name")


@dataclass(frozen=True, slots=True)
class Drawing:
    """What is drawn on one photo."""

    photo: Path
    label_path: Path
    shapes: Sequence[Shape] = ()
    size_hw: tuple[int, int] | None = None
    fault: str | None = None


def drawn_dataset(
    root: Path, drawings: Sequence[Drawing], listed: Mapping[int, str], unlabelled: Iterable[Path] = ()
) -> Dataset:
    """Every class is a thing. `listed` gives classes their ids; the others follow, by name."""
    shapes = [shape for drawing in drawings for shape in drawing.shapes]
    ids = {name: number for number, name in sorted(listed.items(), reverse=True) if name not in BLANKS}
    unlisted = {shape.name for shape in shapes if shape.outline} - ids.keys() - BLANKS.keys()
    ids |= {name: number for number, name in enumerate(sorted(unlisted), max(listed, default=0) + 1)}
    categories = {name: Category(number, name, isthing=True) for name, number in ids.items()}
    samples = [_sample(root, drawing, categories) for drawing in drawings]
    samples += [Sample.unlabelled(photo, root) for photo in unlabelled]
    lines = sum(not shape.outline for shape in shapes)
    notes = (f"Lines and points have no area, and are left out: {lines:,}",) if lines else ()
    return Dataset(root, ClassTable.of(categories.values()), tuple(samples), notes)


def _sample(root: Path, drawing: Drawing, categories: Mapping[str, Category]) -> Sample:
    objects = defaultdict(list)
    for place, shape in enumerate(drawing.shapes):
        if shape.outline:
            objects[place if shape.group is None else (shape.name, shape.group)].append(shape)
    annotations: list[Annotation] = []
    blanks: list[Annotation] = []
    for shapes in objects.values():
        name = shapes[0].name
        if name in BLANKS:
            blanks.append(_annotation(shapes, BLANKS[name], BLANKS[name].id))
        else:
            annotations.append(_annotation(shapes, categories[name], len(annotations) + 1))
    tags = tags_of(drawing.photo, root)
    return Sample(
        tags["file_name"], drawing.photo, "instances", drawing.label_path, tuple(annotations),
        drawing.size_hw, tags, blanks=tuple(blanks), fault=drawing.fault,
    )  # fmt: skip


def _annotation(shapes: list[Shape], category: Category, number: int) -> Annotation:
    layer = max(shape.layer for shape in shapes)
    outlines = [shape.outline for shape in shapes]
    # A box that is grouped with a mask or polygon only says again where the object is.
    parts = [outline for outline in outlines if not isinstance(outline, Box)]
    if parts:
        return Annotation(category, number, segmentation=parts, layer=layer)
    boxes = [outline for outline in outlines if isinstance(outline, Box)]
    return Annotation(category, number, bbox=list(functools.reduce(Box.union, boxes)), layer=layer)
