"""The model's results, as the page looks them up. Nothing here changes."""

import re
from functools import cached_property
from typing import Any

from wildseg.core.classes import ClassTable
from wildseg.discovery.catalogue import Catalogue, Picture
from wildseg.results.folders import result_files
from wildseg.support.files import digest, stamp

_PHOTO_OBJECT = re.compile(r"(?P<picture>.*)#\w+", re.DOTALL)  # also one that was added to a frame


class Run:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.id = digest([stamp(path) for path in result_files(catalogue.folder)])
        self.classes = catalogue.pictures[0].results.classes if catalogue.pictures else ClassTable.of([])
        self.pictures = {picture.name: picture for picture in catalogue.pictures}

    def picture_of(self, key: str) -> Picture | None:
        """An object's picture; for a track, the frame in which it is largest."""
        match = _PHOTO_OBJECT.fullmatch(key)
        return self.pictures.get(match["picture"]) if match else self._largest_frames.get(key)

    def described(self) -> dict[str, Any]:
        """Enough for the page to filter every picture by itself."""
        return {
            "id": self.id,
            "title": self.catalogue.folder.resolve().name,
            "classes": [category.to_coco() for category in self.classes],
            "pictures": [_described(picture) for picture in self.catalogue.pictures],
            "unknowns": [
                {"key": unknown.key, "picture": unknown.picture, "guess": unknown.guess}
                for unknown in self.catalogue.unknowns.values()
            ],
        }

    @cached_property
    def _largest_frames(self) -> dict[str, Picture]:
        largest: dict[tuple[str, int], tuple[int, Picture]] = {}
        for frame in self.catalogue.pictures:
            for info in frame.entry["segments"] if frame.video else ():
                track = str(frame.video), info["id"]
                if track not in largest or info["area"] > largest[track][0]:
                    largest[track] = info["area"], frame
        return {frame.object_key(id): frame for (_, id), (_, frame) in largest.items()}


def _described(picture: Picture) -> dict[str, Any]:
    return {
        "name": picture.name,
        "file": picture.entry["image"]["file_name"],
        "video": picture.video,
        "time": picture.entry["image"].get("time"),
        "segments": [(info["id"], info["category_id"]) for info in picture.entry["segments"]],
    }
