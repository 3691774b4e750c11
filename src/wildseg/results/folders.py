"""Write scenes as a COCO panoptic data set, or as class-index PNGs."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from PIL import Image

from wildseg.core.classes import ClassTable
from wildseg.core.scene import Scene
from wildseg.core.segment import Segment
from wildseg.datasets.label_images import read_ids, write_ids, write_png
from wildseg.datasets.mask_folders import CLASS_FILE
from wildseg.media.crops import crop
from wildseg.media.images import save_image
from wildseg.results.journal import Entry
from wildseg.support.errors import WildsegError, unknown_name
from wildseg.support.files import atomic, write_json
from wildseg.support.jobs import STATE_FOLDER

FORMAT_VERSION = 1
RESULTS_FILE = "panoptic.json"
UNKNOWN_SCORES = "unknown-score"
_CROP_SIDE = 256


@dataclass(frozen=True)
class PanopticFolder:
    folder: Path
    classes: ClassTable
    has_maps: bool = False
    has_extras: ClassVar[bool] = True  # crops, and a video's table of tracks

    def labels_path(self, name: str) -> Path:
        return self.folder / "panoptic" / f"{name}.png"

    def crop_path(self, name: str | None, segment_id: int) -> Path:
        """Of an unknown object in the image `name`, or with no name, of a video's track."""
        return self.folder / (
            f"tracks/{segment_id}.jpg" if name is None else f"unknowns/{name}-{segment_id}.jpg"
        )

    def write_crop(self, name: str | None, scene: Scene, segment: Segment) -> None:
        if self.has_extras and scene.image is not None:
            picture = Image.fromarray(crop(scene.image, segment.xyxy))
            picture.thumbnail((_CROP_SIDE, _CROP_SIDE))
            save_image(self.crop_path(name, segment.id), picture, quality=95)

    def write_labels(self, name: str, scene: Scene) -> Entry:
        self._write_png(self.labels_path(name), scene)
        if self.has_maps:
            for folder, values in (
                ("confidence", scene.confidence()),
                (UNKNOWN_SCORES, scene.unknown_scores()),
            ):
                write_png(self.folder / folder / f"{name}.png", as_levels(values))
        return {
            "name": name,
            "size_hw": scene.ids.shape,
            "segments": [segment.to_coco() for segment in scene.segments],
        }

    def read_scene(self, entry: Entry) -> Scene:
        segments = tuple(Segment.from_coco(info, self.classes) for info in entry["segments"])
        return Scene(self._read_ids(self.labels_path(entry["name"]), segments), segments)

    def write_index(self, entries: Callable[[], Iterable[Entry]]) -> None:
        """The entries are read twice and never held, since a video can have millions."""
        images = (
            {"id": image_id, **entry["image"], "height": entry["size_hw"][0], "width": entry["size_hw"][1]}
            for image_id, entry in _with_image_ids(entries())
        )
        annotations = (
            {"image_id": image_id, "file_name": f"{entry['name']}.png", "segments_info": entry["segments"]}
            for image_id, entry in _with_image_ids(entries())
        )
        categories = (category.to_coco() for category in self.classes)
        info = {"description": "Model-labelled by wildseg", "format_version": FORMAT_VERSION}
        with atomic(self.folder / RESULTS_FILE) as scratch, scratch.open("w", encoding="utf-8") as file:
            file.write(f'{{"info": {json.dumps(info)}')
            for key, items in (("images", images), ("annotations", annotations), ("categories", categories)):
                file.write(f',\n"{key}": [')
                file.writelines(
                    f"{',' if place else ''}\n{json.dumps(item)}" for place, item in enumerate(items)
                )
                file.write("]")
            file.write("}\n")

    def _write_png(self, path: Path, scene: Scene) -> None:
        write_ids(path, scene.ids)

    def _read_ids(self, path: Path, segments: tuple[Segment, ...]) -> np.ndarray:
        return read_ids(path)


class ClassIndexFolder(PanopticFolder):
    """VSPW's submission format: a pixel holds its class's place in classes.json, from 0; 255 is none."""

    has_extras = False  # a submission holds nothing else

    def labels_path(self, name: str) -> Path:
        return self.folder / f"{name}.png"

    def write_index(self, entries: Callable[[], Iterable[Entry]]) -> None:
        write_json(self.folder / CLASS_FILE, [category.to_coco() for category in self.classes.known])

    def _write_png(self, path: Path, scene: Scene) -> None:
        if len(self.classes.known) > 255:
            raise WildsegError("class-index PNGs hold at most 255 classes; use the coco format")
        write_png(path, (scene.class_map(self.classes.known) - 1).astype(np.uint8))

    def _read_ids(self, path: Path, segments: tuple[Segment, ...]) -> np.ndarray:
        """Objects of one class cannot be told apart here, so one of them takes all their pixels."""
        by_class = {segment.category: segment.id for segment in segments}
        table = np.zeros(256, np.int32)
        table[: len(self.classes.known)] = [by_class.get(category, 0) for category in self.classes.known]
        return table[read_ids(path)]


def as_levels(values: np.ndarray) -> np.ndarray:
    """From 0..1 to 16 bits."""
    return (values * 65535).round().astype(np.uint16)


def result_files(folder: Path) -> list[Path]:
    """A results folder's index of its images, and that of each of its videos."""
    videos = [path for path in sorted(folder.glob(f"*/{RESULTS_FILE}")) if (folder / STATE_FOLDER).is_dir()]
    return [*folder.glob(RESULTS_FILE), *videos]


def folder_kind(format: str) -> type[PanopticFolder]:
    kinds = {"coco": PanopticFolder, "vspw": ClassIndexFolder}
    if format not in kinds:
        raise unknown_name("format", format, kinds)
    return kinds[format]


def _with_image_ids(entries: Iterable[Entry]) -> Iterator[tuple[int | str, Entry]]:
    """A name of digits is its number, unless an earlier one (01 before 1) has taken that."""
    taken: set[int | str] = set()
    for entry in entries:
        name = entry["name"]
        number = int(name) if name.isdecimal() else name
        yield f"{name}.png" if number in taken else number, entry
        taken.add(number)
