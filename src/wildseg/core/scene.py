"""The answer for one image or frame."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wildseg.core.classes import Category, ClassTable
from wildseg.core.colours import Colour, class_colours
from wildseg.core.evidence import PixelProbs
from wildseg.core.id_maps import renumber
from wildseg.core.maps import confidence_map, unknown_score_map
from wildseg.core.overlay import Style, draw_overlay
from wildseg.core.polygons import SMOOTH_TOLERANCE, outlines
from wildseg.core.segment import Segment
from wildseg.core.selection import Names, Selection
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike

VOID_ID = 0


@dataclass(frozen=True, eq=False)
class Scene:
    """An id map and its segments.

    `ids` is (H, W) int32: each pixel holds its segment's id, or 0 for void.
    `image` is the upright photo, (H, W, 3) uint8 RGB, where there is one.
    `time` is a video frame's, in seconds; its segments' ids then hold from frame to frame.
    `classes` are the model's, and `path` is the photo's file, where they are known.
    """

    ids: np.ndarray = field(repr=False)
    segments: tuple[Segment, ...]
    image: np.ndarray | None = field(default=None, repr=False)
    time: float | None = None
    pixels: PixelProbs | None = field(default=None, repr=False)  # what the maps are made from
    classes: ClassTable | None = field(default=None, repr=False)
    path: Path | None = None

    def __post_init__(self) -> None:
        if self.ids.ndim != 2 or self.ids.dtype != np.int32:
            raise ValueError(f"ids must be (H, W) int32, not {self.ids.shape} {self.ids.dtype}")
        if len({segment.id for segment in self.segments if segment.id > VOID_ID}) != len(self.segments):
            raise ValueError("segment ids must be positive and distinct")
        if self.image is not None and self.image.shape != (*self.ids.shape, 3):
            raise ValueError(f"an image of shape {self.image.shape} does not fit ids of {self.ids.shape}")

    @property
    def objects(self) -> tuple[Segment, ...]:
        """The segments that are not stuff, whether known or unknown."""
        return tuple(segment for segment in self.segments if segment.isthing)

    @property
    def unknowns(self) -> tuple[Segment, ...]:
        """The objects that belong to no known class."""
        return tuple(segment for segment in self.segments if segment.is_unknown)

    def mask(self, segment: Segment) -> np.ndarray:
        """(H, W) bool."""
        return self.ids == segment.id

    def polygons(self, segment: Segment, *, tolerance: float = SMOOTH_TOLERANCE) -> list[np.ndarray]:
        """(K, 2) corners, as x and y, for each connected part. A hole is reached by a cut of no width.

        They stray by up to `tolerance` pixels from the mask's edge; with 0, they cover its very pixels.
        """
        (rows, columns), mask = segment.cut_from(self.ids)
        corner = np.array([columns.start, rows.start], np.int32)
        return [part + corner for part in outlines(mask, tolerance)] if mask.size else []

    def filter(
        self,
        classes: Names | None = None,
        *,
        min_score: float = 0.0,
        min_area: int = 0,
        where: Callable[[Segment], bool] = bool,
    ) -> Scene:
        """The segments that pass every test keep their ids, and the others become void."""
        is_chosen = Selection.of(classes, min_score, self.classes)
        kept = tuple(s for s in self.segments if is_chosen(s) and s.area >= min_area and where(s))
        if len(kept) == len(self.segments):
            return self
        ids = [segment.id for segment in kept]
        return replace(self, ids=np.array([VOID_ID, *ids], np.int32)[renumber(self.ids, ids)], segments=kept)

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

    def to_dict(self, *, polygons: bool = False) -> dict[str, Any]:
        """Plain values, ready for `json.dumps`."""
        segments = [segment.to_dict() for segment in self.segments]
        for segment, info in zip(self.segments, segments, strict=True) if polygons else ():
            info["polygons"] = [part.tolist() for part in self.polygons(segment)]
        height, width = self.ids.shape
        image = {"file_name": self.path.name if self.path else None, "height": height, "width": width}
        return image | {"time": self.time, "segments": segments}

    def to_supervision(self, *, stuff: bool = False) -> Any:
        """The objects, and with `stuff` all segments, as supervision's `Detections`."""
        try:
            import supervision
        except ImportError as error:
            raise WildsegError(
                "to_supervision needs the package supervision: pip install supervision"
            ) from error

        chosen = self.segments if stuff else self.objects
        return supervision.Detections(
            xyxy=np.array([segment.xyxy for segment in chosen], np.float32).reshape(-1, 4),
            mask=np.array([self.mask(segment) for segment in chosen], bool).reshape(-1, *self.ids.shape),
            confidence=np.array([segment.score for segment in chosen], np.float32),
            class_id=np.array([segment.category_id for segment in chosen], int),
            tracker_id=None if self.time is None else np.array([segment.id for segment in chosen], int),
            data={"class_name": np.array([segment.name for segment in chosen], str)},
        )

    def save(self, folder: PathLike, *, name: str | None = None, format: str = "coco") -> Path:
        """Add it to a results folder such as `segment` writes. Returns the path of its labels.

        Its files are called `name`, by default the photo's stem or else the next number.
        """
        from wildseg.results.saving import save_scene  # the one import from core that points down

        return save_scene(self, Path(folder), name, format)

    def draw(
        self,
        *,
        opacity: float = 0.42,
        labels: bool = True,
        scores: bool = False,
        boxes: bool = False,
        colours: Mapping[str, Colour] | None = None,
    ) -> Image.Image:
        """The overlay: tinted, outlined and labelled segments, with unknown objects hatched.

        `opacity` is the tint's, from 0 to 1. `colours` gives classes, by name, an RGB colour of your own.
        """
        if not 0 <= opacity <= 1:
            raise WildsegError(f"the opacity must be between 0 and 1, not {opacity}")
        is_frame = self.time is not None  # its colours must hold as other classes come and go
        by_class = class_colours((segment.category for segment in self.segments), is_fixed=is_frame)
        for name, colour in (colours or {}).items():
            named = Selection.of([name], 0, self.classes)
            by_class |= {category: colour for category in by_class if named.has_class(category)}
        style = Style(by_class, opacity, labels, scores, boxes, ids=is_frame)
        return draw_overlay(self.ids, self.segments, self.image, style)

    def _repr_jpeg_(self) -> bytes:
        """What a notebook shows."""
        overlay = self.draw()
        encoded = io.BytesIO()
        overlay.thumbnail((1280, 1280))
        overlay.save(encoded, "JPEG", quality=90)
        return encoded.getvalue()
