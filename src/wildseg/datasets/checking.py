"""`check`: what a data set holds, and what is wrong with it."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wildseg.core.scene import VOID_ID
from wildseg.datasets.hidden import HiddenSpec, parse_hidden
from wildseg.datasets.labels import IGNORED_ID, Labels, check_same_size, read_labels
from wildseg.datasets.layouts import open_dataset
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
    instances: int  # segments, for stuff
    pixels: int


@dataclass(frozen=True)
class DataReport:
    """Counts are over the images that could be read."""

    source: Path
    images: int
    label_kinds: dict[str, int]  # images by kind: panoptic, classes, instances, boxes
    classes: dict[str, ClassCount]
    pixels: int
    void_share: float  # of the pixels, from 0 to 1: those with no label
    ignored_share: float
    faults: tuple[str, ...]
    sheet: Path | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"source": str(self.source), "sheet": self.sheet and str(self.sheet)}


def check(
    data: PathLike, *, split: str = "train", unknown: HiddenSpec = None, sheet: PathLike | None = None
) -> DataReport:
    """Read every image and label as `train` would. `sheet` is where to save a contact sheet."""
    dataset = open_dataset(data, split)
    if unknown is not None:
        dataset = parse_hidden(unknown, dataset.classes).apply(dataset)
    shown = set(np.linspace(0, len(dataset.samples) - 1, _TILES).round().tolist()) if sheet else set()
    kinds, images, instances, pixels = (Counter[str]() for _ in range(4))
    faults = []
    tiles = []
    all_pixels = 0
    void_pixels = 0
    ignored_pixels = 0
    with progress_bar() as bar:
        for place, sample in enumerate(bar.track(dataset.samples, description="Checking")):
            try:
                image = read_image(sample.image_path)
                labels = read_labels(sample)
                check_same_size(sample, labels, image.shape[:2])
            except WildsegError as error:
                faults.append(str(error))
                continue
            segments = [segment for segment in labels.scene.segments if segment.area]
            if labels.unlisted_ids and unknown is None:
                faults.append(
                    f"{sample.label_path}: id {labels.unlisted_ids[0]} is in the PNG but not in the JSON"
                )
            objects = sum(annotation.category.isthing for annotation in sample.annotations)
            if sample.legend is None and (empty := objects - sum(s.isthing for s in segments)):
                faults.append(f"{sample.label_path}: {empty} objects of {sample.file_name} cover no pixel")
            kinds["boxes" if labels.boxed_ids else sample.label_format] += 1
            images.update({segment.name for segment in segments})
            instances.update(segment.name for segment in segments)
            for segment in segments:
                pixels[segment.name] += segment.area
            all_pixels += labels.scene.ids.size
            void_pixels += int(np.count_nonzero(labels.scene.ids == VOID_ID))
            ignored_pixels += int(np.count_nonzero(labels.scene.ids == IGNORED_ID))
            if place in shown:
                tiles.append((_tile(image, labels), sample.file_name))
    classes = {
        c.name: ClassCount(c.id, c.isthing, images[c.name], instances[c.name], pixels[c.name])
        for c in dataset.classes
        if images[c.name] or not c.is_unknown
    }
    saved = save_contact_sheet(tiles, Path(sheet)) if sheet and tiles else None
    return DataReport(
        source=dataset.source,
        images=len(dataset.samples),
        label_kinds=dict(kinds),
        classes=classes,
        pixels=all_pixels,
        void_share=void_pixels / max(all_pixels, 1),
        ignored_share=ignored_pixels / max(all_pixels, 1),
        faults=tuple(faults),
        sheet=saved,
    )


def _tile(image: np.ndarray, labels: Labels) -> Image.Image:
    scale = TILE_SIDE / max(image.shape[:2])
    height, width = (max(round(side * scale), 1) for side in image.shape[:2])
    small = np.asarray(Image.fromarray(image).resize((width, height), reducing_gap=2))
    return replace(labels.resized((height, width)).scene, image=small).draw()
