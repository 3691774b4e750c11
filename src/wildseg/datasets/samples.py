"""A data set in memory: what is labelled in each image, without the pixels."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from wildseg.core.classes import Category, ClassTable
from wildseg.datasets.label_images import Legend

# panoptic: ids in a PNG. instances: a polygon, RLE or only a box for each object. classes: values in a PNG.
# tracks: VIPSeg's values, which tell a class and an object.
LabelFormat = Literal["panoptic", "instances", "classes", "tracks"]


@dataclass(frozen=True, slots=True)
class Annotation:
    category: Category
    id: int  # the value of its pixels, where the labels are a PNG
    iscrowd: bool = False
    bbox: list[float] | None = None
    segmentation: Any = None


@dataclass(frozen=True, slots=True)
class Sample:
    image_id: int | str
    image_path: Path
    label_format: LabelFormat
    label_path: Path  # the PNG, or the JSON file that holds the outlines
    annotations: tuple[Annotation, ...]
    size_hw: tuple[int, int] | None = None  # as the annotations state it
    tags: Mapping[str, Any] = field(default_factory=dict)  # the image's entry in a COCO file
    legend: Legend | None = None  # of a class mask
    video: str | None = None  # a video's frames are listed together, in order

    @property
    def file_name(self) -> str:
        """The image's path within its data set."""
        return str(self.tags.get("file_name", self.image_path.name)).replace("\\", "/")


@dataclass(frozen=True)
class Dataset:
    source: Path
    classes: ClassTable
    samples: tuple[Sample, ...]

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
        return Dataset(
            self.source,
            classes,
            tuple(replace(s, annotations=changed[id(s.annotations)]) for s in self.samples),
        )


def joined(parts: list[Dataset], key: Callable[[Sample], Hashable]) -> Dataset:
    """Classes join by name. Samples of the same key count once."""
    if len(parts) == 1:
        return parts[0]
    classes = ClassTable.union(part.classes for part in parts)
    samples = [sample for part in parts for sample in part.relabelled(classes, classes.by_name).samples]
    return Dataset(parts[0].source, classes, tuple({key(sample): sample for sample in samples}.values()))
