"""The model's results with the user's work laid over them: what gets saved."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from wildseg.core.classes import UNKNOWN_NAME, Category, ClassTable
from wildseg.core.scene import Scene
from wildseg.core.segment import Segment, measure
from wildseg.discovery.catalogue import Picture
from wildseg.discovery.reviewing.cells import Cells
from wildseg.discovery.reviewing.outlines import filled
from wildseg.discovery.reviewing.run import Run


class Corrected:
    def __init__(self, run: Run, cells: Cells) -> None:
        self.run = run
        self._cells = cells
        self.names: dict[str, str] = {}  # by object: the class that the user gave to it, or to its group
        self._added: dict[str, list[str]] = defaultdict(list)  # objects, by their picture's name
        for cell, value in cells.items():
            kind, _, key = cell.partition("/")
            if value is None or self._is_deleted(key):
                continue
            if kind in ("group", "class") and (name := self._given_name(key)):
                self.names[key] = name
            elif kind == "outline":
                self._added[key.rpartition("#")[0]].append(key)
        new_names = sorted(set(self.names.values()) - run.classes.by_name.keys())
        first_id = max(category.id for category in run.classes) + 1
        new_classes = (Category(id, name, isthing=True) for id, name in enumerate(new_names, first_id))
        self.classes = ClassTable.of([*run.classes, *new_classes])

    def is_checked(self, picture: Picture) -> bool:
        return bool(self._cells.get(f"checked/{picture.name}"))

    def scene(self, picture: Picture) -> Scene:
        """With its image. An unknown object stays unlabelled unless the user has vouched for it."""
        found = self.run.catalogue.scene(picture)
        kept = {
            key: replace(segment, category=self.classes[self.names.get(key, segment.name)])
            for key, segment in self.objects(picture, found).items()
            if not segment.is_unknown or key in self.names or self.is_checked(picture)
        }
        ids = np.zeros_like(found.ids)
        for key in sorted(kept, key=lambda key: _depth(kept[key]), reverse=True):
            is_added = key in self._added[picture.name]
            ids[self._outlined(key, found) if is_added else found.mask(kept[key])] = kept[key].id
        segments = measure(list(kept.values()), ids)
        return replace(found, ids=ids, segments=tuple(segment for segment in segments if segment.area))

    def objects(self, picture: Picture, found: Scene) -> dict[str, Segment]:
        """By key: the model's that are not deleted, and the added ones."""
        objects = {picture.object_key(segment.id): segment for segment in found.segments}
        first_id = max((segment.id for segment in found.segments), default=0) + 1
        for id, key in enumerate(self._added[picture.name], first_id):
            objects[key] = Segment(id, self.classes.unknown).measured(self._outlined(key, found))
        return {key: segment for key, segment in objects.items() if not self._is_deleted(key)}

    def _outlined(self, key: str, found: Scene) -> np.ndarray:
        return filled(self._cells[f"outline/{key}"]["rings"], found.ids.shape)

    def _is_deleted(self, key: str) -> bool:
        return bool(self._cells.get(f"deleted/{key}"))

    def _given_name(self, key: str) -> str | None:
        own = self._cells.get(f"class/{key}")
        if own and own != UNKNOWN_NAME:
            return own
        group_id = self._cells.get(f"group/{key}")
        return self._cells.get(f"name/{group_id}") or own


def _depth(segment: Segment) -> tuple[bool, float]:
    """Objects lie over stuff, and smaller ones over larger ones, as the page draws them."""
    _, _, width, height = segment.bbox
    return not segment.isthing, width * height
