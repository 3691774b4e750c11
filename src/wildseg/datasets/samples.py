"""A data set in memory: what is labelled in each image, without the pixels."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from wildseg.core.classes import Category, ClassTable
from wildseg.datasets.label_images import Legend

# panoptic: ids in a PNG. instances: a polygon, RLE or only a box for each object. classes: values in a PNG.
# tracks (VIPSeg's) and cityscapes: values in a PNG that tell a class and an object.
# voc: a PNG of classes, and perhaps one of objects. none: a photo that nobody has labelled.
LabelFormat = Literal["panoptic", "instances", "classes", "tracks", "cityscapes", "voc", "none"]

IGNORED_ID = -1  # in a true id map: scored like void, but never trained on


@dataclass(frozen=True, slots=True)
class Annotation:
    category: Category
    id: int  # the value of its pixels, where the labels are a PNG
    iscrowd: bool = False
    bbox: list[float] | None = None
    segmentation: Any = None  # COCO's run lengths, or a list of polygons and patches
    layer: int = field(default=0, repr=False)  # a higher one lies in front


@dataclass(frozen=True, slots=True)
class Sample:
    image_id: int | str
    image_path: Path
    label_format: LabelFormat
    label_path: Path  # the PNG, or the file that holds the outlines
    annotations: tuple[Annotation, ...]
    size_hw: tuple[int, int] | None = None  # as the annotations state it
    tags: Mapping[str, Any] = field(default_factory=dict)  # the image's entry in a COCO file
    legend: Legend | None = None  # of a class mask
    video: str | None = None  # a video's frames are listed together, in order
    object_path: Path | None = None  # VOC's second PNG
    blanks: tuple[Annotation, ...] = ()  # shapes whose pixels are void or ignored, as their id says
    is_normalised: bool = False  # coordinates go from 0 to 1
    fault: str | None = None  # why its labels cannot be used

    @classmethod
    def unlabelled(cls, photo: Path, root: Path) -> Sample:
        tags = tags_of(photo, root)
        return cls(tags["file_name"], photo, "none", photo, (), tags=tags)

    @property
    def file_name(self) -> str:
        """The image's path within its data set."""
        return str(self.tags.get("file_name", self.image_path.name)).replace("\\", "/")


@dataclass(frozen=True)
class Dataset:
    source: Path
    classes: ClassTable
    samples: tuple[Sample, ...]
    notes: tuple[str, ...] = ()  # what the reader left out or took a view on

    def without(self, names: Collection[str]) -> Dataset:
        """The data set as if these classes had never been annotated."""
        kept = {name: category for name, category in self.classes.by_name.items() if name not in names}
        return self.relabelled(self.classes.without(names), kept)

    def relabelled(self, classes: ClassTable, targets: Mapping[str, Category]) -> Dataset:
        """Each annotation gets the target of its class's name, or is dropped if there is none."""
        # By identity: all samples of class masks share one tuple, and should go on doing so.
        tuples = {id(sample.annotations): sample.annotations for sample in self.samples}
        changed = {
            key: tuple(
                replace(a, category=targets[a.category.name])
                for a in annotations
                if a.category.name in targets
            )
            for key, annotations in tuples.items()
        }
        samples = tuple(replace(s, annotations=changed[id(s.annotations)]) for s in self.samples)
        return replace(self, classes=classes, samples=samples)


def tags_of(photo: Path, root: Path) -> dict[str, str]:
    within = photo.parts[: len(root.parts)] == root.parts
    return {"file_name": "/".join(photo.parts[len(root.parts) :]) if within else photo.name}


def joined(parts: list[Dataset], key: Callable[[Sample], Hashable]) -> Dataset:
    """Classes join by name. Samples of the same key count once."""
    if len(parts) == 1:
        return parts[0]
    classes = ClassTable.union(part.classes for part in parts)
    samples = [sample for part in parts for sample in part.relabelled(classes, classes.by_name).samples]
    notes = tuple(note for part in parts for note in part.notes)
    return Dataset(parts[0].source, classes, tuple({key(s): s for s in samples}.values()), notes)


def stated_size_hw(height: Any, width: Any) -> tuple[int, int] | None:
    """None where a label file leaves it out, or writes 0."""
    size_hw = (int(float(height or 0)), int(float(width or 0)))
    return size_hw if all(size_hw) else None
