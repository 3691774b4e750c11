"""The answer for one image or frame."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from wildseg.core.classes import Category
from wildseg.core.evidence import PixelProbs
from wildseg.core.id_maps import renumber
from wildseg.core.maps import confidence_map, unknown_score_map
from wildseg.core.overlay import draw_overlay
from wildseg.core.segment import Segment

VOID_ID = 0


@dataclass(frozen=True, eq=False)
class Scene:
    """An id map and its segments.

    `ids` is (H, W) int32: each pixel holds its segment's id, or 0 for void.
    `image` is the upright photo, (H, W, 3) uint8 RGB, where there is one.
    `time` is a video frame's, in seconds; its segments' ids then hold from frame to frame.
    """

    ids: np.ndarray = field(repr=False)
    segments: tuple[Segment, ...]
    image: np.ndarray | None = field(default=None, repr=False)
    time: float | None = None
    pixels: PixelProbs | None = field(default=None, repr=False)  # what the maps are made from

    def __post_init__(self) -> None:
        if self.ids.ndim != 2 or self.ids.dtype != np.int32:
            raise ValueError(f"ids must be (H, W) int32, not {self.ids.shape} {self.ids.dtype}")
        if len({segment.id for segment in self.segments if segment.id > VOID_ID}) != len(self.segments):
            raise ValueError("segment ids must be positive and distinct")
        if self.image is not None and self.image.shape != (*self.ids.shape, 3):
            raise ValueError(f"an image of shape {self.image.shape} does not fit ids of {self.ids.shape}")

    @property
    def unknowns(self) -> tuple[Segment, ...]:
        """The objects that belong to no known class."""
        return tuple(segment for segment in self.segments if segment.is_unknown)

    def mask(self, segment: Segment) -> np.ndarray:
        """(H, W) bool."""
        return self.ids == segment.id

    def positions(self) -> np.ndarray:
        """(H, W) int32: 1 + the place of each pixel's segment in `segments`, and 0 for void."""
        return renumber(self.ids, (segment.id for segment in self.segments))

    def class_map(self, classes: Sequence[Category]) -> np.ndarray:
        """(H, W) int32: 1 + the place of each pixel's class in `classes`, by name, and 0 for any other."""
        places = {category.name: place for place, category in enumerate(classes, 1)}
        return np.array([0, *(places.get(s.name, 0) for s in self.segments)], np.int32)[self.positions()]

    def confidence(self) -> np.ndarray:
        """(H, W) float32: an object's score, a stuff pixel's probability, and 0 for void."""
        return confidence_map(self.positions(), self.segments, self.pixels)

    def unknown_scores(self) -> np.ndarray:
        """(H, W) float32 from 0 to 1, above 0.5 on unknown objects: how likely nothing known is there."""
        return unknown_score_map(self.positions(), self.segments, self.pixels)

    def to_supervision(self, *, stuff: bool = False) -> Any:
        """The objects, and with `stuff` all segments, as supervision's `Detections`. Install it first."""
        import supervision

        chosen = [segment for segment in self.segments if stuff or segment.isthing]
        return supervision.Detections(
            xyxy=np.array([segment.xyxy for segment in chosen], np.float32).reshape(-1, 4),
            mask=np.array([self.mask(segment) for segment in chosen], bool).reshape(-1, *self.ids.shape),
            confidence=np.array([segment.score for segment in chosen], np.float32),
            class_id=np.array([segment.category_id for segment in chosen], int),
            tracker_id=None if self.time is None else np.array([segment.id for segment in chosen], int),
            data={"class_name": np.array([segment.name for segment in chosen], str)},
        )

    def draw(self) -> Image.Image:
        """The overlay: tinted, outlined and labelled segments, with unknown objects hatched."""
        return draw_overlay(self.ids, self.segments, self.image, shows_ids=self.time is not None)

    def _repr_jpeg_(self) -> bytes:
        """What a notebook shows."""
        overlay = self.draw()
        encoded = io.BytesIO()
        overlay.thumbnail((1280, 1280))
        overlay.save(encoded, "JPEG", quality=90)
        return encoded.getvalue()
