"""A results folder in memory: its pictures, and its objects."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wildseg.core.classes import Category, ClassTable
from wildseg.core.scene import Scene
from wildseg.core.segment import Segment
from wildseg.datasets.coco import check_version
from wildseg.media.crops import crop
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
class ListedObject:
    """An object of a photo, or a track as it is in its best frame."""

    key: str
    picture: int
    segment: Segment
    score: float  # of a track, the mean
    crop_path: Path  # only unknown objects have a file there

    @property
    def segment_id(self) -> int:
        return self.segment.id

    @property
    def guess(self) -> str | None:
        return self.segment.guess

    @property
    def guess_score(self) -> float:
        return self.segment.guess_score

    @property
    def is_small(self) -> bool:
        return self.segment.bbox[2] * self.segment.bbox[3] < _SMALL_AREA


class _Row(NamedTuple):
    """A photo's segment, or a track."""

    category: Category
    picture: int
    segment_id: int
    score: float


class _Listing(NamedTuple):
    """What one results file holds."""

    classes: ClassTable
    photos: list[int]  # places among the pictures
    tracks: list[_Row]


class Catalogue:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.origins = read_origins(folder)
        self.pictures: list[Picture] = []
        self.unknowns: dict[str, ListedObject] = {}
        self._listings: list[_Listing] = []
        if not (listings := result_files(folder)):
            raise WildsegError(f"{folder}: has no {RESULTS_FILE}; name the --out of a finished `segment` run")
        for listing in listings:
            try:
                self._listings.append(self._read(listing))
                unknowns = self._objects(self._listings[-1], lambda category: category.is_unknown)
                self.unknowns |= {each.key: each for each in unknowns}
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

    def object_crop(self, listed: ListedObject) -> np.ndarray:
        """A known object's is cut from its source, and is blank if that has moved or changed."""
        if listed.segment.is_unknown:
            return self.crop(listed.key)
        image = self._source_image(self.pictures[listed.picture])
        return np.zeros((1, 1, 3), np.uint8) if image is None else crop(image, listed.segment.xyxy).copy()

    def known_objects(self, name: str) -> list[ListedObject]:
        """Of the class that `name` is the singular or plural of, in any case."""
        names = {name.casefold().removesuffix(ending) for ending in ("", "s", "es")} - {"unknown"}

        def is_named(category: Category) -> bool:
            return category.isthing and category.name.casefold() in names

        return [each for listing in self._listings for each in self._objects(listing, is_named)]

    def guess_for(self, keys: Sequence[str]) -> str | None:
        """The commonest guess at these unknown objects, if a third of them have it."""
        counts = Counter(guess for key in keys if (guess := self.unknowns[key].guess))
        return next((guess for guess, count in counts.most_common(1) if 3 * count >= len(keys)), None)

    def file_name(self, picture: Picture) -> str:
        """As in objects.csv."""
        if not picture.video:
            return picture.entry["image"]["file_name"]
        source = self.origins.files.get(f"{picture.video}/")
        return picture.video + (Path(source[0]).suffix if source else "")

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

    def _read(self, listing: Path) -> _Listing:
        content = read_json(listing)
        try:
            check_version(content.get("info"))
        except WildsegError as error:
            raise WildsegError(f"{listing}: {error}") from error
        classes = ClassTable.of(Category.from_coco(entry, isthing=True) for entry in content["categories"])
        results = PanopticFolder(listing.parent, classes)
        tracks = TrackTable(classes)
        video = listing.parent.resolve().name
        places = {}
        photos = []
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
            self.pictures.append(Picture(results, entry, video if "key_frame" in image else None))
            if "key_frame" in image:
                tracks.add(entry)
            else:
                photos.append(places[name])
        rows = [
            _Row(track.category, places[track.best_frame], id, track.score)
            for id, track in tracks.rows.items()
        ]
        return _Listing(classes, photos, rows)

    def _objects(self, listing: _Listing, is_wanted: Callable[[Category], bool]) -> Iterator[ListedObject]:
        """A large run has many segments, so only those of the wanted classes are looked at."""
        wanted = {category.id: is_wanted(category) for category in listing.classes}
        for place in listing.photos:
            for info in self.pictures[place].entry["segments"]:
                if wanted[info["category_id"]]:
                    category = listing.classes.by_id[info["category_id"]]
                    yield self._listed(_Row(category, place, info["id"], info["score"]))
        yield from (self._listed(row) for row in listing.tracks if wanted[row.category.id])

    def _listed(self, row: _Row) -> ListedObject:
        picture = self.pictures[row.picture]
        info = next(info for info in picture.entry["segments"] if info["id"] == row.segment_id)
        segment = Segment.from_coco(info | {"category_id": row.category.id}, picture.results.classes)
        path = picture.results.crop_path(None if picture.video else picture.entry["name"], segment.id)
        return ListedObject(picture.object_key(segment.id), row.picture, segment, row.score, path)
