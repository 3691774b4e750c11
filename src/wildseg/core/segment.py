"""One object, or one class of stuff, in an id map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wildseg.core.classes import Category, ClassTable
from wildseg.core.id_maps import areas_and_boxes


@dataclass(frozen=True)
class Segment:
    """One object, or all of one stuff class. `bbox` is (x, y, width, height) in pixels.

    `guess` is what an unknown object probably is, with a `guess_score` from 0 to 1. Its class stays unknown.
    """

    id: int
    category: Category
    score: float = 1.0
    area: int = 0
    bbox: tuple[float, float, float, float] = (0, 0, 0, 0)
    iscrowd: bool = False
    guess: str | None = None
    guess_score: float = 0.0

    @classmethod
    def from_coco(cls, info: dict[str, Any], classes: ClassTable) -> Segment:
        """The reverse of `to_coco`."""
        return cls(
            info["id"],
            classes.by_id[info["category_id"]],
            info["score"],
            info["area"],
            tuple(info["bbox"]),
            guess=info.get("guess"),
            guess_score=info.get("guess_score", 0.0),
        )

    def to_coco(self) -> dict[str, Any]:
        """An entry of `segments_info`."""
        info = {
            "id": self.id,
            "category_id": self.category_id,
            "iscrowd": int(self.iscrowd),
            "score": round(self.score, 4),
            "area": self.area,
            "bbox": list(self.bbox),
        }
        return info | {"guess": self.guess, "guess_score": round(self.guess_score, 4)} if self.guess else info

    def to_dict(self) -> dict[str, Any]:
        """With every key, whatever the kind of segment."""
        kind = {"name": self.name, "isthing": self.isthing, "is_unknown": self.is_unknown}
        return {"id": self.id, **kind, "guess": None, "guess_score": 0.0} | self.to_coco()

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

    def cut_from(self, ids: np.ndarray) -> tuple[tuple[slice, slice], np.ndarray]:
        """The rows and columns of its box, and its mask within them."""
        left, top, right, bottom = map(round, self.xyxy)
        region = slice(top, bottom), slice(left, right)
        return region, ids[region] == self.id

    def measured(self, mask: np.ndarray, left: int = 0, top: int = 0) -> Segment:
        """This segment with the area and box of `mask`, (h, w) bool, whose corner is at (left, top)."""
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        if not len(rows):
            return replace(self, area=0, bbox=(0, 0, 0, 0))
        x, y = int(columns[0]), int(rows[0])
        bbox = (left + x, top + y, int(columns[-1]) - x + 1, int(rows[-1]) - y + 1)
        return replace(self, area=int(np.count_nonzero(mask)), bbox=bbox)


def measure(
    segments: Sequence[Segment], ids: np.ndarray, values: Sequence[int] | None = None
) -> tuple[Segment, ...]:
    """With their areas and boxes in `ids`, where they have `values`, by default their own ids."""
    areas, boxes = areas_and_boxes(ids, [segment.id for segment in segments] if values is None else values)
    return tuple(
        replace(segment, area=area, bbox=tuple(box))
        for segment, area, box in zip(segments, areas.tolist(), boxes.tolist(), strict=True)
    )
