"""What the review page can see and do, apart from HTTP."""

import base64
import io
import itertools
import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from wildseg.core.classes import Category
from wildseg.core.scene import Scene
from wildseg.datasets.labels import Labels
from wildseg.discovery.catalogue import Catalogue, Picture
from wildseg.discovery.discover import regrouped
from wildseg.discovery.groups import DISCOVERY_FOLDER, Groups, mean_score, write_groups
from wildseg.discovery.label_export import write_labels
from wildseg.discovery.teach import group_crops, write_taught
from wildseg.model.model import Model
from wildseg.support.errors import WildsegError

_SHOWN_SIDE = 1600
_UNDO_DEPTH = 200


class Workbench:
    def __init__(self, catalogue: Catalogue, model: Model) -> None:
        self.catalogue = catalogue
        self._model = model
        self._newest = model  # the last that was saved: dropped photos show what it has learnt
        self._groups = regrouped(catalogue, model)
        self._history = deque[Groups](maxlen=_UNDO_DEPTH)
        self.unknowns = list(catalogue.unknowns.values())
        self._numbers = {unknown.key: number for number, unknown in enumerate(self.unknowns)}
        self._editing = threading.Lock()
        self._computing = threading.Lock()

    def groups(self) -> dict[str, Any]:
        """Objects go by their place in `unknowns`."""
        listed = [
            {
                "id": g.id,
                "name": g.name,
                "score": mean_score(self.catalogue, g),
                "objects": [self._numbers[key] for key in g.objects],
            }
            for g in self._groups.groups
        ]
        return {"groups": listed, "can_undo": bool(self._history)}

    def overview(self) -> dict[str, Any]:
        names = self._groups.names()
        counts = Counter(
            name for picture in self.catalogue.pictures for name in self._class_names(picture, names)
        )
        return {
            "title": self.catalogue.folder.resolve().name,
            "pictures": len(self.catalogue.pictures),
            "classes": sorted(counts.items(), key=lambda pair: (pair[0] != "unknown", pair[0].casefold())),
            "object_pictures": [unknown.picture for unknown in self.unknowns],
        }

    def pictures_with(self, class_name: str) -> list[int]:
        names = self._groups.names()
        pictures = self.catalogue.pictures
        return [
            n
            for n, picture in enumerate(pictures)
            if not class_name or class_name in self._class_names(picture, names)
        ]

    def picture(self, number: int, class_name: str) -> dict[str, Any]:
        picture = self.catalogue.pictures[number]
        names = self._groups.names()
        scene = self.catalogue.scene(picture)
        group_of = {key: g.id for g in self._groups.groups for key in g.objects}
        keys = {s.id: picture.object_key(s.id) for s in scene.unknowns}
        segments = [
            replace(s, category=Category(s.category_id, names[keys[s.id]], True))
            if keys.get(s.id) in names
            else s
            for s in scene.segments
        ]
        shown = replace(scene, segments=tuple(s for s in segments if class_name in ("", s.name)))
        title = (
            picture.entry["image"]["file_name"]
            if scene.time is None
            else f"{picture.video} at {scene.time:.2f} s"
        )
        return _view(shown, title, {id: group_of.get(key) for id, key in keys.items()})

    def segment(self, path: Path, title: str) -> dict[str, Any]:
        with self._computing:
            return _view(self._newest.segment(path), title, {})

    def edit(self, change: Callable[[Groups], Groups]) -> None:
        """It counts only once it is on disk."""
        with self._editing:
            write_groups(self.catalogue, changed := change(self._groups))
            self._history.append(self._groups)
            self._groups = changed

    def undo(self) -> None:
        with self._editing:
            if self._history:
                write_groups(self.catalogue, self._history[-1])
                self._groups = self._history.pop()

    def save_model(self) -> str:
        keys: dict[str, list[str]] = {}
        for key, name in self._groups.names().items():
            keys.setdefault(name, []).append(key)
        if not keys:
            raise WildsegError("name a group first")
        with self._computing:
            examples = {name: group_crops(self.catalogue, each) for name, each in keys.items()}
            folder = write_taught(self._model, examples, self._new_folder("model"))
            self._newest = Model(folder)
        return f"Saved a model that knows {', '.join(keys)}: {folder}"

    def save_labels(self) -> str:
        with self._computing:
            written, gone = write_labels(
                self.catalogue, self._groups.names(), folder := self._new_folder("labels")
            )
        missing = f" ({gone:,} more have moved or changed)" if gone else ""
        return f"Saved COCO labels for {written:,} images{missing}: {folder}"

    def _new_folder(self, stem: str) -> Path:
        home = self.catalogue.folder / DISCOVERY_FOLDER
        return next(path for n in itertools.count(1) if not (path := home / f"{stem}-{n}").exists())

    @staticmethod
    def _class_names(picture: Picture, names: dict[str, str]) -> set[str]:
        by_id = picture.results.classes.by_id
        return {
            names.get(picture.object_key(s["id"]), by_id[s["category_id"]].name)
            for s in picture.entry["segments"]
        }


def _view(scene: Scene, title: str, groups: dict[int, int | None]) -> dict[str, Any]:
    """`places` holds each pixel's place in `segments`, from 1, as red + 256 green."""
    scale = min(_SHOWN_SIDE / max(scene.ids.shape), 1)
    height, width = (max(round(side * scale), 1) for side in scene.ids.shape)
    photo = (
        None
        if scene.image is None
        else cv2.resize(scene.image, (width, height), interpolation=cv2.INTER_AREA)
    )
    small = replace(Labels(scene, True).resized((height, width)).scene, image=photo, time=scene.time)
    places = small.positions()
    return {
        "title": title,
        "photo": None if photo is None else _data_url(Image.fromarray(photo), "jpeg"),
        "overlay": _data_url(small.draw(), "jpeg"),
        "places": _data_url(
            Image.fromarray(np.dstack([places % 256, places // 256, 0 * places]).astype(np.uint8)), "png"
        ),
        "segments": [
            {
                "id": s.id,
                "name": s.name,
                "score": s.score,
                "isthing": s.isthing,
                "is_unknown": s.is_unknown,
                "share": s.area / scene.ids.size,
                "group": groups.get(s.id),
            }
            for s in scene.segments
        ],
    }


def _data_url(image: Image.Image, format: str) -> str:
    image.save(encoded := io.BytesIO(), format, quality=90, compress_level=1)
    return f"data:image/{format};base64,{base64.b64encode(encoded.getvalue()).decode()}"
