"""The answer for one image or frame."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from wildseg.classes import Category
from wildseg.evidence import PixelProbs
from wildseg.id_maps import areas_and_boxes, renumber
from wildseg.maps import confidence_map, unknown_score_map

VOID_ID = 0


@dataclass(frozen=True)
class Segment:
    """One object, or all of one stuff class. `bbox` is (x, y, width, height) in pixels."""

    id: int
    category: Category
    score: float = 1.0
    area: int = 0
    bbox: tuple[float, float, float, float] = (0, 0, 0, 0)
    iscrowd: bool = False

    @property
    def name(self) -> str:
        return self.category.name

    @property
    def category_id(self) -> int:
        return self.category.id

    @property
    def isthing(self) -> bool:
        return self.category.isthing

    @property
    def is_unknown(self) -> bool:
        return self.category.is_unknown

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        x, y, width, height = self.bbox
        return x, y, x + width, y + height

    def measured(self, mask: np.ndarray, left: int = 0, top: int = 0) -> Segment:
        """This segment with the area and box of `mask`, (h, w) bool, whose corner is at (left, top)."""
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        if not len(rows):
            return replace(self, area=0, bbox=(0, 0, 0, 0))
        x, y = int(columns[0]), int(rows[0])
        bbox = (left + x, top + y, int(columns[-1]) - x + 1, int(rows[-1]) - y + 1)
        return replace(self, area=int(np.count_nonzero(mask)), bbox=bbox)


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
        return confidence_map(self)

    def unknown_scores(self) -> np.ndarray:
        """(H, W) float32 from 0 to 1, above 0.5 on unknown objects: how likely nothing known is there."""
        return unknown_score_map(self)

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
        from wildseg.media.overlay import draw_overlay  # it imports this module

        return draw_overlay(self)

    def _repr_jpeg_(self) -> bytes:
        """What a notebook shows."""
        overlay, encoded = self.draw(), io.BytesIO()
        overlay.thumbnail((1280, 1280))
        overlay.save(encoded, "JPEG", quality=90)
        return encoded.getvalue()


def measure(
    segments: Sequence[Segment], ids: np.ndarray, values: Sequence[int] | None = None
) -> tuple[Segment, ...]:
    """With their areas and boxes in `ids`, where they have `values`, by default their own ids."""
    areas, boxes = areas_and_boxes(ids, [segment.id for segment in segments] if values is None else values)
    return tuple(
        replace(segment, area=area, bbox=tuple(box))
        for segment, area, box in zip(segments, areas.tolist(), boxes.tolist(), strict=True)
    )
