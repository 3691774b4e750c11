"""From an annotation's polygons, run lengths or box to its pixels."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from hotcoco import mask as rle

from wildseg.datasets.samples import Annotation
from wildseg.media.images import MAX_PIXELS

type Polygon = array[float]  # x, y, x, y, ...; a list would take four times the memory

_ELLIPSE_CORNERS = 128


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @classmethod
    def around(cls, points: Polygon) -> Box:
        xs, ys = points[::2], points[1::2]
        return cls(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))

    def union(self, other: Box) -> Box:
        return Box.around(self.polygon() + other.polygon())

    def polygon(self, degrees: float = 0) -> Polygon:
        """Turned clockwise about its centre."""
        return self._stretched(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), degrees)

    def ellipse(self, degrees: float = 0) -> Polygon:
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
        return self._stretched(np.stack([np.cos(angles), np.sin(angles)], axis=1), degrees)

    def _stretched(self, unit_points: np.ndarray, degrees: float) -> Polygon:
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        radii = np.array([self.width, self.height]) / 2
        points = (unit_points * radii) @ [[cos, sin], [-sin, cos]] + radii + (self.x, self.y)
        return polygon(points.ravel().round(6))


@dataclass(frozen=True, slots=True)
class Patch:
    """A brush mask within its box. The runs go row by row, and start with the pixels outside the mask."""

    left: int
    top: int
    width: int
    height: int
    runs: array[int]

    def __post_init__(self) -> None:
        if min(self.width, self.height) < 1 or self.width * self.height > MAX_PIXELS:
            raise ValueError(f"a mask cannot be {self.width}x{self.height}")
        if sum(self.runs) != self.width * self.height or min(self.runs) < 0:
            raise ValueError("a mask's run lengths do not fill its box")

    @classmethod
    def of(cls, mask: np.ndarray, left: int, top: int) -> Patch:
        changes = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
        runs = np.diff(changes, prepend=0, append=mask.size)
        return cls(left, top, mask.shape[1], mask.shape[0], array("i", runs))

    def cutout(self, height: int, width: int) -> Cutout:
        """Its part within an image of this size."""
        mask = np.repeat(np.arange(len(self.runs)) % 2 == 1, self.runs).reshape(self.height, self.width)
        rows = slice(max(-self.top, 0), max(height - self.top, 0))
        columns = slice(max(-self.left, 0), max(width - self.left, 0))
        return Cutout(mask[rows, columns], max(self.left, 0), max(self.top, 0))


class Cutout(NamedTuple):
    """A shape's pixels, (h, w) bool, and where their corner is in the image."""

    mask: np.ndarray
    left: int = 0
    top: int = 0

    @classmethod
    def union(cls, parts: Iterable[Cutout]) -> Cutout:
        parts = [part for part in parts if part.mask.size]
        if len(parts) < 2:
            return parts[0] if parts else cls(np.zeros((0, 0), bool))
        top, left = np.min([(part.top, part.left) for part in parts], axis=0).tolist()
        ends = np.max([[span.stop for span in part.region] for part in parts], axis=0)
        mask = np.zeros(ends - (top, left), bool)
        for part in parts:
            mask[cls(part.mask, part.left - left, part.top - top).region] |= part.mask
        return cls(mask, left, top)

    @property
    def region(self) -> tuple[slice, slice]:
        height, width = self.mask.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)


def polygon(coordinates: Iterable[Any]) -> Polygon:
    points = array("d", map(float, coordinates))
    if len(points) % 2:
        raise ValueError("a point lacks its x or y")
    return points


def encoded_mask(mask: np.ndarray) -> dict[str, object]:
    """(H, W) bool, as a COCO file holds it."""
    return {
        "size": list(mask.shape),
        "counts": rle.encode(np.asfortranarray(mask.view(np.uint8)))["counts"].decode(),
    }


def rasterise(annotation: Annotation, size_hw: tuple[int, int], *, is_normalised: bool) -> Cutout | None:
    """None if the shape lies outside the image. `is_normalised` coordinates go from 0 to 1."""
    height, width = size_hw

    def in_pixels(coordinates: Any) -> np.ndarray:
        flat = np.asarray(coordinates, float).ravel()
        points = flat[: len(flat) // 2 * 2].reshape(-1, 2)
        if is_normalised:  # rounding undoes the error of a fraction's last digit
            points = (points * (width, height)).round(2)
        if not (np.abs(points) <= 10 * max(size_hw)).all():
            raise ValueError("a point lies far outside the image")
        return points

    outline = annotation.segmentation
    if isinstance(outline, dict):
        return _cutout(_checked_runs(outline, height, width))
    if outline is None:
        if annotation.bbox is None:
            raise ValueError("it has neither")
        x, y, box_width, box_height = map(float, annotation.bbox)
        if min(box_width, box_height) < 0:
            raise ValueError("its width or height is negative")
        corners = in_pixels([x, y, x + box_width, y + box_height])
        (left, top), (right, bottom) = corners.round().clip(0, (width, height)).astype(int).tolist()
        box = Cutout(np.broadcast_to(True, (bottom - top, right - left)), left, top)
        return None if _lies_outside(corners, height, width) else box

    parts = [outline] if isinstance(outline[0], int | float) else outline
    cutouts = [part.cutout(height, width) for part in parts if isinstance(part, Patch)]
    polygons = [in_pixels(part) for part in parts if not isinstance(part, Patch)]
    if drawable := [points.ravel().tolist() for points in polygons if len(points) >= 3]:
        if not cutouts and _lies_outside(np.concatenate(polygons), height, width):
            return None
        cutouts.append(_cutout(rle.merge(rle.frPyObjects(drawable, height, width))))
    return Cutout.union(cutouts)


def _lies_outside(points: np.ndarray, height: int, width: int) -> bool:
    return bool((points.max(axis=0) < 0).any() or (points.min(axis=0) > (width, height)).any())


def _cutout(encoded: dict[str, Any]) -> Cutout:
    left, top, width, height = map(int, rle.toBbox(encoded))
    return Cutout(rle.decode(encoded)[top : top + height, left : left + width].astype(bool), left, top)


def _checked_runs(outline: dict[str, Any], height: int, width: int) -> dict[str, Any]:
    if list(outline["size"]) != [height, width]:
        raise ValueError(f"its mask is {outline['size']}, but the image is {[height, width]}")
    encoded = rle.frPyObjects(outline, height, width) if isinstance(outline["counts"], list) else outline
    try:  # The decoder refuses only runs that are too long, so it is asked whether they fit one pixel less.
        rle.decode({"size": [height * width - 1, 1], "counts": encoded["counts"]})
    except ValueError:
        return encoded
    raise ValueError("its run lengths do not fill the image")
