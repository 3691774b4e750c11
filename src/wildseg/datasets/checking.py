"""`check`: what a data set holds, and what is wrong with it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wildseg.core.scene import VOID_ID
from wildseg.datasets.hidden import HiddenSpec, parse_hidden
from wildseg.datasets.labels import (
    Labels,
    check_same_size,
    check_some_pixel_is_labelled,
    read_labels,
)
from wildseg.datasets.layouts import only_labelled, read_dataset
from wildseg.datasets.samples import IGNORED_ID, Sample
from wildseg.media.contact_sheet import TILE_SIDE, save_contact_sheet
from wildseg.media.images import read_image
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike
from wildseg.support.progress import progress_bar

_TILES = 24


@dataclass(frozen=True)
class ClassCount:
    id: int
    isthing: bool
    images: int
    instances: int  # less crowds; segments, for stuff
    pixels: int


@dataclass(frozen=True)
class DataReport:
    """Counts are over the images that could be read."""

    source: Path
    images: int
    label_kinds: dict[str, int]  # images by kind: boxes, or their label format
    classes: dict[str, ClassCount]
    pixels: int
    void_share: float  # of the pixels, from 0 to 1: those with no label
    ignored_share: float
    notes: tuple[str, ...]  # what was left out, or read in a way of its own
    faults: tuple[str, ...]
    sheet: Path | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"source": str(self.source), "sheet": self.sheet and str(self.sheet)}


def check(
    data: PathLike, *, split: str = "train", unknown: HiddenSpec = None, sheet: PathLike | None = None
) -> DataReport:
    """Read every image and label as `train` would. `sheet` is where to save a contact sheet."""
    dataset = only_labelled(read_dataset(data, split))
    if unknown is not None:
        dataset = parse_hidden(unknown, dataset.classes).apply(dataset)
    shown = set(np.linspace(0, len(dataset.samples) - 1, _TILES).round().tolist()) if sheet else set()
    tally = _Tally()
    faults = []
    tiles = []
    with progress_bar() as bar:
        for place, sample in enumerate(bar.track(dataset.samples, description="Checking")):
            try:
                image, labels = _read(sample)
            except WildsegError as error:
                faults.append(str(error))
                continue
            faults += _lesser_faults(sample, labels, has_hidden=unknown is not None)
            tally.add(sample, labels)
            if place in shown:
                tiles.append((_tile(image, labels), sample.file_name))
    if not faults and not tally.images:
        try:
            check_some_pixel_is_labelled(dataset.samples)
        except WildsegError as error:
            faults.append(f"{dataset.source}: {error}")
    classes = {
        c.name: ClassCount(
            c.id, c.isthing, tally.images[c.name], tally.instances[c.name], tally.pixels[c.name]
        )
        for c in dataset.classes
        if tally.images[c.name] or not c.is_unknown
    }
    return DataReport(
        source=dataset.source,
        images=len(dataset.samples),
        label_kinds=dict(tally.kinds),
        classes=classes,
        pixels=tally.all_pixels,
        void_share=tally.void_pixels / max(tally.all_pixels, 1),
        ignored_share=tally.ignored_pixels / max(tally.all_pixels, 1),
        notes=(*dataset.notes, *tally.notes()),
        faults=tuple(faults),
        sheet=save_contact_sheet(tiles, Path(sheet)) if sheet and tiles else None,
    )


class _Tally:
    def __init__(self) -> None:
        self.kinds = Counter[str]()
        self.images = Counter[str]()  # these four by class name
        self.instances = Counter[str]()
        self.pixels = Counter[str]()
        self.crowds = Counter[str]()
        self.all_pixels = 0
        self.void_pixels = 0
        self.ignored_pixels = 0
        self.lost_objects = 0

    def add(self, sample: Sample, labels: Labels) -> None:
        ids = labels.scene.ids
        segments = [segment for segment in labels.scene.segments if segment.area]
        self.kinds["boxes" if labels.boxed_ids else sample.label_format] += 1
        self.images.update({segment.name for segment in segments})
        for segment in segments:
            is_crowd = segment.isthing and segment.iscrowd
            (self.crowds if is_crowd else self.instances)[segment.name] += 1
            self.pixels[segment.name] += segment.area
        if sample.label_format == "instances":
            self.lost_objects += _objects_without_pixels(sample, labels) - labels.strays
        self.all_pixels += ids.size
        self.void_pixels += int(np.count_nonzero(ids == VOID_ID))
        self.ignored_pixels += int(np.count_nonzero(ids == IGNORED_ID))

    def notes(self) -> Iterator[str]:
        if self.crowds:
            yield f"Crowds teach no object, and are not counted as instances: {self.crowds.total():,}"
        if self.lost_objects > 0:
            yield f"Objects thinner than a pixel, or hidden by others, are left out: {self.lost_objects:,}"


def _read(sample: Sample) -> tuple[np.ndarray, Labels]:
    if sample.fault:
        raise WildsegError(sample.fault)
    if not sample.image_path.exists():
        raise WildsegError(
            f"{sample.label_path}: its photo {sample.file_name} is not found, at or near {sample.image_path}"
        )
    image = read_image(sample.image_path)
    labels = read_labels(sample)
    check_same_size(sample, labels, image.shape[:2])
    return image, labels


def _lesser_faults(sample: Sample, labels: Labels, *, has_hidden: bool) -> Iterator[str]:
    """Those that leave the rest of the image's labels usable."""
    path = sample.label_path
    if labels.unlisted_ids and not has_hidden:
        yield f"{path}: id {labels.unlisted_ids[0]} is in the PNG but not in the JSON"
    if labels.strays:
        yield f"{path}: {labels.strays} objects of {sample.file_name} lie outside it, and cover no pixel"
    if sample.label_format == "panoptic" and (empty := _objects_without_pixels(sample, labels)):
        yield f"{path}: {empty} objects of {sample.file_name} cover no pixel"


def _objects_without_pixels(sample: Sample, labels: Labels) -> int:
    listed = sum(annotation.category.isthing for annotation in sample.annotations)
    return listed - sum(1 for segment in labels.scene.segments if segment.isthing and segment.area)


def _tile(image: np.ndarray, labels: Labels) -> Image.Image:
    scale = TILE_SIDE / max(image.shape[:2])
    height, width = (max(round(side * scale), 1) for side in image.shape[:2])
    small = np.asarray(Image.fromarray(image).resize((width, height), reducing_gap=2))
    return replace(labels.resized((height, width)).scene, image=small).draw()
