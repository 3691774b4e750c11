"""Read YOLO's text files, which have a line for each object: a class number, then a box or a polygon."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from wildseg.core.classes import tidy_name
from wildseg.datasets.drawings import Drawing, Shape, drawn_dataset
from wildseg.datasets.label_files import (
    child,
    explained,
    files_in,
    head_matches,
    read_lines,
    read_text,
    read_yaml,
)
from wildseg.datasets.mask_folders import with_listed_stuff
from wildseg.datasets.outlines import Box, polygon
from wildseg.datasets.photo_paths import folded, local_path, path_parts
from wildseg.datasets.samples import Dataset
from wildseg.datasets.sidecars import Sidecars
from wildseg.datasets.splits import Splits, split_of_folder
from wildseg.media.folders import find_images
from wildseg.support.errors import WildsegError

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_OVERHANG = 0.25  # of the photo's size: outlines, and rotated boxes most of all, reach past its edge


def find_yolo(root: Path) -> Splits:
    path = _settings_file(root)
    return yaml_splits(path) if path else {}


def yaml_splits(path: Path) -> Splits:
    """A split that is named but not there is left out, unless it is train: exports name all three."""
    settings = _read_settings(path)
    with explained(path):
        entries = {key: settings[key] for key in _SPLIT_KEYS if settings.get(key)}
        listed = {key: [entry] if isinstance(entry, str) else entry for key, entry in entries.items()}
        homes = [*filter(None, [_relocated(settings.get("path") or "", [path.parent])]), path.parent]
        places = {key: tuple(_relocated(name, homes) for name in names) for key, names in listed.items()}
    # Splits of the same photos share a reader, which tells that val is no split of its own.
    readers = {
        found: partial(_read_split, path, settings, dict(zip(listed[key], found, strict=True)), homes)
        for key, found in places.items()
    }
    return {key: readers[found] for key, found in places.items() if any(found) or key == "train"}


def yolo_sidecars(sidecars: Sidecars) -> Splits:
    return _label_files(sidecars).splits(_read_folder) if any(sidecars.photos_of.values()) else {}


def _label_files(sidecars: Sidecars) -> Sidecars:
    """Text files with no photo may be lists of classes or of photos, or notes."""
    return sidecars.where(lambda path: head_matches(path, r"\A\W*\d+(\s+-?[\d.]+){4}"))


def _read_split(
    path: Path, settings: Mapping[str, Any], places: Mapping[str, Path | None], homes: list[Path]
) -> Dataset:
    photos: list[Path] = []
    for name, place in places.items():
        if place is None:
            raise WildsegError(f"{path}: names {name!r}, which is not there, nor in {path.parent}")
        photos += find_images(place) if place.is_dir() else _listed_photos(place, homes)
    photos = list(dict.fromkeys(photos))
    folders = dict.fromkeys(map(_label_folder, dict.fromkeys(photo.parent for photo in photos)))
    label_files = [file for folder in folders for file in files_in(folder, ".txt")]
    sidecars = _label_files(Sidecars.paired(path.parent, photos, label_files))
    return _read(sidecars, _class_names(path, settings), has_keypoints="kpt_shape" in settings)


def _read_folder(sidecars: Sidecars) -> Dataset:
    root = sidecars.root
    above = [root.resolve().parent] if split_of_folder(root.resolve().name) else []
    within = [folder for path in list(sidecars.photos_of)[:1] for folder in path.parents]
    for folder in (root, *(folder for folder in within if root in folder.parents), *above):
        if path := _settings_file(folder):
            settings = _read_settings(path)
            return _read(sidecars, _class_names(path, settings), has_keypoints="kpt_shape" in settings)
        if path := child(folder, *_NAME_FILES):
            return _read(sidecars, dict(enumerate(map(tidy_name, read_lines(path)))))
    return _read(sidecars, None)


def _read(sidecars: Sidecars, names: Mapping[int, str] | None, *, has_keypoints: bool = False) -> Dataset:
    notes = []
    if orphans := [path.name for path, photos in sidecars.photos_of.items() if not photos]:
        notes.append(f"Label files with no photo are left out: {len(orphans):,}, such as {orphans[0]}")
    parse = partial(_parse, names=names, has_keypoints=has_keypoints)
    drawings, bare = sidecars.where(lambda _: False).drawings(parse)
    if bare:  # YOLO's way to add background photos
        drawings += [Drawing(photo, label_path=photo) for photo in bare]
        notes.append(f"Photos with no label file are taken to show no object: {len(bare):,}")
    if names is None:
        names = {int(shape.name): shape.name for drawing in drawings for shape in drawing.shapes}
        notes.append("The classes are named by their numbers; list their names in classes.txt")
    dataset = drawn_dataset(sidecars.root, drawings, names)
    samples = tuple(replace(sample, is_normalised=True) for sample in dataset.samples)
    return with_listed_stuff(replace(dataset, samples=samples, notes=tuple(notes)), sidecars.root)


def _parse(path: Path, names: Mapping[int, str] | None, has_keypoints: bool) -> Drawing:
    shapes = {}  # by line, so that a repeated one counts once
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if fields := line.partition("#")[0].split():
            with explained(f"{path}: line {number}"):
                shapes[tuple(fields)] = _shape(fields[:5] if has_keypoints else fields, names)
    return Drawing(Path(), path, list(shapes.values()))


def _shape(fields: list[str], names: Mapping[int, str] | None) -> Shape:
    count = len(fields) - 1
    if count < 4 or count % 2:
        raise ValueError(
            f"has {count} numbers after the class; a box has 4, and a polygon an x and a y for each point"
        )
    number = float(fields[0])
    if not number.is_integer() or (number < 0 if names is None else number not in names):
        among = "" if names is None else f" among the {len(names)} listed classes, which count from 0"
        raise ValueError(f"there is no class {fields[0]}{among}")
    name = str(int(number)) if names is None else names[int(number)]
    points = polygon(fields[1:])
    if not all(-_OVERHANG <= value <= 1 + _OVERHANG for value in points):
        raise ValueError("coordinates must be fractions of the photo's size, from 0 to 1")
    if count > 4:
        return Shape(name, points)
    centre_x, centre_y, width, height = points
    return Shape(name, Box(centre_x - width / 2, centre_y - height / 2, width, height))


def _settings_file(folder: Path) -> Path | None:
    if usual := child(folder, "data.yaml", "data.yml"):
        return usual
    paths = [path for path in files_in(folder, *YAML_SUFFIXES) if head_matches(path, r"(?m)^\W*names\W*:")]
    if len(paths) > 1:
        raise WildsegError(
            f"{folder}: holds several data sets; name one of: {', '.join(p.name for p in paths)}"
        )
    return paths[0] if paths else None


def _read_settings(path: Path) -> dict[str, Any]:
    settings = read_yaml(path)
    if not isinstance(settings, dict) or not isinstance(settings.get("names"), list | dict):
        raise WildsegError(f"{path}: must list the classes, as in `names: [cat, dog]`")
    return settings


def _class_names(path: Path, settings: Mapping[str, Any]) -> dict[int, str]:
    names = settings["names"]
    with explained(f"{path}: names"):
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): tidy_name(name) or str(number) for number, name in numbered}


def _relocated(listed: str, homes: list[Path]) -> Path | None:
    """Where the path is, or else the longest end of it that one of `homes` has."""
    parts = path_parts(listed)
    # Roboflow writes ../train/images for a folder within the root, so the root's own comes first.
    inside = [part for part in parts if part != ".."] or parts
    wholes = [local_path(listed)] if local_path(listed).is_absolute() else []
    wholes += [home.joinpath(*each) for each in (inside, parts) for home in homes]
    ends = (home.joinpath(*inside[start:]) for start in range(1, len(inside)) for home in homes)
    return next((path for path in itertools.chain(wholes, ends) if path.exists()), None)


def _listed_photos(listing: Path, homes: list[Path]) -> list[Path]:
    homes = [listing.parent, *homes]
    return [
        _relocated(line, homes) or listing.parent.joinpath(*path_parts(line)) for line in read_lines(listing)
    ]


def _label_folder(photo_folder: Path) -> Path:
    """`labels` in place of the last `images`; if there is none, the label files lie beside the photos."""
    for folder in (photo_folder, *photo_folder.parents):
        if folded(folder.name) == "images" and (labels := child(folder.parent, "labels")):
            twin = labels / photo_folder.relative_to(folder)
            return twin if twin.is_dir() else photo_folder
    return photo_folder
