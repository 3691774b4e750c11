"""Masks as the page holds them: rings of points. What lies within an odd number of rings is inside."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from wildseg.support.errors import WildsegError
from wildseg.support.settings import Share

Rings = list[list[int]]  # each is x, y, x, y, ... in the picture's own pixels

_TOLERANCE = 0.7  # in pixels: enough to straighten a staircase
_SPECK_SHARE = 0.01
_MAX_COORDINATE = 2**30


@dataclass(frozen=True)
class Click:
    x: Share
    y: Share
    is_inside: bool = True


@dataclass(frozen=True)
class Prompt:
    """How the user points at an object, in shares of the picture."""

    box_xyxy: tuple[Share, ...] = ()
    clicks: tuple[Click, ...] = ()

    def __post_init__(self) -> None:
        if len(self.box_xyxy) not in (0, 4):
            raise WildsegError("a box has four numbers")


def traced(mask: np.ndarray, scale_xy: np.ndarray, corner_xy: tuple[int, int] = (0, 0)) -> Rings:
    """`mask` is (h, w) bool, cut at `corner_xy` from a map whose pixels are `scale_xy` of the picture's."""
    contours, _ = cv2.findContours(
        mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=corner_xy
    )
    simplified = (cv2.approxPolyDP(contour, _TOLERANCE, closed=True) for contour in contours)
    return [((points + 0.5) * scale_xy).astype(int).ravel().tolist() for points in simplified]


def without_specks(rings: Rings) -> Rings:
    """Less the islands and holes that are tiny beside the largest ring."""
    areas = [cv2.contourArea(_points(ring)) for ring in rings]
    least = _SPECK_SHARE * max(areas)
    return [ring for ring, area in zip(rings, areas, strict=True) if area >= least]


def filled(rings: Rings, size_hw: tuple[int, ...]) -> np.ndarray:
    """(H, W) bool."""
    mask = np.zeros(size_hw, np.uint8)
    cv2.fillPoly(mask, [_points(ring) for ring in rings], 1)
    return mask.view(bool)


def are_rings(value: Any) -> bool:
    def is_ring(ring: Any) -> bool:
        has_points = isinstance(ring, list) and len(ring) > 0 and len(ring) % 2 == 0
        return has_points and all(type(each) is int and 0 <= each < _MAX_COORDINATE for each in ring)

    return isinstance(value, list) and len(value) > 0 and all(map(is_ring, value))


def _points(ring: list[int]) -> np.ndarray:
    return np.array(ring, np.int32).reshape(-1, 2)
