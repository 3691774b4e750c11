"""Per-pixel confidence and unknown scores. `positions` are as `Scene.positions` gives them."""

from collections.abc import Sequence

import numpy as np

from wildseg.core.evidence import PixelProbs
from wildseg.core.segment import Segment


def confidence_map(
    positions: np.ndarray, segments: Sequence[Segment], pixels: PixelProbs | None
) -> np.ndarray:
    scores = _by_segment(positions, 0, [segment.score for segment in segments])
    if pixels is None:
        return scores
    is_stuff = _by_segment(positions, 0, [not segment.isthing for segment in segments]) > 0
    return np.where(is_stuff, pixels.over_image(pixels.stuff.max(axis=0, initial=0), positions.shape), scores)


def unknown_score_map(
    positions: np.ndarray, segments: Sequence[Segment], pixels: PixelProbs | None
) -> np.ndarray:
    """An unknown object lies above 0.5, by its score. Below that, pixels rank by how little explains them."""
    doubt: np.ndarray | float = 0.0
    if pixels:
        explained = (pixels.stuff.sum(axis=0) + pixels.stuff.max(axis=0, initial=0)) / 2
        doubt = pixels.over_image(1 - explained, positions.shape).clip(0, 1)
    unexplained = _by_segment(positions, 1, [1 - s.score if s.isthing else 1 for s in segments])
    unknown = _by_segment(positions, 0, [(1 + s.score) / 2 if s.is_unknown else 0 for s in segments])
    return np.maximum(unknown, doubt * unexplained / 2)


def _by_segment(positions: np.ndarray, void: float, values: list[float]) -> np.ndarray:
    return np.array([void, *values], np.float32)[positions]
