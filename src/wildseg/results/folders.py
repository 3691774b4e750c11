"""Write scenes as a COCO panoptic data set."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from PIL import Image

from wildseg.core.classes import Category, ClassTable
from wildseg.core.scene import Scene
from wildseg.core.segment import Segment
from wildseg.datasets.label_images import read_ids, write_ids, write_png
from wildseg.media.crops import crop
from wildseg.media.images import save_image
from wildseg.results.coco_files import write_coco
from wildseg.results.journal import Entry
from wildseg.results.origins import absent_videos
from wildseg.support.jobs import STATE_FOLDER

RESULTS_FILE = "panoptic.json"
UNKNOWN_SCORES = "unknown-score"
_MAP_FOLDERS = ("confidence", UNKNOWN_SCORES)
_CROP_SIDE = 256

Entries = Callable[[], Iterable[Entry]]  # read several times and never held, since a video can have millions


@dataclass(frozen=True)
class PanopticFolder:
    folder: Path
    classes: ClassTable
    has_maps: bool = False
    has_extras: ClassVar[bool] = True  # crops, tables, and overlays by default
    index_files: ClassVar[tuple[str, ...]] = (RESULTS_FILE,)

    @property
    def object_classes(self) -> tuple[Category, ...]:
        return *self.classes.things, self.classes.unknown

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
            maps = scene.confidence(), scene.unknown_scores()
            for path, values in zip(self._map_paths(name), maps, strict=True):
                write_png(path, as_levels(values))
        return {
            "name": name,
            "size_hw": scene.ids.shape,
            "segments": [segment.to_coco() for segment in scene.segments],
        }

    def files(self, entry: Entry) -> list[Path]:
        """All that `write_labels` may have written."""
        return [self.labels_path(entry["name"]), *(self._map_paths(entry["name"]) if self.has_maps else ())]

    def read_scene(self, entry: Entry) -> Scene:
        segments = tuple(Segment.from_coco(info, self.classes) for info in entry["segments"])
        return Scene(
            self._read_ids(self.labels_path(entry["name"]), segments), segments, classes=self.classes
        )

    def write_index(self, entries: Entries) -> None:
        annotations = (
            {"image_id": image_id, "file_name": f"{entry['name']}.png", "segments_info": entry["segments"]}
            for image_id, entry in _with_image_ids(entries())
        )
        write_coco(self.folder / RESULTS_FILE, _with_image_ids(entries()), annotations, self.classes)

    def _map_paths(self, name: str) -> list[Path]:
        return [self.folder / kind / f"{name}.png" for kind in _MAP_FOLDERS]

    def _write_png(self, path: Path, scene: Scene) -> None:
        write_ids(path, scene.ids)

    def _read_ids(self, path: Path, segments: tuple[Segment, ...]) -> np.ndarray:
        return read_ids(path)


def as_levels(values: np.ndarray) -> np.ndarray:
    """From 0..1 to 16 bits."""
    return (values * 65535).round().astype(np.uint16)


def result_files(folder: Path) -> list[Path]:
    """A results folder's index of its images, and that of each video that its last run had."""
    absent = absent_videos(folder)
    videos = sorted(folder.glob(f"*/{RESULTS_FILE}")) if (folder / STATE_FOLDER).is_dir() else []
    return [*folder.glob(RESULTS_FILE), *(path for path in videos if path.parent.name not in absent)]


def _with_image_ids(entries: Iterable[Entry]) -> Iterator[tuple[int | str, Entry]]:
    """A name of digits is its number, unless an earlier one (01 before 1) has taken that."""
    taken: set[int | str] = set()
    for entry in entries:
        name = entry["name"]
        number = int(name) if name.isdecimal() else name
        yield f"{name}.png" if number in taken else number, entry
        taken.add(number)
