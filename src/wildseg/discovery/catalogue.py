"""A results folder in memory: its pictures, and its unknown objects."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wildseg.core.classes import Category, ClassTable
from wildseg.core.scene import Scene
from wildseg.media.images import read_image
from wildseg.model.store import DEFAULT_MODEL
from wildseg.results.folders import RESULTS_FILE, PanopticFolder, result_files
from wildseg.results.journal import Entry
from wildseg.results.origins import read_origins
from wildseg.results.tracks import TrackTable
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import read_json

_SMALL_AREA = 48 * 48


@dataclass(frozen=True)
class Picture:
    """A photo, or a frame of `video`."""

    results: PanopticFolder
    entry: Entry
    video: str | None

    @property
    def name(self) -> str:
        return f"{self.video}/{self.entry['name']}" if self.video else self.entry["name"]

    def object_key(self, segment_id: int) -> str:
        """The same in every frame of a track."""
        return f"{self.video}/{segment_id}" if self.video else f"{self.entry['name']}#{segment_id}"


@dataclass(frozen=True)
class UnknownObject:
    """An unknown object; of a track, its best frame."""

    key: str
    picture: int
    segment_id: int
    score: float
    crop_path: Path
    is_small: bool


class Catalogue:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.origins = read_origins(folder)
        self.pictures: list[Picture] = []
        self.unknowns: dict[str, UnknownObject] = {}
        if not (listings := result_files(folder)):
            raise WildsegError(f"{folder}: has no {RESULTS_FILE}; name the --out of a finished `segment` run")
        for listing in listings:
            try:
                self._add(listing)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise WildsegError(f"{listing}: not results of wildseg ({reason(error)})") from error

    @property
    def model_name(self) -> str:
        """The run's first model, if it is still there."""
        name = (self.origins.models or (DEFAULT_MODEL,))[0]
        return DEFAULT_MODEL if Path(name).is_absolute() and not Path(name).exists() else name

    def scene(self, picture: Picture) -> Scene:
        """With its image, unless the source has moved or changed."""
        self.checked(picture.results.labels_path(picture.entry["name"]))
        scene = picture.results.read_scene(picture.entry)
        return replace(scene, image=self._source_image(picture), time=picture.entry["image"].get("time"))

    def crop(self, key: str) -> np.ndarray:
        return read_image(self.checked(self.unknowns[key].crop_path))

    def checked(self, path: Path) -> Path:
        """Neither a name in the JSON nor a link may lead out of the results."""
        if not path.resolve().is_relative_to(self.folder.resolve()):
            raise WildsegError(f"{path}: lies outside {self.folder}")
        return path

    def _source_image(self, picture: Picture) -> np.ndarray | None:
        if path := self.origins.unchanged_file(picture.name):
            return read_image(path)
        if picture.video and (path := self.origins.unchanged_file(f"{picture.video}/")):
            from wildseg.media.video_reader import VideoFile  # photos need no PyAV

            return VideoFile(path).image_at(picture.entry["image"]["time"])
        return None

    def _add(self, listing: Path) -> None:
        content = read_json(listing)
        classes = ClassTable.of(Category.from_coco(entry, isthing=True) for entry in content["categories"])
        results = PanopticFolder(listing.parent, classes)
        tracks = TrackTable(classes)
        places = {}
        for image, annotation in zip(content["images"], content["annotations"], strict=True):
            name = annotation["file_name"].removesuffix(".png")
            segments = annotation["segments_info"]
            entry = {
                "name": name,
                "size_hw": (image["height"], image["width"]),
                "segments": segments,
                "image": image,
            }
            places[name] = len(self.pictures)
            self.pictures.append(
                Picture(results, entry, listing.parent.resolve().name if "key_frame" in image else None)
            )
            if "key_frame" in image:
                tracks.add(entry)
                continue
            for info in segments:
                if classes.by_id[info["category_id"]].is_unknown:
                    self._add_unknown(
                        places[name], info["id"], info["score"], results.crop_path(name, info["id"])
                    )
        for id, track in tracks.rows.items():
            if track.category.is_unknown:
                self._add_unknown(places[track.best_frame], id, track.score, results.crop_path(None, id))

    def _add_unknown(self, place: int, segment_id: int, score: float, crop_path: Path) -> None:
        key = self.pictures[place].object_key(segment_id)
        box = next(
            info["bbox"] for info in self.pictures[place].entry["segments"] if info["id"] == segment_id
        )
        self.unknowns[key] = UnknownObject(
            key, place, segment_id, score, crop_path, box[2] * box[3] < _SMALL_AREA
        )
