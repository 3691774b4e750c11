"""Write scenes as a COCO panoptic data set, or as class-index PNGs."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wildseg.classes import ClassTable
from wildseg.datasets.label_images import write_ids, write_png
from wildseg.datasets.mask_folders import CLASS_FILE
from wildseg.errors import WildsegError
from wildseg.files import atomic, write_json
from wildseg.scene import Scene, Segment

FORMAT_VERSION = 1
RESULTS_FILE = "panoptic.json"
_MAX_JPEG_SIDE = 65_500


class ResultsWriter:
    """Each finished image goes into a journal at once, so an interrupted run loses nothing.

    An image's `name` is the stem of its output files, and its `stamp` tells whether the source changed.
    """

    def __init__(self, folder: Path, classes: ClassTable, journal: Path, *, overlays: bool) -> None:
        self.folder, self.classes, self.overlays, self._journal = folder, classes, overlays, journal
        self._finished: dict[str, dict[str, Any]] = {}
        for line in journal.read_bytes().splitlines() if journal.exists() else ():
            with suppress(ValueError):  # cut off by a kill or a full disk
                entry = json.loads(line)
                self._finished[entry["name"]] = entry

    def has(self, name: str, stamp: str) -> bool:
        files = [self._labels_path(name), *([self._overlay_path(name)] if self.overlays else [])]
        return self._finished.get(name, {}).get("stamp") == stamp and all(path.exists() for path in files)

    def add(self, name: str, stamp: str, scene: Scene) -> None:
        self._write_labels(name, scene)
        if self.overlays:
            overlay = scene.draw()
            overlay.thumbnail((_MAX_JPEG_SIDE, _MAX_JPEG_SIDE))
            with atomic(self._overlay_path(name)) as scratch:
                overlay.save(scratch, "JPEG", quality=92, subsampling=0)
        segments = [_segment_info(segment) for segment in scene.segments]
        self._finished[name] = {
            "name": name,
            "stamp": stamp,
            "size_hw": scene.ids.shape,
            "segments": segments,
        }
        with self._journal.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps(self._finished[name]))

    def segments_info(self, name: str) -> list[dict[str, Any]]:
        return self._finished[name]["segments"]

    def write_index(self, file_names: dict[str, str]) -> None:
        """Write panoptic.json for these names, each with the file name of its source."""
        images, annotations = [], []
        for (name, file_name), image_id in zip(file_names.items(), _image_ids(list(file_names)), strict=True):
            height, width = self._finished[name]["size_hw"]
            images.append({"id": image_id, "file_name": file_name, "height": height, "width": width})
            annotations.append(
                {"image_id": image_id, "file_name": f"{name}.png", "segments_info": self.segments_info(name)}
            )
        content = {
            "info": {"description": "Model-labelled by wildseg", "format_version": FORMAT_VERSION},
            "images": images,
            "annotations": annotations,
            "categories": [category.to_coco() for category in self.classes],
        }
        write_json(self.folder / RESULTS_FILE, content)

    def _write_labels(self, name: str, scene: Scene) -> None:
        write_ids(self._labels_path(name), scene.ids)

    def _labels_path(self, name: str) -> Path:
        return self.folder / "panoptic" / f"{name}.png"

    def _overlay_path(self, name: str) -> Path:
        return self.folder / "overlay" / f"{name}.jpg"


class ClassIndexWriter(ResultsWriter):
    """VSPW's submission format: a pixel holds its class's place in classes.json, from 0; 255 is none."""

    def write_index(self, file_names: dict[str, str]) -> None:
        write_json(self.folder / CLASS_FILE, [category.to_coco() for category in self.classes.known])

    def _write_labels(self, name: str, scene: Scene) -> None:
        if len(self.classes.known) > 255:
            raise WildsegError("class-index PNGs hold at most 255 classes; use the coco format")
        write_png(self._labels_path(name), (scene.class_map(self.classes.known) - 1).astype(np.uint8))

    def _labels_path(self, name: str) -> Path:
        return self.folder / f"{name}.png"


def _segment_info(segment: Segment) -> dict[str, Any]:
    return {
        "id": segment.id,
        "category_id": segment.category_id,
        "iscrowd": int(segment.iscrowd),
        "score": round(segment.score, 4),
        "area": segment.area,
        "bbox": list(segment.bbox),
    }


def _image_ids(names: list[str]) -> list[int | str]:
    """A name of digits is its number, unless an earlier one (01 before 1) has taken that."""
    ids: dict[int | str, None] = {}
    for name in names:
        number = int(name) if name.isdecimal() else name
        ids[f"{name}.png" if number in ids else number] = None
    return list(ids)
