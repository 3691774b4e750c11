"""Per-pixel confidence and unknown scores."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from wildseg.evidence import PixelProbs
from wildseg.grids import WHOLE, stretch

if TYPE_CHECKING:
    from wildseg.scene import Scene


def confidence_map(scene: Scene) -> np.ndarray:
    pixels, positions = scene.pixels, scene.positions()
    scores = _by_segment(positions, 0, [segment.score for segment in scene.segments])
    if pixels is None:
        return scores
    is_stuff = _by_segment(positions, 0, [not segment.isthing for segment in scene.segments]) > 0
    return np.where(is_stuff, _full_size(pixels.probs[1:-1].max(axis=0, initial=0), pixels, scene), scores)


def unknown_score_map(scene: Scene) -> np.ndarray:
    """An unknown object lies above 0.5, by its score. Below that, pixels rank by how little explains them."""
    doubt: np.ndarray | float = 0.0
    if pixels := scene.pixels:
        stuff = pixels.probs[1:-1]
        doubt = _full_size(1 - (stuff.sum(axis=0) + stuff.max(axis=0, initial=0)) / 2, pixels, scene).clip(
            0, 1
        )
    positions = scene.positions()
    unexplained = _by_segment(positions, 1, [1 - s.score if s.isthing else 1 for s in scene.segments])
    unknown = _by_segment(positions, 0, [(1 + s.score) / 2 * s.is_unknown for s in scene.segments])
    return np.maximum(unknown, doubt * unexplained / 2)


def _by_segment(positions: np.ndarray, void: float, values: list[float]) -> np.ndarray:
    return np.array([void, *values], np.float32)[positions]


def _full_size(grid: np.ndarray, pixels: PixelProbs, scene: Scene) -> np.ndarray:
    return stretch(grid, pixels.window_xyxy, WHOLE, (scene.ids.shape[0], scene.ids.shape[1]))
