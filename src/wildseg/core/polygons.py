"""A mask's outlines. Points are (x, y) on the pixels' edges, so the first pixel spans (0, 0) to (1, 1)."""

from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np

# Just over the depth of a one-pixel step in a diagonal edge, so that stairs become lines.
SMOOTH_TOLERANCE = 0.75


def outlines(mask: np.ndarray, tolerance: float) -> list[np.ndarray]:
    """A (K, 2) int32 polygon for each connected part of an (h, w) bool mask, with its holes cut into it."""
    # OpenCV follows the centres of the outermost pixels. At twice the size, they tell which edge is meant.
    doubled = mask.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [_simplified((contour[:, 0] + 1) // 2, tolerance) for contour in contours]
    parents = hierarchy[0, :, 3].tolist() if rings else []
    parts = {place: [rings[place]] for place, parent in enumerate(parents) if parent < 0}
    for ring, parent in zip(rings, parents, strict=True):
        if parent >= 0:
            parts[parent].append(ring)
    return [joined(part) for part in parts.values()]


def joined(polygons: Sequence[np.ndarray]) -> np.ndarray:
    """One polygon that covers the same pixels: it goes to each of the others and back by the same line."""
    return reduce(_bridged, polygons)


def _bridged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree  # slow to import

    distances, nearest = KDTree(second).query(first)
    start = distances.argmin()
    detour = np.roll(second, -nearest[start], axis=0)
    return np.concatenate([first[: start + 1], detour, detour[:1], first[start:]])


def _simplified(ring: np.ndarray, tolerance: float) -> np.ndarray:
    ring = ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)]
    fewer = cv2.approxPolyDP(ring, tolerance, closed=True)[:, 0] if tolerance else ring
    return fewer if len(fewer) > 3 else ring  # a speck would lose most of its area
