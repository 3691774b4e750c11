"""Read LabelMe's JSON files, of which each photo has one."""

import base64
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wildseg.core.classes import tidy_name
from wildseg.datasets.drawings import BLANKS, Drawing, Shape, drawn_dataset
from wildseg.datasets.label_files import child, head_matches, read_lines
from wildseg.datasets.mask_folders import with_listed_stuff
from wildseg.datasets.outlines import Box, Patch, Polygon, polygon
from wildseg.datasets.samples import Dataset, stated_size_hw
from wildseg.datasets.sidecars import Sidecars
from wildseg.datasets.splits import Splits
from wildseg.media.images import MAX_PIXELS
from wildseg.support.files import read_json


def is_labelme(path: Path) -> bool:
    return head_matches(path, r'"(shapes|imagePath|imageData)"\s*:')


def labelme_sidecars(sidecars: Sidecars) -> Splits:
    return sidecars.where(is_labelme).splits(_read) if any(map(is_labelme, sidecars.photos_of)) else {}


def _read(sidecars: Sidecars) -> Dataset:
    listing = child(sidecars.root, "labels.txt")
    names = [tidy_name(line) for line in read_lines(listing) if line not in BLANKS] if listing else []
    drawings, unlabelled = sidecars.drawings(_parse)
    dataset = drawn_dataset(sidecars.root, drawings, dict(enumerate(names, 1)), unlabelled)
    return with_listed_stuff(dataset, sidecars.root)


def _parse(path: Path) -> Drawing:
    content = read_json(path)
    shapes = [Shape(entry["label"], _outline(entry), _group(entry)) for entry in content["shapes"]]
    size_hw = stated_size_hw(content.get("imageHeight"), content.get("imageWidth"))
    return Drawing(Path(content.get("imagePath") or path.with_suffix(".jpg").name), path, shapes, size_hw)


def _group(entry: dict[str, Any]) -> str | None:
    return None if entry.get("group_id") is None else str(entry["group_id"])


def _outline(entry: dict[str, Any]) -> Box | Polygon | Patch | None:
    points = polygon(coordinate for point in entry["points"] for coordinate in point)
    match entry.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":
            return points
        case "rectangle":
            return Box.around(points)
        case "circle":  # its centre, and a point on it
            radius = math.dist(points[:2], points[2:])
            return Box(points[0] - radius, points[1] - radius, 2 * radius, 2 * radius).ellipse()
        case "mask":
            box = Box.around(points)
            return Patch.of(_decoded(entry["mask"]), int(box.x), int(box.y))
        case "line" | "linestrip" | "point" | "points":
            return None
        case other:
            raise ValueError(f"there is no shape_type {other!r}")


def _decoded(mask: str) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(base64.b64decode(mask)), formats=["PNG"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError("too large")
            return np.asarray(image.convert("L")) > 0
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("a shape's mask is a damaged or oversized PNG") from error
