"""What `--format` chooses: results for other tools, as variations on the panoptic folder."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from wildseg.core.classes import Category
from wildseg.core.polygons import joined
from wildseg.core.scene import Scene
from wildseg.core.segment import Segment
from wildseg.datasets.label_images import read_ids, write_png
from wildseg.datasets.mask_folders import CLASS_FILE
from wildseg.datasets.outlines import encoded_mask
from wildseg.media.images import save_image
from wildseg.results.coco_files import write_coco
from wildseg.results.folders import Entries, PanopticFolder
from wildseg.results.journal import Entry
from wildseg.support.errors import WildsegError, unknown_name
from wildseg.support.files import write_bytes, write_json

INSTANCES_FILE = "instances.json"
YOLO_FILE = "yolo/data.yaml"


class ClassIndexFolder(PanopticFolder):
    """VSPW's submission format: a pixel holds its class's place in classes.json, from 0; 255 is none."""

    has_extras = False  # a submission holds nothing else
    index_files = (CLASS_FILE,)

    def labels_path(self, name: str) -> Path:
        return self.folder / f"{name}.png"

    def write_index(self, entries: Entries) -> None:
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


class InstancesFolder(PanopticFolder):
    """Adds the objects as COCO instances. Its images count from 1, as most tools take no other ids."""

    index_files = (*PanopticFolder.index_files, INSTANCES_FILE)

    def write_index(self, entries: Entries) -> None:
        annotations = ({**each, "id": number} for number, each in enumerate(self._annotations(entries), 1))
        write_coco(self.folder / INSTANCES_FILE, enumerate(entries(), 1), annotations, self.object_classes)
        super().write_index(entries)

    def _annotations(self, entries: Entries) -> Iterator[dict[str, Any]]:
        for image_id, entry in enumerate(entries(), 1):
            scene = self.read_scene(entry)
            for segment in scene.objects:
                yield segment.to_coco() | {
                    "image_id": image_id,
                    "segment_id": segment.id,
                    "segmentation": encoded_mask(scene.mask(segment)),
                }


class YoloFolder(PanopticFolder):
    """Adds a data set of the objects' polygons, with a copy of each image that is upright as they are."""

    index_files = (*PanopticFolder.index_files, YOLO_FILE)

    def write_labels(self, name: str, scene: Scene) -> Entry:
        self._write_polygons(name, scene)  # first, since an image without them counts as background
        if scene.image is not None:
            save_image(self._image_path(name), Image.fromarray(scene.image), quality=95, subsampling=0)
        return super().write_labels(name, scene)

    def write_index(self, entries: Entries) -> None:
        for entry in entries():
            if "time" in entry["image"]:  # a track's class is settled only now
                self._write_polygons(entry["name"], self.read_scene(entry))
        names = {number: category.name for category, number in self._numbers.items()}
        settings = {"train": "images", "val": "images", "names": names}
        text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
        write_bytes(self.folder / YOLO_FILE, text.encode())
        super().write_index(entries)

    def files(self, entry: Entry) -> list[Path]:
        return [*super().files(entry), self._image_path(entry["name"]), self._polygons_path(entry["name"])]

    def _write_polygons(self, name: str, scene: Scene) -> None:
        """A line has one polygon, so an object's parts are joined."""
        lines = []
        for segment in scene.objects:
            if parts := scene.polygons(segment):
                shares = (joined(parts) / scene.ids.shape[::-1]).ravel()
                lines.append(f"{self._numbers[segment.category]} {' '.join(f'{s:.6f}' for s in shares)}\n")
        write_bytes(self._polygons_path(name), "".join(lines).encode())

    @cached_property
    def _numbers(self) -> dict[Category, int]:
        return {category: number for number, category in enumerate(self.object_classes)}

    def _image_path(self, name: str) -> Path:
        return self.folder / "yolo/images" / f"{name}.jpg"

    def _polygons_path(self, name: str) -> Path:
        return self.folder / "yolo/labels" / f"{name}.txt"


_FORMATS = {
    "coco": PanopticFolder,
    "instances": InstancesFolder,
    "yolo": YoloFolder,
    "vspw": ClassIndexFolder,
}


def folder_kind(format: str) -> type[PanopticFolder]:
    if format not in _FORMATS:
        raise unknown_name("format", format, _FORMATS)
    return _FORMATS[format]
