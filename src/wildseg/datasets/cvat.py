"""Read CVAT's own XML, "for images" or "for video": one file holds every photo's shapes."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from wildseg.core.classes import tidy_name
from wildseg.datasets.drawings import Drawing, Shape, drawn_dataset
from wildseg.datasets.label_files import child, explained, files_in, head_matches, read_xml
from wildseg.datasets.mask_folders import with_listed_stuff
from wildseg.datasets.outlines import Box, Patch, Polygon, polygon
from wildseg.datasets.photo_paths import PhotoFolder, one_for_each_photo, photo_folder
from wildseg.datasets.samples import Dataset, stated_size_hw
from wildseg.datasets.splits import Splits, has_splits
from wildseg.support.errors import WildsegError

_NO_AREA = ("tag", "polyline", "points", "skeleton", "cuboid")
_MAX_MEBIBYTES = 512
_SNIFFED_FILES = 5  # a folder with more XML files has one for each photo


def find_cvat(root: Path) -> Splits:
    if usual := child(root, "annotations.xml"):
        return cvat_splits(usual)
    paths = [path for path in files_in(root, ".xml")[:_SNIFFED_FILES] if is_cvat(path)]
    if len(paths) == 1:
        return cvat_splits(paths[0])
    return {path.name: partial(read_cvat, path) for path in paths}


def is_cvat(path: Path) -> bool:
    return head_matches(path, r"<annotations[\s>/]")


def read_cvat(path: Path) -> Dataset:
    """The whole file, whatever its subsets."""
    names, images = _parse(path)
    return _read(path, names, images)


def cvat_splits(path: Path) -> Splits:
    """A project's subsets are its splits, if they are named like splits."""
    names, images = _parse(path)
    subsets = defaultdict(list)
    for image in images:
        subsets[image.get("subset", "")].append(image)
    parts = subsets if has_splits(subsets) else {"": images}
    return {subset: partial(_read, path, names, part) for subset, part in parts.items()}


def _parse(path: Path) -> tuple[list[str], list[Element]]:
    """The classes' names, and an <image> for each photo."""
    content = read_xml(path, _MAX_MEBIBYTES)
    if content.tag != "annotations":
        raise WildsegError(f"{path}: not CVAT's XML; for a VOC data set, name its folder")
    labels = (e for e in content.iterfind("meta/*/labels/label") if e.findtext("type") not in _NO_AREA)
    names = [name for label in labels if (name := tidy_name(label.findtext("name", "")))]
    with explained(path):
        return names, _with_tracks(content)


def _with_tracks(content: Element) -> list[Element]:
    """A track has a shape for every frame that it shows in, which goes to that frame's <image>."""
    images = {(image.get("task_id"), image.get("id")): image for image in content.iterfind("image")}
    listed = content.findall("image")
    size = {side: content.findtext(f"meta//original_size/{side}", "") for side in ("width", "height")}
    for track in content.iterfind("track"):
        for shape in (shape for shape in track if shape.get("outside") != "1"):
            key = (track.get("task_id"), shape.attrib["frame"])
            if key not in images:
                name = f"frame_{int(shape.attrib['frame']):06}"
                images[key] = Element("image", size, name=name, subset=track.get("subset", ""))
                listed.append(images[key])
            shape.attrib |= {"label": track.attrib["label"], "group_id": track.get("group_id", "0")}
            images[key].append(shape)
    return listed


def _read(path: Path, names: list[str], images: list[Element]) -> Dataset:
    root = path.parent
    by_subset = defaultdict(list)
    for image in images:
        by_subset[image.get("subset", "")].append(image)
    drawings = []
    for subset, part in by_subset.items():
        photos = child(root, "images") or root
        places = dict.fromkeys([child(photos, subset) or photos, photos, root])
        folder = photo_folder([PhotoFolder(p) for p in places], [], [image.get("name", "") for image in part])
        drawings += [_drawing(path, image, folder) for image in part]
    dataset = drawn_dataset(root, drawings, dict(enumerate(names, 1)))
    return with_listed_stuff(replace(dataset, source=path, samples=one_for_each_photo(dataset.samples)), root)


def _drawing(path: Path, image: Element, folder: PhotoFolder) -> Drawing:
    name = image.get("name", "")
    photo, fault = folder.locate(name)
    try:
        with explained(f"{path}: {name}"):
            size_hw = stated_size_hw(image.get("height"), image.get("width"))
            return Drawing(photo, path, list(_shapes(image)), size_hw, fault and f"{path}: {fault}")
    except WildsegError as error:
        return Drawing(photo, path, fault=str(error))


def _shapes(image: Element) -> Iterator[Shape]:
    for entry in image:
        if entry.tag != "tag":
            group = int(entry.get("group_id") or 0) or None
            yield Shape(entry.attrib["label"], _outline(entry), group, int(entry.get("z_order") or 0))


def _outline(entry: Element) -> Box | Polygon | Patch | None:
    fields = entry.attrib
    degrees = float(fields.get("rotation") or 0)
    match entry.tag:
        case "polygon":
            return polygon(re.split("[,;]", fields["points"].strip("; ")))
        case "box":
            box = Box.around(polygon(fields[key] for key in ("xtl", "ytl", "xbr", "ybr")))
            return box.polygon(degrees) if degrees else box
        case "ellipse":
            x, y, x_radius, y_radius = (float(fields[key]) for key in ("cx", "cy", "rx", "ry"))
            return Box(x - x_radius, y - y_radius, 2 * x_radius, 2 * y_radius).ellipse(degrees)
        case "mask":
            left, top, width, height = (int(float(fields[key])) for key in ("left", "top", "width", "height"))
            return Patch(left, top, width, height, array("i", map(int, fields["rle"].split(","))))
        case other if other in _NO_AREA:
            return None
        case other:
            raise ValueError(f"there is no shape <{other}>")
